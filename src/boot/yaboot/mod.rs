//! yaboot's limits. Past them it drops the config, overruns its buffer or leaves out the initrd, and
//! says so only on the node's console, if at all.

mod config;
mod kernel;

use std::fs::{self, File};
use std::path::Path;

use indicatif::HumanBytes;

use super::obstacle::Obstacle;
use crate::lifecycle::Delivery;

const GREETING: &str = "Welcome to yaboot version ";

/// What one version of yaboot can read and load.
#[derive(Debug, PartialEq)]
pub struct Limits {
    name: String,
    /// The longest word or quoted string of a config.
    value: usize,
    /// The buffer that each file is loaded into.
    file: u64,
    /// Whether it starts a 64-bit kernel of the ELF type `ET_DYN`.
    relocatable: bool,
    /// The room below its buffer. A kernel that fits there is put there, and its initrd right after it.
    gap: u64,
}

impl Limits {
    /// The limits of the version that `yaboot` says it is, or else the widest of any version.
    pub fn of(yaboot: Option<&Path>) -> Self {
        let bytes = yaboot.and_then(|path| fs::read(path).ok());
        Self::of_binary(&bytes.unwrap_or_default())
    }

    pub fn of_binary(yaboot: &[u8]) -> Self {
        let text = String::from_utf8_lossy(yaboot);
        let greeting = text.split_once(GREETING).map(|(_, rest)| rest);
        Self::of_version(greeting.and_then(|rest| rest.split(['\n', '\0']).next()))
    }

    /// The limits of a version such as `1.3.16` or `1.3.14 (Red Hat 1.3.14-23.fc12)`.
    fn of_version(version: Option<&str>) -> Self {
        let number_after = |mark: &str| -> Option<u32> {
            let mut digits = version?
                .split_once(mark)?
                .1
                .split(|c: char| !c.is_ascii_digit());
            digits.next()?.parse().ok()
        };
        let numbers = (number_after("1.3."), number_after("Red Hat 1.3.14-"));
        let (value, mebibytes, relocatable) = match numbers {
            (_, Some(19..)) | (None, _) => (510, 32, true),
            // Red Hat's later packages have their own patches, which we cannot tell from here.
            (Some(15..), _) if number_after("Red Hat ").is_some() => (510, 32, true),
            (_, Some(12..)) => (510, 25, true),
            (_, Some(11)) => (510, 20, true),
            (_, Some(release @ 7..)) => (510, 16, release >= 9),
            (_, Some(_)) => (199, 16, false),
            (Some(..15), _) => (199, 6, false),
            (Some(15 | 16), _) => (510, 16, true),
            (Some(17..), _) => (510, 24, true),
        };
        let gap = match numbers {
            (Some(15 | 16), _) if number_after("Red Hat ").is_none() => 4 << 20,
            _ => 0,
        };
        let version = version.map(|version| crate::text::printable(version, 60));
        Self {
            name: version.map_or("yaboot".into(), |version| format!("yaboot {version}")),
            value,
            file: mebibytes << 20,
            relocatable,
            gap,
        }
    }

    /// Checks that yaboot can load this kernel and initrd. A file that is absent passes, since
    /// whoever needs it reports that.
    pub fn check_files(
        &self,
        kernel: Option<&Path>,
        initrd: Option<&Path>,
    ) -> Result<(), Obstacle> {
        let size = |path: Option<&Path>| Some(path?.metadata().ok()?.len());
        self.check_size(Delivery::Kernel, size(kernel).unwrap_or_default())?;
        self.check_size(Delivery::Initrd, size(initrd).unwrap_or_default())?;
        match kernel.and_then(|path| File::open(path).ok()) {
            Some(opened) => self.check_kernel(opened, size(initrd)),
            None => Ok(()),
        }
    }

    fn check_size(&self, file: Delivery, size: u64) -> Result<(), Obstacle> {
        if size > self.file {
            let (name, limit) = (&self.name, HumanBytes(self.file));
            return Err(Obstacle::new(
                format!(
                    "the {} has {size} bytes, and {name} loads at most {limit}",
                    file.name()
                ),
                "use a smaller one, or a later yaboot: Fedora 12's loads 32 MiB",
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_has_its_own_limits() {
        for (version, limits) in [
            (Some("1.3.13"), (199, 6, false)),
            (Some("1.3.14 (Red Hat 1.3.14-6.fc10)"), (199, 16, false)),
            (Some("1.3.14 (Red Hat 1.3.14-7.fc11)"), (510, 16, false)),
            (Some("1.3.14 (Red Hat 1.3.14-9.fc11)"), (510, 16, true)),
            (Some("1.3.14 (Red Hat 1.3.14-12.fc11)"), (510, 25, true)),
            (Some("1.3.14 (Red Hat 1.3.14-23.fc12)"), (510, 32, true)),
            (Some("1.3.16"), (510, 16, true)),
            (Some("1.3.17"), (510, 24, true)),
            (Some("r22-r1190.SuSE"), (510, 32, true)),
            (None, (510, 32, true)),
        ] {
            let found = Limits::of_version(version);
            let found = (found.value, found.file >> 20, found.relocatable);
            assert_eq!(found, limits, "{version:?}");
        }
    }
}
