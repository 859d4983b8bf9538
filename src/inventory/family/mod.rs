//! Distribution families. Each has a file of facts, and only this file decides which applies.

mod debian;
mod facts;
mod fedora12;
mod red_hat;

pub use facts::*;

use super::{Arch, Cluster, ImageRecipe, Installer, Node, Release, RepoKind, Site};

impl Release {
    /// What is known of its installer, and of the nodes that this makes.
    pub fn facts(self) -> &'static InstallerFacts {
        match self {
            Self::Debian(_) => &debian::INSTALLER,
            Self::Ubuntu(2604..) => &debian::UBUNTU_2604_INSTALLER,
            Self::Ubuntu(_) => &debian::UBUNTU_INSTALLER,
            Self::Fedora(12) => &fedora12::INSTALLER,
            Self::Rhel(8) => &red_hat::RHEL_8_INSTALLER,
            Self::Fedora(_) | Self::Rhel(_) => &red_hat::INSTALLER,
        }
    }
}

impl ImageFacts {
    /// One processor's list, of `arch_packages` or `loaders`.
    pub fn for_arch(lists: &[(Arch, &'static str)], arch: Arch) -> Option<&'static str> {
        lists.iter().find(|list| list.0 == arch).map(|list| list.1)
    }

    /// Those of an image's own family. Its repos decide, or else the release of an imported one.
    pub fn of(site: &Site, image: &ImageRecipe) -> &'static Self {
        if site.image_has_repo(image, RepoKind::Rpm) {
            return &red_hat::IMAGE;
        }
        let is_deb = site.image_has_repo(image, RepoKind::Deb) || image.import.is_none();
        match Release::parse(&image.release) {
            Some(Release::Ubuntu(_)) => &debian::UBUNTU_IMAGE,
            Some(Release::Debian(_)) => &debian::IMAGE,
            _ if is_deb => &debian::IMAGE,
            Some(Release::Fedora(_) | Release::Rhel(_)) => &red_hat::IMAGE,
            // dnf names a release by its number, and apt by a word.
            None if image.release.parse::<f32>().is_ok() => &red_hat::IMAGE,
            None => &debian::IMAGE,
        }
    }
}

impl ImageRecipe {
    /// Whether its repos or its release say which family it is of. If not, it counts as Debian's.
    pub fn tells_its_family(&self) -> bool {
        let release = self.release.to_ascii_lowercase();
        self.import.is_none()
            || !self.repos.is_empty()
            || Release::parse(&release).is_some()
            || release.parse::<f32>().is_ok()
            || debian::is_release(&release)
    }
}

impl Site {
    /// Whether any of the image's repos is of that kind.
    pub fn image_has_repo(&self, image: &ImageRecipe, kind: RepoKind) -> bool {
        let mut repos = image.repos.iter().filter_map(|name| self.repos.get(name));
        repos.any(|repo| repo.kind == kind)
    }
}

impl Cluster {
    /// The family of a node's system. One with no `system`, as an adopted node may be, counts as
    /// Debian's.
    pub fn family_of(&self, node: &Node) -> &'static Family {
        let family = self.system_of(node).and_then(|system| {
            Some(match &system.installer {
                Installer::Image(image) => {
                    ImageFacts::of(&self.site, self.site.images.get(&image.name)?).family
                }
                _ => system.native()?.facts().family,
            })
        });
        family.unwrap_or(&debian::FAMILY)
    }

    /// Whether `node` restarts by kexec where it can. Only systemd stops its services for one.
    pub fn uses_kexec(&self, node: &Node) -> bool {
        node.settings.kexec && node.is_ours() && self.family_of(node).init == Init::Systemd
    }
}
