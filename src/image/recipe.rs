//! What an image must contain, worked out from the inventory.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::packages::Packages;
use crate::inventory::{
    Arch, Boot, Cluster, ImageFacts, ImageRecipe, Installer, PackageFormat, RESCUE, RepoKind, Site,
    TimeDaemon,
};
use crate::render::{batch_packages, kexec_package, needed_packages, plain_name, time_daemon};
use crate::text::printable;

macro_rules! embed {
    ($folder:literal: $($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!($folder, $name)))),*]
    };
}

/// The files that a build works with, by their paths in its folder.
pub const FILES: [&[(&str, &str)]; 2] = [
    embed!("steps/": "acls.sh", "apt.sh", "bootstrap.sh", "compress.sh", "dnf.sh", "dpkg.sh", "enter.sh", "finish.sh", "pack.sh"),
    embed!("../../templates/":
        "node/initrd.sh",
        "node/agent",
        "node/http.sh",
        "node/provision-agent.service",
        "node/provision-hello.service",
        "node/provision-report.service",
        "node/slurmd.conf",
    ),
];

/// The image that rescues nodes which have none, unless the inventory has one of its name.
static RESCUE_IMAGE: LazyLock<ImageRecipe> = LazyLock::new(|| ImageRecipe {
    name: RESCUE.into(),
    release: "bookworm".into(),
    packages: Vec::from(
        [
            "efibootmgr",
            "less",
            "lvm2",
            "mdadm",
            "smartmontools",
            "xfsprogs",
        ]
        .map(String::from),
    ),
    ..ImageRecipe::default()
});

/// The inventory's entry for the image `name`.
pub fn declared<'a>(site: &'a Site, name: &str) -> Result<&'a ImageRecipe> {
    let built_in = (name == RESCUE).then(|| &*RESCUE_IMAGE);
    site.images.get(name).or(built_in).with_context(|| {
        let known: Vec<_> = site.images.keys().map(String::as_str).collect();
        let (name, known) = (printable(name, 80), known.join(", "));
        format!("`{name}` is not among the `images`: [{known}]")
    })
}

/// The processors for which an image is made: those of the systems that use it, or else of those
/// that use an image which extends it, or else the head's. The rescue image is for every system that it can be.
pub fn arches(site: &Site, name: &str) -> Vec<Arch> {
    let of_users = |uses: &dyn Fn(&ImageRecipe) -> bool| {
        let is_used = |arch: &Arch| {
            site.systems.values().any(|system| match &system.installer {
                Installer::Image(image) if system.arch == *arch => {
                    site.images.get(&image.name).is_some_and(uses)
                }
                _ => false,
            })
        };
        Some(Vec::from_iter(Arch::ALL.into_iter().filter(is_used))).filter(|all| !all.is_empty())
    };
    let rescues =
        |arch: &Arch| !arch.is_power() && site.systems.values().any(|it| it.arch == *arch);
    let rescued = Vec::from_iter(Arch::ALL.into_iter().filter(rescues));
    if name == RESCUE && !rescued.is_empty() {
        return rescued;
    }
    of_users(&|image| image.name == name)
        .or_else(|| of_users(&|image| image.ancestors.iter().any(|it| it == name)))
        .unwrap_or_else(|| vec![Arch::of_head().unwrap_or(Arch::X86_64)])
}

/// All that a build of one image for one processor is asked for.
pub struct Recipe {
    pub declared: ImageRecipe,
    pub arch: Arch,
    pub facts: &'static ImageFacts,
    /// Whether any node writes it to a disk.
    pub for_disks: bool,
    pub packages: Packages,
    /// The further packages that its nodes list or need.
    pub node_packages: BTreeSet<String>,
}

impl Recipe {
    pub fn new(cluster: &Cluster, name: &str, arch: Arch) -> Result<Self> {
        let site = &cluster.site;
        let declared = declared(site, name)?;
        let has = |kind| site.image_has_repo(declared, kind);
        let facts = ImageFacts::of(site, declared);
        ensure!(
            declared.imported
                || declared.repos.is_empty()
                || has(RepoKind::Rpm) != has(RepoKind::Deb),
            "its `repos` must have either deb or rpm packages, and not both"
        );
        let packages = Packages::new(declared, facts, arch)?;
        // Nothing says where an import's packages came from.
        let has_sources =
            declared.import.is_none() || !declared.imported && !declared.repos.is_empty();
        ensure!(
            has_sources
                || packages.listed.is_empty()
                    && packages.held.is_none()
                    && packages.streams.is_empty(),
            "it extends an imported image, so its `packages`, `streams` and `kernel` need `repos`"
        );

        let (mut needed, mut for_disks) = (BTreeSet::new(), false);
        for node in cluster.nodes() {
            let system = cluster.system_of(node).filter(|it| it.arch == arch);
            let installer = system.map(|system| &system.installer);
            if !matches!(installer, Some(Installer::Image(image)) if image.name == name) {
                continue;
            }
            for_disks |= node.settings.boot == Boot::Disk;
            needed.extend(node.settings.packages.iter().map(String::as_str));
            needed.extend(needed_packages(cluster, node));
            needed.extend(time_daemon(cluster, node).map(TimeDaemon::package));
            needed.extend(batch_packages(cluster, node));
            needed.extend(kexec_package(cluster, node));
        }
        if let Some(word) = needed.iter().find(|it| declared.removes(plain_name(it))) {
            bail!("its `packages` remove {word}, which its nodes need");
        }
        if for_disks {
            let loaders = ImageFacts::for_arch(facts.loaders, arch).with_context(|| {
                format!(
                    "an image for {arch} cannot start from a disk, so its nodes need `boot: memory`"
                )
            })?;
            needed.extend(
                loaders
                    .split_whitespace()
                    .filter(|it| !declared.removes(it)),
            );
        }
        let needed = needed.into_iter().filter(|_| has_sources);
        let needed = needed.map(|word| packages.spelt(word, facts.family.format));
        Ok(Self {
            declared: declared.clone(),
            arch,
            facts,
            for_disks,
            node_packages: needed.collect::<Result<_>>()?,
            packages,
        })
    }

    pub fn format(&self) -> PackageFormat {
        self.facts.family.format
    }

    /// Whether its packages come from the archives that the head's apt uses.
    pub fn uses_heads_sources(&self) -> bool {
        self.declared.repos.is_empty() && self.declared.import.is_none()
    }

    /// What `uname -r` must print on its nodes, if it holds a kernel.
    pub fn held_kernel(&self) -> Option<String> {
        let held = self.packages.held.as_ref()?;
        Some(match self.format() {
            PackageFormat::Deb => held.clone(),
            PackageFormat::Rpm => format!("{held}.{}", self.arch.rpm_name()),
        })
    }

    /// Digests that change when a new build would differ for any reason but newer packages: of the
    /// recipe with its other `inputs`, and of that with what its nodes need.
    pub fn digests(&self, inputs: &[String]) -> (String, String) {
        let digest = |inputs: serde_json::Value| hex::encode(Sha256::digest(inputs.to_string()));
        let image = &self.declared;
        let own = digest(json!([
            image.release,
            self.packages,
            image.run,
            image.needs_modules,
            inputs,
            FILES
        ]));
        let whole = digest(json!([own, self.node_packages, self.for_disks]));
        (own, whole)
    }

    /// Whether nothing but packages would have to be taken back from a build of `parent` to make one
    /// of this. Their `files` are compared apart, since that means reading them.
    pub fn adds_to(&self, parent: &Self) -> bool {
        let (ours, theirs) = (&self.declared, &parent.declared);
        let has_repo =
            |repo| ours.repos.contains(repo) && ours.pins.get(repo) == theirs.pins.get(repo);
        let has_package = |word: &String| ours.packages.contains(word) || ours.removes(word);
        let has_stream = |(module, stream)| self.packages.streams.get(module) == Some(stream);
        // A `run` was for the kernel that it saw, and may not bear being repeated.
        let suits_kernel =
            ours.kernel == theirs.kernel || ours.kernel.is_some() && theirs.run.is_empty();
        ours.release == theirs.release
            && ours.import == theirs.import
            && self.uses_heads_sources() == parent.uses_heads_sources()
            && theirs.repos.iter().all(has_repo)
            && theirs.packages.iter().all(has_package)
            && parent.packages.removals.is_subset(&self.packages.removals)
            && parent.packages.streams.iter().all(has_stream)
            && ours.run.starts_with(&theirs.run)
            && suits_kernel
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One node with these settings, which uses the image `base`, and more of the inventory.
    fn cluster(settings: &str, rest: &str) -> Cluster {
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

    fn packages(cluster: &Cluster, name: &str) -> BTreeSet<String> {
        let recipe = Recipe::new(cluster, name, Arch::X86_64).unwrap();
        let own = recipe.packages;
        let all = [own.base, own.kernel, own.listed, recipe.node_packages];
        all.into_iter().flatten().collect()
    }

    #[test]
    fn an_image_gets_what_its_own_nodes_need() {
        let settings = "packages: [htop], partitions: [{mount: /, size: rest, filesystem: xfs}]";
        let extras = |cluster: &Cluster, name| {
            let packages = packages(cluster, name);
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

    /// These lists are part of [`Recipe::digests`], so a change to one rebuilds every site's images.
    #[test]
    fn each_kind_of_image_has_exactly_these_packages() {
        const DEB: &str = "busybox-static curl dbus dosfstools e2fsprogs fdisk initramfs-tools \
            iproute2 kmod linux-image-amd64 netbase openssh-server procps systemd-sysv udev zstd";
        const GRUB: &str = "efibootmgr grub-efi-amd64-signed grub-pc-bin grub2-common shim-signed";
        const RPM: &str = "NetworkManager coreutils curl dnf dosfstools dracut e2fsprogs findutils \
            gawk grep iproute kernel kmod openssh-server procps-ng sed systemd systemd-udev util-linux";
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
            (deb, "kexec: true", "", DEB, "systemd-timesyncd kexec-tools"),
            (rpm, "boot: memory, kexec: true", "", RPM, "chrony kexec-tools"),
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
            (imported, disk, slurm_pam, "", ""),
        ];
        for (image, settings, rest, base, more) in cases {
            let cluster = cluster_with_image(image, settings, &format!("{REPOS}{rest}"));
            let has_grub = base == DEB && !settings.contains("boot: memory");
            let lists = [base, more, if has_grub { GRUB } else { "" }];
            let wanted = lists.into_iter().flat_map(str::split_whitespace);
            assert_eq!(
                packages(&cluster, "base"),
                BTreeSet::from_iter(wanted.map(String::from)),
                "{image}; {settings}; {rest}"
            );
        }
    }

    #[test]
    fn a_child_starts_from_its_parent_only_if_it_takes_nothing_back() {
        let adds = |parent: &str, child: &str| {
            let images = format!("release: bookworm, {parent}}}, child: {{extends: base, {child}");
            let cluster = cluster_with_image(&images, "", "repos: {more: {type: deb, dir: debs}}");
            let recipe = |name| Recipe::new(&cluster, name, Arch::X86_64).unwrap();
            recipe("child").adds_to(&recipe("base"))
        };
        for (parent, child, expected) in [
            ("packages: [a]", "packages+: [b]", true),
            ("packages: [a]", "packages+: [-a]", true),
            ("packages: [a]", "packages: [b]", false),
            ("packages: [-a]", "packages+: [a]", false),
            ("run: one", "run+: two", true),
            ("run: one", "run: two", false),
            ("", "kernel: 6.1.0-9", true),
            ("run: one", "kernel: 6.1.0-9", false),
            ("kernel: 6.1.0-9", "kernel: null", false),
            ("", "release: trixie", false),
            ("", "repos: [more]", false),
        ] {
            assert_eq!(adds(parent, child), expected, "{parent}; {child}");
        }
    }

    #[test]
    fn an_image_is_for_the_processors_of_its_systems_or_of_its_childrens() {
        let mut site = cluster_with_image("extends: other", "", "").site.clone();
        site.systems.get_mut("debian").unwrap().arch = Arch::Aarch64;
        for name in ["base", "other", RESCUE] {
            assert_eq!(declared(&site, name).unwrap().release, "bookworm");
            assert_eq!(arches(&site, name), [Arch::Aarch64], "{name}");
        }
    }

    #[test]
    fn what_cannot_be_made_is_refused_with_its_cause() {
        for (image, settings, cause) in [
            ("packages: [-htop]", "packages: [htop]", "remove htop"),
            ("packages: ['-h*', htop]", "", "a glob that removes it"),
            ("streams: {nodejs: '20'}", "", "no module streams"),
            ("packages: [a/b]", "", "not the name of a package"),
        ] {
            let cluster = cluster_with_image(&format!("release: bookworm, {image}"), settings, "");
            let error = Recipe::new(&cluster, "base", Arch::X86_64).err().unwrap();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
