//! What a tree must have to become an image. Call these inside it.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

use crate::inventory::DiskNeeds;

/// The paths and programs that every image needs.
const ALWAYS: &str = "/usr/lib/systemd/systemd /usr/lib/systemd/systemd-networkd systemctl sshd \
    busybox dash curl kmod modprobe modinfo depmod ldd zstd mksquashfs \
    sh awk sed grep find xargs install";
const PROGRAM_FOLDERS: [&str; 4] = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// A kernel in the tree that has its modules.
pub struct Kernel {
    pub version: String,
    pub file: String,
}

/// The newest kernel, or all that the tree lacks.
pub fn check(disk_needs: Option<&DiskNeeds>) -> Result<Kernel> {
    let absent = |list: &'static str| list.split_whitespace().filter(|need| !exists(need));
    let kernel = kernel();
    let mut lacks = Vec::from_iter(kernel.is_none().then_some("a kernel with its modules"));
    lacks.extend(absent(ALWAYS));
    let mut lists = Vec::from_iter((!lacks.is_empty()).then(|| lacks.join(", ")));
    if let Some(needs) = disk_needs {
        let mut lacks = Vec::from_iter(absent(needs.programs).map(String::from));
        let initrd = |version: &str| format!("{}{version}", needs.initrd_prefix);
        if !(kernel.as_ref()).is_some_and(|kernel| exists(&initrd(&kernel.version))) {
            lacks.push(initrd("VERSION"));
        }
        if !lacks.is_empty() {
            let list = lacks.join(", ");
            lists.push(format!("for its nodes with `boot: disk`, {list}"));
        }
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
