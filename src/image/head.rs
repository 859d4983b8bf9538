//! The head's own programs, and what to install where one is missing.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::inventory::PackageFormat;

/// Where a build looks for programs.
pub const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// Each program's package in Debian's family and in Red Hat's, unless it has the program's name.
const PACKAGES: [(&str, &str, &str); 5] = [
    ("setpriv unshare nsenter", "util-linux", "util-linux"),
    ("script", "bsdutils", "util-linux"),
    ("mksquashfs unsquashfs", "squashfs-tools", "squashfs-tools"),
    ("xz", "xz-utils", "xz"),
    ("ip", "iproute2", "iproute"),
];

/// The format of the head's own packages, if it is of a family that we know.
pub fn format() -> Option<PackageFormat> {
    let mut files = ["/etc/os-release", "/usr/lib/os-release"].into_iter();
    let text = files.find_map(|file| fs::read_to_string(file).ok())?;
    let settings = text.lines().filter_map(|line| line.split_once('='));
    let ids = settings.filter(|(key, _)| ["ID", "ID_LIKE"].contains(key));
    ids.flat_map(|(_, ids)| ids.trim_matches(['"', '\'']).split(' '))
        .find_map(|id| match id {
            "debian" | "ubuntu" => Some(PackageFormat::Deb),
            "rhel" | "centos" | "fedora" => Some(PackageFormat::Rpm),
            _ => None,
        })
}

pub fn has(program: &str) -> bool {
    (PATH.split(':')).any(|folder| Path::new(folder).join(program).is_file())
}

/// Fails with the one command that installs whichever of `programs` the head lacks.
pub fn require(programs: &[&str]) -> Result<()> {
    let missing = Vec::from_iter(programs.iter().copied().filter(|program| !has(program)));
    ensure!(
        missing.is_empty(),
        "this machine lacks {}; {}",
        missing.join(", "),
        how_to_install(&missing, format())
    );
    Ok(())
}

fn how_to_install(programs: &[&str], format: Option<PackageFormat>) -> String {
    let mut packages = Vec::new();
    for &program in programs {
        let mut rows = PACKAGES.iter();
        let package = match rows.find(|row| row.0.split(' ').any(|name| name == program)) {
            Some((_, _, rpm)) if format == Some(PackageFormat::Rpm) => rpm,
            Some((_, deb, _)) => deb,
            None => program,
        };
        if !packages.contains(&package) {
            packages.push(package);
        }
    }
    let packages = packages.join(" ");
    match format {
        Some(PackageFormat::Deb) => format!("run `apt-get install {packages}`"),
        Some(PackageFormat::Rpm) => format!("run `dnf install {packages}`"),
        None => format!("install what Debian calls {packages}"),
    }
}
