//! The releases whose own installers we can drive.

const DEBIAN: &[(u32, &str)] = &[(11, "bullseye"), (12, "bookworm"), (13, "trixie")];
const UBUNTU: &[(u32, &str)] = &[
    (2004, "focal"),
    (2204, "jammy"),
    (2404, "noble"),
    (2604, "resolute"),
];
const RHEL_AND_REBUILDS: &[&str] = &[
    "rhel",
    "el",
    "alma",
    "almalinux",
    "centos",
    "centosstream",
    "ol",
    "oracle",
    "rocky",
    "rockylinux",
];

/// A release of a distribution. [`Release::facts`] has what follows from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Fedora(u32),
    Rhel(u32),
    Debian(u32),
    /// By year and month: 2204 is 22.04.
    Ubuntu(u32),
}

impl Release {
    /// Reads `rhel9`, `Rocky-9.4`, `f12`, `bookworm`, `debian12`, `ubuntu22.04` and their like.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase().replace(['-', '_'], "");
        let (name, version) = text.split_at(
            text.find(|c: char| c.is_ascii_digit())
                .unwrap_or(text.len()),
        );
        let major = version.split('.').next()?.parse::<u32>().ok();
        let year_and_month = version
            .replace('.', "")
            .get(..4)
            .and_then(|digits| digits.parse().ok());
        let among = |known: &[(u32, &str)], family, number| {
            let codename = name.strip_prefix(family).unwrap_or(name);
            let mut known = known.iter();
            known
                .find(|known| {
                    known.1 == codename || (codename.is_empty() && Some(known.0) == number)
                })
                .map(|known| known.0)
        };
        match (name, major) {
            ("f" | "fc" | "fedora", Some(version @ (12 | 40..))) => Some(Self::Fedora(version)),
            (_, Some(version @ 8..=10)) if RHEL_AND_REBUILDS.contains(&name) => {
                Some(Self::Rhel(version))
            }
            _ => (among(DEBIAN, "debian", major).map(Self::Debian)).or(among(
                UBUNTU,
                "ubuntu",
                year_and_month,
            )
            .map(Self::Ubuntu)),
        }
    }

    /// The values of the template variables `system.family` and `system.version`.
    pub fn family_and_version(self) -> (&'static str, u32) {
        match self {
            Self::Fedora(version) => ("fedora", version),
            Self::Rhel(version) => ("rhel", version),
            Self::Debian(version) => ("debian", version),
            Self::Ubuntu(version) => ("ubuntu", version),
        }
    }

    /// The name of its suite in an apt archive.
    pub fn codename(self) -> Option<&'static str> {
        let (known, version) = match self {
            Self::Debian(version) => (DEBIAN, version),
            Self::Ubuntu(version) => (UBUNTU, version),
            Self::Fedora(_) | Self::Rhel(_) => return None,
        };
        known
            .iter()
            .find(|known| known.0 == version)
            .map(|known| known.1)
    }
}

#[cfg(test)]
mod tests {
    use super::Release::{self, *};

    #[test]
    fn a_release_is_known_however_it_is_spelt() {
        for (release, spellings) in [
            (Fedora(12), "f12 F12 fedora-12 fc12"),
            (Fedora(43), "f43 fedora43"),
            (
                Rhel(9),
                "rhel9 RHEL-9.4 el9 rocky9 almalinux9 centos-stream-9",
            ),
            (Rhel(10), "rhel10 alma10.1"),
            (Debian(12), "bookworm debian12 Debian-12.5 debian-bookworm"),
            (
                Ubuntu(2204),
                "jammy ubuntu22.04 ubuntu-22.04.3 ubuntu2204 22.04",
            ),
        ] {
            for spelling in spellings.split(' ') {
                assert_eq!(Release::parse(spelling), Some(release), "{spelling}");
            }
        }
        for unknown in [
            "",
            "f13",
            "rhel7",
            "rhel",
            "debian",
            "ubuntu18.04",
            "sles15",
        ] {
            assert_eq!(Release::parse(unknown), None, "{unknown}");
        }
    }
}
