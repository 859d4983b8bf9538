//! Processors, and the loaders that they can boot by.

use super::words::word_enum;

word_enum! {
    /// A system's processor. Its word is also RPM's name for it.
    pub enum Arch {
        X86_64 = "x86_64",
        Aarch64 = "aarch64",
        Ppc64 = "ppc64",
        Ppc64le = "ppc64le",
    }
}

impl Arch {
    /// This machine's own, if it is one of these.
    pub fn of_head() -> Option<Self> {
        match std::env::consts::ARCH {
            "powerpc64" if cfg!(target_endian = "little") => Some(Self::Ppc64le),
            "powerpc64" => Some(Self::Ppc64),
            name => name.parse().ok(),
        }
    }

    pub fn is_power(self) -> bool {
        matches!(self, Self::Ppc64 | Self::Ppc64le)
    }

    /// The loaders that exist for it. The first is the default.
    pub fn loaders(self) -> &'static [Loader] {
        use Loader::{Grub, Ipxe, Pxelinux, Yaboot};
        match self {
            Self::X86_64 => &[Ipxe, Pxelinux, Grub],
            Self::Aarch64 => &[Grub, Ipxe, Pxelinux],
            Self::Ppc64 => &[Yaboot, Grub, Pxelinux],
            Self::Ppc64le => &[Pxelinux, Grub],
        }
    }

    pub fn rpm_name(self) -> &'static str {
        self.name()
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
            Self::Ppc64 => "ppc64",
            Self::Ppc64le => "ppc64el",
        }
    }
}

word_enum! {
    /// A network boot loader.
    #[derive(Default)]
    pub enum Loader {
        #[default]
        Ipxe = "ipxe",
        Pxelinux = "pxelinux",
        Grub = "grub",
        Yaboot = "yaboot",
    }
}
