//! What a tree must have to become an image. Call these inside it.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

/// What every image needs, each by one of these paths or programs. The last ones are for our scripts.
const ALWAYS: &str = "/usr/lib/systemd/systemd|/lib/systemd/systemd systemctl sshd \
    /usr/lib/systemd/systemd-networkd|/lib/systemd/systemd-networkd|NetworkManager \
    modprobe sh awk sed grep find xargs install";
/// What makes the initrd with which it starts from a disk.
const FOR_DISKS: &str = "dracut|update-initramfs";
const PROGRAM_FOLDERS: [&str; 4] = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// A kernel in the tree that has its modules.
pub struct Kernel {
    pub version: String,
    pub file: String,
}

/// The newest kernel, or all that the tree lacks.
pub fn check(for_disks: bool) -> Result<Kernel> {
    let kernel = kernel();
    let mut lacks = Vec::from_iter(kernel.is_none().then(|| "a kernel with its modules".into()));
    lacks.extend(absent(ALWAYS));
    if for_disks {
        lacks.extend(absent(FOR_DISKS).map(|it| format!("{it} for its nodes with `boot: disk`")));
    }
    match kernel {
        Some(kernel) if lacks.is_empty() => Ok(kernel),
        _ => bail!(
            "it lacks: {}. Add them from its own distribution",
            lacks.join(", ")
        ),
    }
}

/// The needs in `list` that are not met, by name.
fn absent(list: &'static str) -> impl Iterator<Item = String> {
    let unmet = (list.split_whitespace()).filter(|need| !need.split('|').any(exists));
    unmet.map(|need| {
        let mut names = Vec::from_iter(need.split('|').filter_map(|it| it.rsplit('/').next()));
        names.dedup();
        names.join(" or ")
    })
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
            format!("/boot/vmlinux-{version}"),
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
