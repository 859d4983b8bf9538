//! The keys that set up a node's system.

use super::scalars::{DURATION, FORMULA, FREE_TEXT, LINE, MOUNT, NAME, Scalar, WORD};
use super::shape::Shape::{self, *};
use super::shape::{optional, record};
use crate::inventory::PortType;

pub const MOUNTS: Shape = Named(FOLDER, &Either(&Text(WORD), &A_MOUNT));
pub const MODULE_PATH: Shape = List(&Text(FOLDER));
pub const KERNEL_MODULES: Shape = Named(NAME, &Text(MODULE_SETTING));
pub const SYSCTLS: Shape = Named(SYSCTL, &Text(LINE));
pub const NODE_SERVICES: Shape = Named(SERVICE, &Flag);
pub const FILES: Shape = Named(FILE_PATH, &Either(&Text(FREE_TEXT), &A_FILE));
pub const INTERFACES: Shape = Named(INTERFACE, &Either(&Text(FORMULA), &AN_INTERFACE));

#[rustfmt::skip]
const A_MOUNT: Shape = record("a mount", &[&[
    optional("from", Text(WORD), "What is mounted, such as nfs1:/export/home"),
    optional("type", Text(NAME), "The file system; by default nfs for HOST:/PATH, and lustre for NID@NET:/NAME"),
    optional("options", List(&Text(WORD)), "As in fstab; with nofail or noauto, a node runs jobs without it"),
]]);

#[rustfmt::skip]
pub const SCRATCH: Shape = Either(&Flag, &record("`scratch`", &[&[
    optional("path", Text(FOLDER), "By default /scratch"),
    optional("purge", Text(DURATION), "Files that nobody has used for so long are deleted; by default none are"),
]]));

#[rustfmt::skip]
pub const ULIMITS: Shape = record("`ulimits`", &[&[
    optional("as", Text(ULIMIT), "Address space, in KiB"),
    optional("core", Text(ULIMIT), "The size of a core dump, in KiB"),
    optional("data", Text(ULIMIT), "Data, in KiB"),
    optional("fsize", Text(ULIMIT), "The size of a file, in KiB"),
    optional("memlock", Text(ULIMIT), "Locked memory, in KiB"),
    optional("nofile", Number(64, 1 << 20), "Open files"),
    optional("nproc", Text(ULIMIT), "A user's processes"),
    optional("stack", Text(ULIMIT), "The stack, in KiB"),
]]);

#[rustfmt::skip]
const A_FILE: Shape = record("a file", &[&[
    optional("text", Text(FREE_TEXT), "Its contents"),
    optional("template", Text(WORD), "The name of the template that makes its contents"),
    optional("secret", Secret, "Where its contents are, if they are secret"),
    optional("copy", Copied, "A file or a folder on the head, which is copied byte for byte, with its modes"),
    optional("link", Text(LINK_TARGET), "Makes it a symbolic link to this path"),
    optional("owner", Text(OWNER), "By default root"),
    optional("group", Text(OWNER), "By default root"),
    optional("mode", Text(MODE), "In octal; by default 644, 600 for a secret, and a copy's own"),
    optional("restart", List(&Text(SERVICE)), "Services to restart when it changes"),
    optional("reboot", Flag, "A change takes effect only at a reboot"),
]]);

#[rustfmt::skip]
const AN_INTERFACE: Shape = record("an interface", &[&[
    optional("address", Text(FORMULA), "Its IPv4 address, in one of the `networks` (a formula)"),
    optional("hostname", Text(FORMULA), "The DNS name of that address; by default NODE-INTERFACE (a formula)"),
    optional("type", Choice(PortType::WORDS), "By default infiniband if its name starts with ib. Myrinet is ethernet"),
    optional("mac", Text(FORMULA), "Finds an Ethernet port by its MAC, and not by its name (a formula)"),
    optional("mtu", Number(576, 65_520), "By default its network's"),
    optional("ports", List(&Text(INTERFACE)), "Makes it a bond of these; `boot` is the port that the node boots from"),
    optional("mode", Choice(&["active-backup", "802.3ad", "balance-rr", "balance-xor", "balance-tlb", "balance-alb"]), "A bond's mode; by default active-backup"),
    optional("vlan", Number(1, 4094), "Makes it the VLAN with this id"),
    optional("parent", Text(INTERFACE), "What a VLAN is on; by default `boot`"),
]]);

const FOLDER: Scalar = Scalar {
    what: "a folder's absolute path",
    fix: "start with `/`, and use letters, digits, `_`, `-` and `.`",
    read: |text| (MOUNT.read)(text).filter(|path| path.starts_with('/') && path != "/"),
};

pub const FILE_PATH: Scalar = Scalar {
    what: "a file's absolute path",
    fix: "start with `/`, and use letters, digits and `_-.@+:`",
    read: |text| {
        let plain = (FOLDER.read)(&text.replace(['@', '+', ':'], "_")).is_some();
        (plain && text.len() <= 1000 && !text.ends_with('/')).then(|| text.to_owned())
    },
};

pub const LINK_TARGET: Scalar = Scalar {
    what: "a link's target",
    fix: "write a path on the node, on one line",
    read: |text| {
        let fits = (1..=1000).contains(&text.len()) && !text.contains(char::is_control);
        fits.then(|| text.to_owned())
    },
};

pub const TIMEZONE: Scalar = Scalar {
    what: "a time zone",
    fix: "write its name in the tz database, such as Europe/London",
    read: |text| {
        let named = |part: &str| (NAME.read)(&part.replace('+', "-")).is_some();
        text.split('/').all(named).then(|| text.to_owned())
    },
};

const MODULE_SETTING: Scalar = Scalar {
    what: "a module's setting",
    fix: "write true to load it, false to block it, or its options, such as \"a=1 b=2\"",
    read: |text| match &*text.to_ascii_lowercase() {
        "true" | "yes" | "on" => Some("true".into()),
        "false" | "no" | "off" => Some("false".into()),
        _ => (LINE.read)(text).filter(|options| !options.contains('\\')),
    },
};

const SYSCTL: Scalar = Scalar {
    what: "a sysctl's name",
    fix: "write one such as vm.swappiness",
    read: |text| {
        let named = |part| (NAME.read)(part).is_some();
        (text.contains('.') && text.split(['.', '/']).all(named)).then(|| text.to_owned())
    },
};

const ULIMIT: Scalar = Scalar {
    what: "a limit",
    fix: "write a whole number, or `unlimited`",
    read: |text| match text.eq_ignore_ascii_case("unlimited") {
        true => Some("unlimited".into()),
        false => Some(text.parse::<u64>().ok()?.to_string()),
    },
};

const SERVICE: Scalar = Scalar {
    what: "a service's name",
    fix: "write one such as rasdaemon or fstrim.timer; provision's own are not to be changed",
    read: |text| {
        let valid = (NAME.read)(&text.replace('@', "_")).is_some();
        (valid && !text.starts_with("provision")).then(|| text.to_owned())
    },
};

pub const OWNER: Scalar = Scalar {
    what: "a user or group",
    fix: "write its name or its number",
    read: |text| (NAME.read)(text.trim_start_matches('_')).map(|_| text.to_owned()),
};

pub const MODE: Scalar = Scalar {
    what: "a file's mode",
    fix: "write three or four octal digits, such as 0644",
    read: |text| {
        let digits = text.strip_prefix("0o").unwrap_or(text);
        let mode = u32::from_str_radix(digits, 8).ok()?;
        (digits.len() >= 3 && mode <= 0o7777).then(|| format!("{mode:o}"))
    },
};

const INTERFACE: Scalar = Scalar {
    what: "an interface's name",
    fix: "use up to 15 letters, digits, `_`, `-` and `.`",
    read: |text| (NAME.read)(text).filter(|name| name.len() <= 15 && name != "lo"),
};
