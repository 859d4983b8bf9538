//! What an image must contain, worked out from the inventory.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::inventory::{
    Arch, BatchKind, Boot, Cluster, Filesystem, ImageRecipe, Installer, RepoKind, Role, Site,
    System,
};
use crate::render::{needed_packages, time_package};
use crate::text::printable;

macro_rules! embed {
    ($folder:literal: $($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!($folder, $name)))),*]
    };
}

/// The files that a build works with, by their paths in its folder.
pub const FILES: [&[(&str, &str)]; 2] = [
    embed!("steps/": "acls.sh", "bootstrap.sh", "dnf.sh", "enter.sh", "finish.sh", "pack.sh"),
    embed!("../../templates/":
        "node/init",
        "node/agent",
        "node/http.sh",
        "node/provision-agent.service",
        "node/provision-hello.service",
        "node/provision-report.service",
        "node/slurmd.conf",
    ),
];

const SYSTEM: &str = "linux-image-amd64 initramfs-tools zstd kmod udev systemd-sysv dbus \
    openssh-server curl iproute2 netbase procps";
const INSTALLER: &str = "busybox-static fdisk e2fsprogs dosfstools squashfs-tools grub-pc-bin \
    grub2-common grub-efi-amd64-signed shim-signed efibootmgr";
const SLURM: [&str; 3] = ["slurmd", "slurm-client", "munge"];
/// As Fedora names them, and RHEL with EPEL.
const RPM_SYSTEM: &str = "kernel kmod systemd systemd-udev systemd-networkd openssh-server curl \
    iproute procps-ng dnf busybox dash zstd squashfs-tools coreutils findutils gawk grep sed";
const RPM_SLURM: [&str; 2] = ["slurm-slurmd", "munge"];

pub fn declared<'a>(site: &'a Site, name: &str) -> Result<&'a ImageRecipe> {
    site.images.get(name).with_context(|| {
        let known: Vec<_> = site.images.keys().map(String::as_str).collect();
        let (name, known) = (printable(name, 80), known.join(", "));
        format!("`{name}` is not among the `images`: [{known}]")
    })
}

#[derive(Debug)]
pub struct Recipe {
    pub name: String,
    pub imported: bool,
    /// It is built by dnf.
    pub rpm: bool,
    /// A node writes it to a disk.
    pub for_disks: bool,
    pub release: String,
    pub packages: BTreeSet<String>,
}

impl Recipe {
    pub fn new(cluster: &Cluster, name: &str) -> Result<Self> {
        let site = &cluster.site;
        let declared = declared(site, name)?;
        let has = |kind| {
            declared
                .repos
                .iter()
                .any(|repo| site.repos[repo].kind == kind)
        };
        let rpm = has(RepoKind::Rpm) && !declared.imported;
        ensure!(
            declared.imported || declared.repos.is_empty() || rpm != has(RepoKind::Deb),
            "its `repos` must have either deb or rpm packages, and not both"
        );
        let uses_image = |system: &&System| matches!(&system.installer, Installer::Image(image) if image.name == name);
        for system in site.systems.values().filter(uses_image) {
            ensure!(
                system.arch == Arch::X86_64,
                "this version builds only x86_64 images, and the system `{}` has another `arch`",
                system.name
            );
        }

        let lists: &[&str] = if rpm {
            &[RPM_SYSTEM]
        } else {
            &[SYSTEM, INSTALLER]
        };
        let mut packages =
            BTreeSet::from_iter(lists.iter().flat_map(|list| list.split_whitespace()));
        let mut for_disks = false;
        packages.extend(declared.packages.iter().map(String::as_str));
        let slurm = (site.batch.as_ref()).is_some_and(|batch| batch.kind == BatchKind::Slurm);
        for node in cluster.nodes() {
            if cluster.system_of(node).filter(uses_image).is_none() {
                continue;
            }
            let settings = &node.settings;
            for_disks |= settings.boot == Boot::Disk;
            packages.extend(settings.packages.iter().map(String::as_str));
            packages.extend(needed_packages(cluster, node));
            packages.extend(time_package(cluster, node));
            if slurm && settings.role == Role::Compute {
                packages.extend(if rpm { &RPM_SLURM[..] } else { &SLURM[..] });
            }
            let mut partitions = settings.partitions.iter();
            if partitions.any(|partition| partition.filesystem == Filesystem::Xfs) {
                packages.insert("xfsprogs");
            }
        }
        for word in packages.iter().chain([&&*declared.release]) {
            ensure!(
                is_package_word(word),
                "{word:?} is not the name of a package or release"
            );
        }
        ensure!(
            !(rpm && for_disks),
            "an image from rpm repos only runs in memory; give its nodes `boot: memory`, or use `installer: kickstart`"
        );
        Ok(Self {
            name: name.to_owned(),
            imported: declared.imported,
            rpm,
            for_disks,
            release: declared.release.clone(),
            packages: packages.into_iter().map(String::from).collect(),
        })
    }

    /// Changes when a new build would differ for any reason but newer packages.
    pub fn digest(&self) -> String {
        let inputs = serde_json::json!([self.release, self.packages, FILES]);
        hex::encode(Sha256::digest(inputs.to_string()))
    }
}

/// A name, perhaps with `=VERSION`. Anything else could be an option, a pattern or a file of the head's.
fn is_package_word(word: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "+-._:=~".contains(c);
    word.starts_with(|c: char| c.is_ascii_alphanumeric()) && word.chars().all(allowed)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// One node with these settings, which uses the image `base`, and more of the inventory.
    pub fn cluster(settings: &str, rest: &str) -> Cluster {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("site.yaml");
        let inventory = format!(
            "version: 1
cluster: {{name: t, domain: t.test}}
networks: {{mgmt: {{subnet: 10.10.0.0/24, head: 10.10.0.1}}}}
images: {{base: {{release: bookworm, packages: [less]}}, other: {{release: bookworm}}}}
systems: {{debian: {{installer: image, image: base, arch: x86_64}}}}
profiles: {{compute: {{system: debian, {settings}}}}}
nodes: {{n1: {{address: 10.10.0.11, mac: '52:54:00:00:00:01', profile: compute}}}}
{rest}"
        );
        std::fs::write(&file, inventory).unwrap();
        crate::inventory::load(&file, &folder.path().join("state"))
            .unwrap()
            .1
    }

    #[test]
    fn an_image_gets_what_its_own_nodes_need() {
        let settings = "packages: [htop], partitions: [{mount: /, size: rest, filesystem: xfs}]";
        let extras = |cluster: &Cluster, name| {
            let packages = Recipe::new(cluster, name).unwrap().packages;
            ["less", "htop", "xfsprogs", "slurmd"].map(|package| packages.contains(package))
        };
        let slurm = cluster(settings, "batch: {type: slurm}");
        assert_eq!(extras(&slurm, "base"), [true; 4]);
        assert_eq!(extras(&slurm, "other"), [false; 4]);
        assert_eq!(
            extras(&cluster("", ""), "base"),
            [true, false, false, false]
        );
    }

    #[test]
    fn only_a_name_is_passed_to_the_package_manager() {
        assert!(
            ["g++", "libc6:amd64", "less=590-2~deb12"]
                .into_iter()
                .all(is_package_word)
        );
        assert!(
            !["", "-y", "./x.deb", "a,b", "a b", "?essential"]
                .into_iter()
                .any(is_package_word)
        );
    }
}
