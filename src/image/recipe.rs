//! What an image must contain, worked out from the inventory.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::inventory::{
    Arch, Boot, Cluster, Filesystem, ImageFacts, ImageRecipe, Installer, RepoKind, Site, System,
    TimeDaemon,
};
use crate::render::{batch_packages, needed_packages, time_daemon};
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

/// The inventory's entry for the image `name`.
pub fn declared<'a>(site: &'a Site, name: &str) -> Result<&'a ImageRecipe> {
    site.images.get(name).with_context(|| {
        let known: Vec<_> = site.images.keys().map(String::as_str).collect();
        let (name, known) = (printable(name, 80), known.join(", "));
        format!("`{name}` is not among the `images`: [{known}]")
    })
}

/// All that a build of one image is asked for.
pub struct Recipe {
    pub name: String,
    pub imported: bool,
    pub facts: &'static ImageFacts,
    /// Whether any node writes it to a disk.
    pub for_disks: bool,
    pub release: String,
    pub packages: BTreeSet<String>,
}

impl Recipe {
    /// The one processor for which images are made.
    pub const ARCH: Arch = Arch::X86_64;

    pub fn new(cluster: &Cluster, name: &str) -> Result<Self> {
        let site = &cluster.site;
        let declared = declared(site, name)?;
        let has = |kind| site.image_has_repo(declared, kind);
        let facts = match declared.imported {
            true => ImageFacts::IMPORTED,
            false => ImageFacts::of(site, declared),
        };
        ensure!(
            declared.imported
                || declared.repos.is_empty()
                || has(RepoKind::Rpm) != has(RepoKind::Deb),
            "its `repos` must have either deb or rpm packages, and not both"
        );
        let uses_image = |system: &&System| matches!(&system.installer, Installer::Image(image) if image.name == name);
        for system in site.systems.values().filter(uses_image) {
            ensure!(
                system.arch == Self::ARCH,
                "this version builds only {} images, and the system `{}` has another `arch`",
                Self::ARCH,
                system.name
            );
        }

        let of_arch = (facts.arch_packages.iter().chain(facts.loaders))
            .filter(|(arch, _)| *arch == Self::ARCH);
        let lists = of_arch.map(|(_, list)| *list).chain([facts.packages]);
        let mut packages = BTreeSet::from_iter(lists.flat_map(str::split_whitespace));
        let mut for_disks = false;
        packages.extend(declared.packages.iter().map(String::as_str));
        for node in cluster.nodes() {
            if cluster.system_of(node).filter(uses_image).is_none() {
                continue;
            }
            let settings = &node.settings;
            for_disks |= settings.boot == Boot::Disk;
            packages.extend(settings.packages.iter().map(String::as_str));
            packages.extend(needed_packages(cluster, node));
            packages.extend(time_daemon(cluster, node).map(TimeDaemon::package));
            packages.extend(batch_packages(cluster, node));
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
        Ok(Self {
            name: name.to_owned(),
            imported: declared.imported,
            facts,
            for_disks,
            release: declared.release.clone(),
            packages: packages.into_iter().map(String::from).collect(),
        })
    }

    /// A digest that changes when a new build would differ for any reason but newer packages.
    pub fn digest(&self) -> String {
        let inputs = serde_json::json!([self.release, self.packages, FILES]);
        hex::encode(Sha256::digest(inputs.to_string()))
    }
}

/// Whether `word` is a name, perhaps with `=VERSION`. Anything else could be an option, a pattern or
/// a file of the head's.
fn is_package_word(word: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "+-._:=~".contains(c);
    word.starts_with(|c: char| c.is_ascii_alphanumeric()) && word.chars().all(allowed)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// One node with these settings, which uses the image `base`, and more of the inventory.
    pub fn cluster(settings: &str, rest: &str) -> Cluster {
        cluster_with_image("release: bookworm, packages: [less]", settings, rest)
    }

    fn cluster_with_image(base: &str, settings: &str, rest: &str) -> Cluster {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("site.yaml");
        let inventory = format!(
            "version: 1
cluster: {{name: t, domain: t.test}}
networks: {{mgmt: {{subnet: 10.10.0.0/24, head: 10.10.0.1}}}}
images: {{base: {{{base}}}, other: {{release: bookworm}}}}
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

    /// These lists are part of [`Recipe::digest`], so a change to one rebuilds every site's images.
    #[test]
    fn each_kind_of_image_has_exactly_these_packages() {
        const DEB: &str = "busybox-static curl dbus dosfstools e2fsprogs efibootmgr fdisk \
            grub-efi-amd64-signed grub-pc-bin grub2-common initramfs-tools iproute2 kmod \
            linux-image-amd64 netbase openssh-server procps shim-signed squashfs-tools \
            systemd-sysv udev zstd";
        const RPM: &str = "busybox coreutils curl dash dnf findutils gawk grep iproute kernel kmod \
            openssh-server procps-ng sed squashfs-tools systemd systemd-networkd systemd-udev zstd";
        const REPOS: &str = "repos: {rpms: {type: rpm, dir: rpms}}\n";
        let (deb, rpm) = ("release: bookworm", "release: '43', repos: [rpms]");
        let imported = "release: '9', imported: true";
        let (disk, memory, login) = ("boot: disk", "boot: memory", "boot: memory, role: login");
        let mounts = "boot: memory, timezone: UTC, mounts: {/home: {from: 'nfs:/home', type: nfs}}";
        let (slurm, torque) = ("batch: {type: slurm}", "batch: {type: torque}");
        let slurm_pam = "batch: {type: slurm, manage: all, login: own-job}";
        let torque_pam = "batch: {type: torque, manage: all, login: own-job}";
        let ohpc = "batch: {type: slurm, manage: all, login: own-job, \
            packages: {compute: [ohpc-slurm-client], login: [slurm-ohpc]}}";
        let none = "batch: {type: slurm, packages: {compute: [], login: []}}";
        let users = "users: {alice: {uid: 2001}}";
        #[rustfmt::skip]
        let cases = [
            (deb, disk, "", DEB, "systemd-timesyncd"),
            (deb, memory, "", DEB, "systemd-timesyncd"),
            (deb, "packages: [chrony]", "", DEB, "chrony"),
            (deb, "packages: [ntpsec]", "", DEB, "ntpsec"),
            (deb, mounts, "", DEB, "systemd-timesyncd nfs-common tzdata"),
            (deb, disk, users, DEB, "systemd-timesyncd sssd-ldap libnss-sss libpam-sss"),
            (deb, disk, slurm, DEB, "systemd-timesyncd slurmd slurm-client munge"),
            (deb, login, slurm, DEB, "systemd-timesyncd slurm-client munge"),
            (deb, disk, slurm_pam, DEB, "systemd-timesyncd slurmd slurm-client munge libpam-slurm-adopt"),
            (deb, disk, torque, DEB, "systemd-timesyncd"),
            (deb, disk, torque_pam, DEB, "systemd-timesyncd torque-pam"),
            (rpm, memory, "", RPM, "chrony"),
            (rpm, mounts, "", RPM, "chrony nfs-utils tzdata"),
            (rpm, memory, users, RPM, "chrony sssd-ldap authselect"),
            (rpm, memory, slurm, RPM, "chrony slurm-slurmd munge dbus"),
            (rpm, login, slurm, RPM, "chrony"),
            (rpm, memory, slurm_pam, RPM, "chrony slurm-slurmd munge dbus slurm-pam_slurm"),
            (rpm, memory, ohpc, RPM, "chrony ohpc-slurm-client munge dbus"),
            (rpm, login, ohpc, RPM, "chrony slurm-ohpc munge"),
            (deb, disk, none, DEB, "systemd-timesyncd"),
            (deb, login, none, DEB, "systemd-timesyncd"),
            (deb, "packages: [slurm-smd-slurmd]", slurm_pam, DEB, "systemd-timesyncd slurm-smd-slurmd munge"),
            (deb, "packages: [slurmd]", slurm, DEB, "systemd-timesyncd slurmd slurm-client munge"),
            (rpm, memory, torque, RPM, "chrony"),
            (rpm, memory, torque_pam, RPM, "chrony torque-pam"),
            // Nothing installs these. They only name the recipe that an import counts as fitting.
            (imported, disk, slurm_pam, DEB, "chrony slurm-slurmd munge slurm-pam_slurm"),
        ];
        for (image, settings, rest, base, more) in cases {
            let cluster = cluster_with_image(image, settings, &format!("{REPOS}{rest}"));
            let wanted = base.split_whitespace().chain(more.split_whitespace());
            assert_eq!(
                Recipe::new(&cluster, "base").unwrap().packages,
                BTreeSet::from_iter(wanted.map(String::from)),
                "{image}; {settings}; {rest}"
            );
        }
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
