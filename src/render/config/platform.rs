//! How a node's system is configured, and which packages that takes.

use crate::inventory::{BatchKind, Cluster, Installer, Node, Release, RepoKind, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    /// Ubuntu too.
    Debian,
    /// Installed by Anaconda, with NetworkManager.
    RedHat,
    /// With systemd-networkd.
    RedHatImage,
    /// With SysV init, and a TLS too old for the head's.
    Fedora12,
}

impl Platform {
    /// Nodes store it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Debian => "debian",
            Self::RedHat => "redhat",
            Self::RedHatImage => "redhat-image",
            Self::Fedora12 => "fedora12",
        }
    }

    /// The name of that service.
    pub(super) fn sshd(self) -> &'static str {
        if self == Self::Debian { "ssh" } else { "sshd" }
    }

    pub fn of(cluster: &Cluster, node: &Node) -> Self {
        let (site, system) = (&cluster.site, cluster.system_of(node));
        let recipe = system.and_then(|system| match &system.installer {
            Installer::Image(image) => site.images.get(&image.name),
            _ => None,
        });
        let Some(recipe) = recipe else {
            return match system.and_then(|system| system.native()) {
                Some(Release::Fedora(12)) => Self::Fedora12,
                Some(Release::Fedora(_) | Release::Rhel(_)) => Self::RedHat,
                _ => Self::Debian,
            };
        };
        let has = |kind| {
            (recipe.repos.iter().filter_map(|name| site.repos.get(name)))
                .any(|repo| repo.kind == kind)
        };
        // Of an imported image we may know only the release, which for dnf is a bare number.
        let named_so = match Release::parse(&recipe.release) {
            Some(release) => release.installer() == Installer::Kickstart,
            None => recipe.release.parse::<f32>().is_ok(),
        };
        match has(RepoKind::Rpm) || (recipe.imported && !has(RepoKind::Deb) && named_so) {
            true => Self::RedHatImage,
            false => Self::Debian,
        }
    }
}

pub(super) fn uses_directory(cluster: &Cluster, node: &Node) -> bool {
    cluster.site.directory.is_some() && node.settings.config.directory != Some(false)
}

/// Whether it is a login node that gets the munge key. Only Debian's packages are known by name.
pub fn submits_to_slurm(cluster: &Cluster, node: &Node) -> bool {
    let batch = cluster.site.batch.as_ref();
    let lists_munge = node.settings.packages.iter().any(|name| name == "munge");
    node.settings.role == Role::Login
        && batch.is_some_and(|batch| batch.kind == BatchKind::Slurm)
        && (lists_munge || Platform::of(cluster, node) == Platform::Debian)
}

/// Those without which its configuration cannot work.
pub fn needed_packages(cluster: &Cluster, node: &Node) -> Vec<&'static str> {
    let (config, platform) = (&node.settings.config, Platform::of(cluster, node));
    let mut packages = Vec::new();
    if uses_directory(cluster, node) {
        packages.extend_from_slice(match platform {
            Platform::Debian => &["sssd-ldap", "libnss-sss", "libpam-sss"],
            Platform::RedHat => &["sssd-ldap", "authselect", "oddjob-mkhomedir"],
            Platform::RedHatImage => &["sssd-ldap", "authselect"],
            Platform::Fedora12 => &["nss_ldap", "authconfig"],
        });
    }
    if platform == Platform::Debian && submits_to_slurm(cluster, node) {
        packages.extend(["slurm-client", "munge"]);
    }
    let mounts = |kind| (config.mounts.values()).any(|mount| mount.kind.starts_with(kind));
    let nfs = match platform {
        Platform::Debian => "nfs-common",
        _ => "nfs-utils",
    };
    packages.extend(super::login::module(cluster, node).map(|(_, package)| package));
    packages.extend(mounts("nfs").then_some(nfs));
    packages.extend(mounts("cifs").then_some("cifs-utils"));
    packages.extend(config.timezone.as_ref().map(|_| "tzdata"));
    let purges = (config.scratch.as_ref()).is_some_and(|scratch| scratch.purge.is_some());
    if purges && platform == Platform::Fedora12 {
        packages.extend(["tmpwatch", "cronie", "crontabs"]);
    }
    packages
}

/// Its time daemon. `None` if it has no time server, or the site brings a daemon that we do not set up.
pub fn time_package(cluster: &Cluster, node: &Node) -> Option<&'static str> {
    cluster.network_of(node.address)?.ntp.first()?;
    let system = cluster.system_of(node);
    let of_image = system.and_then(|system| match &system.installer {
        Installer::Image(image) => Some(&cluster.site.images.get(&image.name)?.packages),
        _ => None,
    });
    let listed = |name: &str| {
        let mut packages = node
            .settings
            .packages
            .iter()
            .chain(of_image.into_iter().flatten());
        packages.any(|package| package == name)
    };
    let release = system.and_then(|system| system.native());
    match Platform::of(cluster, node) {
        Platform::Fedora12 => Some("ntp"),
        _ if ["ntp", "ntpsec", "openntpd"].into_iter().any(listed) => None,
        _ if listed("chrony") || matches!(release, Some(Release::Ubuntu(2604..))) => Some("chrony"),
        Platform::Debian => Some("systemd-timesyncd"),
        _ => Some("chrony"),
    }
}
