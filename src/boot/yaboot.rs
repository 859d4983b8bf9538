//! yaboot's limits. Past them it drops the config or cuts a file short, and says so only on the
//! node's console, if at all.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use indicatif::HumanBytes;

use super::Obstacle;
use crate::lifecycle::Delivery;

const CONFIG_BYTES: usize = 32 << 10;
const GREETING: &str = "Welcome to yaboot version ";

#[derive(Debug, PartialEq)]
pub struct Limits {
    name: String,
    /// The longest word or quoted string of a config.
    value: usize,
    /// The buffer that each file is loaded into.
    file: u64,
}

impl Limits {
    /// Those of the version that `yaboot` says it is, or else the widest of any version.
    pub fn of(yaboot: Option<&Path>) -> Self {
        let bytes = yaboot.and_then(|path| fs::read(path).ok());
        let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
        let greeting = text.split_once(GREETING).map(|(_, rest)| rest);
        Self::of_version(greeting.and_then(|rest| rest.split(['\n', '\0']).next()))
    }

    /// `1.3.16`, or `1.3.14 (Red Hat 1.3.14-23.fc12)`.
    fn of_version(version: Option<&str>) -> Self {
        let number_after = |mark: &str| -> Option<u32> {
            let mut digits = version?
                .split_once(mark)?
                .1
                .split(|c: char| !c.is_ascii_digit());
            digits.next()?.parse().ok()
        };
        let (value, mebibytes) = match (number_after("1.3."), number_after("Red Hat 1.3.14-")) {
            (_, Some(19..)) | (None, _) => (510, 32),
            // Red Hat's later packages have their own patches, which we cannot tell from here.
            (Some(15..), _) if number_after("Red Hat ").is_some() => (510, 32),
            (_, Some(7..)) => (510, 6),
            (Some(..15), _) => (199, 6),
            (Some(15 | 16), _) => (510, 16),
            (Some(17..), _) => (510, 24),
        };
        let version = version.map(|version| crate::text::printable(version, 60));
        Self {
            name: version.map_or("yaboot".into(), |version| format!("yaboot {version}")),
            value,
            file: mebibytes << 20,
        }
    }

    pub fn check_file(&self, file: Delivery, path: &Path) -> Result<(), Obstacle> {
        // Whoever needs the file says so if it is not there.
        let Ok(mut opened) = File::open(path) else {
            return Ok(());
        };
        let size = opened.metadata().map_or(0, |about| about.len());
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
        let mut magic = [0; 4];
        let is_elf = opened.read_exact(&mut magic).is_ok() && magic == *b"\x7fELF";
        if file == Delivery::Kernel && !is_elf {
            return Err(Obstacle::new(
                "the kernel is not an ELF file, and yaboot starts no other",
                "use the uncompressed vmlinux, which Fedora calls ppc/ppc64/vmlinuz",
            ));
        }
        Ok(())
    }

    /// A site may have written the config, so it is read as yaboot would.
    pub fn check_config(&self, config: &str) -> Result<(), Obstacle> {
        let broken = |problem: &str| {
            let problem = format!("yaboot would drop its config, which {problem}");
            Obstacle::new(problem, "correct the template `yaboot`")
        };
        if config.len() > CONFIG_BYTES {
            return Err(broken("is longer than 32 KiB"));
        }
        let longest = longest_value(config).map_err(broken)?;
        if longest > self.value {
            let (name, limit) = (&self.name, self.value);
            return Err(Obstacle::new(
                format!(
                    "its yaboot config has a value of {longest} characters, and {name} drops a config with one over {limit}"
                ),
                "shorten `kernel_args`, or whatever makes `append` so long",
            ));
        }
        Ok(())
    }
}

fn longest_value(config: &str) -> Result<usize, &'static str> {
    let (mut longest, mut word) = (0, 0);
    let mut bytes = config.bytes();
    while let Some(byte) = bytes.next() {
        word = match byte {
            b'#' => bytes.find(|&byte| byte == b'\n').map_or(0, |_| 0),
            b' ' | b'\t' | b'\r' | b'\n' | b'=' => 0,
            b'"' if word == 0 => {
                longest = longest.max(quoted_length(&mut bytes)?);
                0
            }
            _ => word + 1,
        };
        longest = longest.max(word);
    }
    Ok(longest)
}

/// Reads on to the closing quote.
fn quoted_length(bytes: &mut impl Iterator<Item = u8>) -> Result<usize, &'static str> {
    let mut length = 0;
    loop {
        match bytes.next() {
            Some(b'"') => return Ok(length),
            None | Some(b'\n' | b'\r') => return Err("has a quote that its line does not close"),
            Some(b'\\') if !matches!(bytes.next(), Some(b'"' | b'\\' | b'n' | b'\n')) => {
                return Err("has an unknown escape in a quoted string");
            }
            Some(_) => length += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_has_its_own_limits() {
        for (version, value, mebibytes) in [
            (Some("1.3.13"), 199, 6),
            (Some("1.3.14 (Red Hat 1.3.14-6.fc10)"), 199, 6),
            (Some("1.3.14 (Red Hat 1.3.14-7.fc11)"), 510, 6),
            (Some("1.3.14 (Red Hat 1.3.14-23.fc12)"), 510, 32),
            (Some("1.3.16"), 510, 16),
            (Some("1.3.17"), 510, 24),
            (Some("r22-r1190.SuSE"), 510, 32),
            (None, 510, 32),
        ] {
            let limits = Limits::of_version(version);
            let found = (limits.value, limits.file >> 20);
            assert_eq!(found, (value, mebibytes), "{version:?}");
        }
    }

    #[test]
    fn a_config_is_refused_exactly_where_yaboot_would_drop_it() {
        let limits = Limits::of_version(Some("1.3.14"));
        let fits = |config: &str| limits.check_config(config).is_ok();
        let append = |length| format!("# it's \"a\nappend=\"\\\\ #{}\"\n", "x".repeat(length));
        assert!(fits(&append(196)) && !fits(&append(197)));
        assert!(!fits(&format!("image={}", "x".repeat(200))));
        assert!(!fits("append=\"a\nb\"") && !fits("append=\"a\\b\""));
        assert!(!fits(&"#\n".repeat(20_000)));
    }
}
