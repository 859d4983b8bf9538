//! What a tree must have to become an image. Call these inside it.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

/// Each is a path, or a program.
const ALWAYS: &str = "/usr/lib/systemd/systemd /usr/lib/systemd/systemd-networkd systemctl sshd \
    busybox dash curl kmod modprobe modinfo depmod ldd zstd mksquashfs \
    sh awk sed grep find xargs install";
const FOR_DISKS: &str = "/usr/lib/systemd/systemd-udevd udevadm sfdisk blkid mkfs.ext4 mkfs.vfat \
    unsquashfs grub-install update-grub";
const PROGRAM_FOLDERS: [&str; 4] = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"];

pub struct Kernel {
    pub version: String,
    pub file: String,
}

/// The newest kernel, or all that the tree lacks.
pub fn check(for_disks: bool) -> Result<Kernel> {
    let absent = |list: &'static str| list.split_whitespace().filter(|need| !exists(need));
    let kernel = kernel();
    let mut lacks = Vec::from_iter(kernel.is_none().then_some("a kernel with its modules"));
    lacks.extend(absent(ALWAYS));
    let mut disk_lacks: Vec<_> = absent(FOR_DISKS).collect();
    let initrd = |kernel: &Kernel| exists(&format!("/boot/initrd.img-{}", kernel.version));
    if !kernel.as_ref().is_some_and(initrd) {
        disk_lacks.push("/boot/initrd.img-VERSION");
    }
    let mut lists = Vec::from_iter((!lacks.is_empty()).then(|| lacks.join(", ")));
    if for_disks && !disk_lacks.is_empty() {
        let list = disk_lacks.join(", ");
        lists.push(format!("for its nodes with `boot: disk`, {list}"));
    }
    match kernel {
        Some(kernel) if lists.is_empty() => Ok(kernel),
        _ => bail!(
            "it lacks: {}. Add them from its own distribution",
            lists.join("; and ")
        ),
    }
}

fn exists(need: &str) -> bool {
    let found = |folder: &&str| Path::new(folder).join(need).is_file();
    PROGRAM_FOLDERS.iter().any(found)
}

fn kernel() -> Option<Kernel> {
    let folders = fs::read_dir("/lib/modules").ok()?.flatten();
    let kernels = folders.filter_map(|folder| {
        let version = folder.file_name().into_string().ok()?;
        let files = [
            format!("/boot/vmlinuz-{version}"),
            format!("/lib/modules/{version}/vmlinuz"),
        ];
        let file = files.into_iter().find(|file| exists(file))?;
        Some(Kernel { version, file })
    });
    kernels.max_by_key(|kernel| {
        let numbers = kernel.version.split(|c: char| !c.is_ascii_digit());
        Vec::from_iter(numbers.filter_map(|number| number.parse::<u64>().ok()))
    })
}
