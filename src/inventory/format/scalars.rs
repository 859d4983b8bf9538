//! The kinds of text in an inventory. What ends up in a script or a configuration file is limited
//! here to characters that mean nothing there.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::Ipv4Net;

pub use super::shape::Scalar;
use crate::inventory::{HardwareAddress, is_snapshot_id};
use crate::nodeset;

pub const NAME: Scalar = Scalar {
    what: "a name",
    fix: "use up to 64 letters, digits, `_`, `-` and `.`, starting with a letter or digit; several go in a list: [a, b]",
    read: |text| kept(text, is_name(text)),
};

pub const PACKAGE: Scalar = Scalar {
    what: "a package",
    fix: "use letters, digits and `_-.+:=~@/`; several go in a list: [a, b]",
    read: |text| {
        kept(
            text,
            text.len() <= 200 && is_word(text.strip_prefix('@').unwrap_or(text), "_-.+:=~@/"),
        )
    },
};

pub const HOST: Scalar = Scalar {
    what: "a host name",
    fix: "use up to 63 letters, digits, `-` and `.`, with no `-` at either end, and not digits alone",
    read: |text| kept(&text.to_ascii_lowercase(), is_dns_name(text, 63)),
};

/// The batch controller's host name. It keeps its case, because Slurm compares it with the
/// machine's own name.
pub const SERVER: Scalar = Scalar {
    read: |text| kept(text, is_dns_name(text, 253)),
    ..HOST
};

/// In `--gres=gpu:TYPE`, Slurm takes a number with any unit, or a unit alone, for the count.
pub const GPU_TYPE: Scalar = Scalar {
    what: "a name that Slurm can tell from a count or a flag",
    fix: "write one such as h100 or rtx4090, of up to 64 letters, digits, `_`, `-` and `.`",
    read: |text| {
        let lower = text.to_ascii_lowercase();
        let unit = lower.trim_start_matches(|c: char| c.is_ascii_digit());
        let ending = unit.strip_prefix(['k', 'm', 'g', 't', 'p']);
        let is_count = unit.is_empty() || matches!(ending, Some("" | "b" | "ib"));
        kept(text, is_name(text) && !is_count && lower != "no_consume")
    },
};

pub const ATTRIBUTE: Scalar = Scalar {
    what: "the name of an attribute",
    fix: "write it as slurm.conf does, such as Weight",
    read: |text| kept(text, text.len() <= 64 && is_word(text, "")),
};

pub const ATTRIBUTE_VALUE: Scalar = Scalar {
    fix: "leave out spaces, quotes, `\\`, `#` and `$`",
    ..WORD
};

pub const DOMAIN: Scalar = Scalar {
    what: "a domain",
    fix: "write one such as cluster.example.org, of letters, digits, `-` and `.`",
    read: |text| {
        let text = text.strip_suffix('.').unwrap_or(text);
        // With the longest host name, this makes the longest name that DNS allows.
        kept(&text.to_ascii_lowercase(), is_dns_name(text, 189))
    },
};

pub const NODES: Scalar = Scalar {
    what: "a name or a range of names",
    fix: "write one such as n01 or \"n[01-16]\"; groups and wildcards work only on the command line",
    read: |text| kept(text, is_line(text) && !text.contains(['@', '*', '?'])),
};

pub const POSITIONS: Scalar = Scalar {
    what: "a range of positions",
    fix: "write one such as 7, 1-14 or \"1-3,7\"",
    read: |text| kept(text, nodeset::ranges(text).is_ok()),
};

pub const POSITION: Scalar = Scalar {
    what: "a number",
    fix: "write a whole number",
    read: |text| Some(text.parse::<u32>().ok()?.to_string()),
};

pub const PORT_NUMBER: Scalar = Scalar {
    what: "a port",
    fix: "write a number from 1 to 65535",
    read: |text| Some(text.parse::<std::num::NonZeroU16>().ok()?.to_string()),
};

/// A formula, which is checked once it has been evaluated for a node.
pub const FORMULA: Scalar = Scalar {
    what: "a value or a formula",
    fix: "write one line of up to 200 characters",
    read: |text| kept(text.trim(), is_line(text) && text.len() <= 200),
};

pub const ADDRESS: Scalar = Scalar {
    what: "an IPv4 address",
    fix: "write four numbers up to 255, with no leading zeros and no /prefix: 10.0.0.1",
    read: |text| Some(text.parse::<Ipv4Addr>().ok()?.to_string()),
};

pub const FINGERPRINT: Scalar = Scalar {
    what: "a SHA-256 fingerprint",
    fix: "write 64 hex digits, with or without colons",
    read: |text| {
        let digest = hex::decode(text.replace(':', "")).ok()?;
        (digest.len() == 32).then(|| hex::encode(digest))
    },
};

pub const SUBNET: Scalar = Scalar {
    what: "an IPv4 subnet",
    fix: "write one such as 10.0.0.0/24, with a prefix from 1 to 30",
    read: |text| {
        let (address, prefix) = text.split_once('/')?;
        let prefix = prefix
            .parse()
            .ok()
            .filter(|prefix| (1..=30).contains(prefix))?;
        Some(
            Ipv4Net::new(address.parse().ok()?, prefix)
                .ok()?
                .to_string(),
        )
    },
};

pub const POOL: Scalar = Scalar {
    what: "a range of addresses",
    fix: "write the lower and the higher in full: 10.0.0.100-10.0.0.150",
    read: |text| {
        let (first, last) = text.split_once('-')?;
        let [first, last] = [first, last].map(|end| end.trim().parse::<Ipv4Addr>().ok());
        (first? <= last?).then_some(format!("{}-{}", first?, last?))
    },
};

pub const RESOLVER: Scalar = Scalar {
    what: "the address of a DNS server",
    fix: "write ADDRESS or ADDRESS:PORT",
    read: |text| {
        let bare = text
            .parse::<IpAddr>()
            .map(|address| SocketAddr::new(address, 53));
        Some(bare.or_else(|_| text.parse()).ok()?.to_string())
    },
};

pub const MAC: Scalar = Scalar {
    what: "a machine's MAC address",
    fix: "write six bytes such as 02:00:00:0a:00:01 (not all zero, and the first one even), or the eight of an InfiniBand GUID",
    read: |text| {
        let mac: HardwareAddress = text.parse().ok()?;
        mac.is_unicast().then(|| mac.to_string())
    },
};

/// A size, read as bytes.
pub const SIZE: Scalar = Scalar {
    what: "a size",
    fix: "write a number and a unit: MiB, GiB or TiB (powers of 1024), or MB, GB or TB (powers of 1000)",
    read: |text| Some(bytes(text)?.to_string()),
};

pub const PARTITION_SIZE: Scalar = Scalar {
    what: "a partition's size",
    fix: "write `rest`, or at least 1MiB as a number and a unit: MiB, GiB, TiB, MB, GB or TB",
    read: |text| match text.eq_ignore_ascii_case("rest") {
        true => Some("rest".to_owned()),
        false => Some(bytes(text).filter(|&size| size >= 1 << 20)?.to_string()),
    },
};

/// A duration, read as seconds.
pub const DURATION: Scalar = Scalar {
    what: "a duration",
    fix: "write one such as 90s, 15m, 1h30m, 2d or 48:00:00, from a second to ten years",
    read: |text| {
        Some(
            seconds(text)
                .filter(|total| (1..=3653 * 86_400).contains(total))?
                .to_string(),
        )
    },
};

pub const DEVICE: Scalar = Scalar {
    what: "a disk's path",
    fix: "write a path below /dev/disk/by-path/ or /dev/disk/by-id/, or a match such as {size: 480GB}",
    read: |text| kept(text, is_below(text.strip_prefix("/dev/")?, "_-.:+@=")),
};

pub const WWN: Scalar = Scalar {
    what: "a World Wide Name",
    fix: "write the hex digits that `lsblk -o NAME,WWN` prints",
    read: |text| {
        let lower = text.to_ascii_lowercase();
        let bare = ["0x", "naa.", "eui."]
            .iter()
            .find_map(|prefix| lower.strip_prefix(prefix));
        let digits = bare.unwrap_or(&lower).replace([':', '-'], "");
        kept(
            &digits,
            [16, 32].contains(&digits.len()) && hex::decode(&digits).is_ok(),
        )
    },
};

pub const MOUNT: Scalar = Scalar {
    what: "a mount point",
    fix: "write `swap`, or an absolute path of letters, digits, `_`, `-` and `.`",
    read: |text| match text {
        "/" => Some(text.to_owned()),
        _ if text.eq_ignore_ascii_case("swap") => Some("swap".to_owned()),
        _ => {
            let path = text.strip_suffix('/').unwrap_or(text);
            kept(path, is_below(path.strip_prefix('/')?, "_-."))
        }
    },
};

pub const SERVED_FILE: Scalar = Scalar {
    what: "a path below `files`",
    fix: "write a relative path of letters, digits and `_-.+~`, with no `..`",
    read: |text| kept(text, is_below(text, "_-.+~")),
};

pub const PATH: Scalar = Scalar {
    what: "a path",
    fix: "write an absolute path, or one relative to the inventory, with `/` between folders; `~` and `$` are not expanded",
    read: |text| {
        kept(
            text,
            is_line(text) && !text.starts_with(['~', '$']) && !text.contains('\\'),
        )
    },
};

pub const IMAGE_REFERENCE: Scalar = Scalar {
    what: "an image",
    fix: "write NAME, or NAME@HASH with the hash, or its start, from `provision image list`",
    read: |text| match text.split_once('@') {
        None => kept(text, is_name(text)),
        Some((name, pin)) => {
            let is_hash =
                (1..=64).contains(&pin.len()) && pin.bytes().all(|byte| byte.is_ascii_hexdigit());
            (is_name(name) && is_hash).then(|| format!("{name}@{}", pin.to_ascii_lowercase()))
        }
    },
};

pub const REPO_REFERENCE: Scalar = Scalar {
    what: "a repo",
    fix: "write NAME, or NAME@SNAPSHOT as in `provision mirror list`; several go in a list: [a, b]",
    read: |text| match text.split_once('@') {
        None => kept(text, is_name(text)),
        Some((name, pin)) => kept(text, is_name(name) && is_snapshot_id(pin)),
    },
};

pub const SUITE: Scalar = Scalar {
    what: "a suite or a component",
    fix: "write one such as bookworm or main, or ./ for a flat repo; several go in a list: [a, b]",
    read: |text| {
        let plain = text.len() <= 200 && !text.contains("..") && consists_of(text, "_-.+~/");
        match text {
            "." | "/" => Some("./".into()),
            _ => kept(
                text,
                plain && !text.is_empty() && !text.starts_with(['/', '-']),
            ),
        }
    },
};

pub const HTTP_URL: Scalar = Scalar {
    what: "a repository's URL",
    fix: "start with http:// or https://, and leave out spaces, quotes and passwords",
    read: |text| url(text, ["http", "https"]),
};

pub const LDAP_URL: Scalar = Scalar {
    what: "an LDAP server's URL",
    fix: "write ldaps://HOST, with no password",
    read: |text| url(text, ["ldap", "ldaps"]),
};

pub const WORD: Scalar = Scalar {
    what: "one plain word",
    fix: "give each word its own item, as in [a, b], with no quotes, `\\`, `#` or `$` inside it",
    read: |text| {
        let plain = text
            .chars()
            .all(|c| c.is_ascii_graphic() && !"\"'\\#$".contains(c));
        kept(text, plain && !["", "||", "&&", ";"].contains(&text))
    },
};

pub const LINE: Scalar = Scalar {
    what: "one line of text",
    fix: "write it on one line, with no control characters",
    read: |text| kept(text, is_line(text)),
};

pub const SCRIPT: Scalar = Scalar {
    what: "a shell command",
    fix: "write a command with no control characters, or `null` for none",
    read: |text| (FREE_TEXT.read)(text).filter(|text| !text.trim().is_empty()),
};

pub const FREE_TEXT: Scalar = Scalar {
    what: "plain text",
    fix: "leave out control characters",
    read: |text| {
        kept(
            text,
            !text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'),
        )
    },
};

fn kept(text: &str, valid: bool) -> Option<String> {
    valid.then(|| text.to_owned())
}

fn is_line(text: &str) -> bool {
    !text.trim().is_empty() && !text.contains(char::is_control)
}

fn consists_of(text: &str, others: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

fn is_word(text: &str, others: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && consists_of(text, others)
}

fn is_name(text: &str) -> bool {
    text.len() <= 64 && is_word(text, "_-.")
}

fn is_dns_name(text: &str, longest: usize) -> bool {
    let is_label = |label: &str| label.len() <= 63 && is_word(label, "-") && !label.ends_with('-');
    text.len() <= longest
        && text.split('.').all(is_label)
        && text.contains(|c: char| c.is_ascii_alphabetic())
}

/// A relative path that cannot leave its folder.
fn is_below(path: &str, others: &str) -> bool {
    path.split('/')
        .all(|part| !["", ".", ".."].contains(&part) && consists_of(part, others))
}

fn url(text: &str, schemes: [&str; 2]) -> Option<String> {
    let (scheme, rest) = text.split_once("://")?;
    let (scheme, host) = (scheme.to_ascii_lowercase(), rest.split('/').next()?);
    let valid =
        !host.is_empty() && consists_of(host, "-._:[]") && consists_of(rest, "-._:[]/~%+=?&@,$");
    (valid && schemes.contains(&&*scheme)).then(|| format!("{scheme}://{rest}"))
}

/// A size in bytes. `4G` is refused: memory is sold in one sense of it and disks in the other.
fn bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let unit = unit.trim().to_ascii_lowercase();
    let power = "kmgtp".find(unit.chars().next()?)? as u32 + 1;
    let base: u128 = match &unit[1..] {
        "ib" => 1024,
        "b" => 1000,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
    let size = u128::from(digits) * base.pow(power) / 10u128.checked_pow(fraction.len() as u32)?;
    u64::try_from(size)
        .ok()
        .filter(|size| (1..1 << 60).contains(size))
}

fn seconds(text: &str) -> Option<u64> {
    let number = |digits: &str| digits.parse::<u32>().ok().map(u64::from);
    if let [hours, minutes, seconds] = Vec::from_iter(text.split(':'))[..] {
        let sixty = |digits| number(digits).filter(|&count| count < 60);
        return Some(number(hours)? * 3600 + sixty(minutes)? * 60 + sixty(seconds)?);
    }
    let lower = text.to_ascii_lowercase();
    let (mut rest, mut total) = (lower.trim(), 0u64);
    while !rest.is_empty() {
        let (count, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let unit;
        (unit, rest) = tail.split_at(
            tail.find(|c: char| c.is_ascii_digit())
                .unwrap_or(tail.len()),
        );
        let length = match unit.trim() {
            "s" | "sec" | "second" | "seconds" => 1,
            "m" | "min" | "minute" | "minutes" => 60,
            "h" | "hour" | "hours" => 3600,
            "d" | "day" | "days" => 86_400,
            _ => return None,
        };
        total = total.checked_add(number(count)? * length)?;
    }
    Some(total)
}
