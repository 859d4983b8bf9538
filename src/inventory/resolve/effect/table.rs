//! Where each key has no effect. A test holds every key of the schema to be here, or to apply always.

use super::rule::{Context, Idle, Weight};
use crate::inventory::family::Init;
use crate::inventory::format::Value;
use crate::inventory::{
    BatchKind, Boot, ConsoleProtocol, FirmwareKind, InstallerKind, LdapTls, Loader, Manage,
    ManagerKind, ManagerOption, RepoKind, Role, Settings, Site, SnmpVersion,
};

/// The section of a chassis's manager, whose rules hold for a node's too.
pub const MANAGER: &str = "racks.*.chassis.*.manager";

type SiteRule = fn(&Context) -> Option<Idle>;
type NodeRule = fn(&Settings, &Site) -> Option<Idle>;

/// A section, some of its keys, and their rule. The rows of a section stand together.
#[rustfmt::skip]
pub(super) const SITE: &[(&str, &str, SiteRule)] = &[
    ("networks.*", "gateway", |it| unserved(it).filter(|_| !it.members.managers)),
    ("networks.*", "ntp search relays", unserved),
    ("networks.*", "mtu", |it| unserved(it).filter(|_| !it.members.interfaces)),
    ("services.dhcp", "lease", |it| when(it, "proxy", "true", Weight::Void)),
    ("services.ldap", "port tls_port", no_directory),
    ("credentials.*", "privacy", without_snmp_v3),
    ("ldap", "tls", all_ldaps),
    ("ldap", "ca", no_tls),
    ("ldap", "domain_sid", |it| idle(Weight::Wrong, "without `schema: ad`", REMOVE).filter(|_| it.owner.text("schema") != Some("ad"))),
    ("repos.*", "suites components from", |it| unless(it, "type", RepoKind::Deb.name(), Weight::Wrong)),
    ("repos.*", "key architectures priority", |it| when(it, "type", RepoKind::Files.name(), Weight::Wrong)),
    ("repos.*", "signed", |it| unless(it, "type", RepoKind::Rpm.name(), Weight::Wrong).or_else(|| unsigned(it))),
    ("repos.*", "redirects user password client_certificate client_key ca", not_fetched),
    ("images.*", "packages streams kernel files run", imported),
    ("systems.*", "image", |it| unless(it, "installer", InstallerKind::Image.name(), Weight::Wrong)),
    ("systems.*", "release kernel initrd answers", from_image),
    ("systems.*", "iso", not_autoinstall),
    ("systems.*", "loader", all_secure_boot),
    (MANAGER, "fingerprint ca verify", |it| unless_taken(it, ManagerOption::Trust)),
    (MANAGER, "switch", found_by_mac),
    (MANAGER, "system", |it| unless_taken(it, ManagerOption::System)),
    (MANAGER, "firmware", |it| unless_taken(it, ManagerOption::Firmware)),
    (MANAGER, "cipher_suite", |it| unless_taken(it, ManagerOption::CipherSuite)),
    (MANAGER, "keep_boot_timeout", |it| unless_taken(it, ManagerOption::BootTimeout)),
    (MANAGER, "console.protocol", unspoken),
    ("batch", "munge_key", without_munge),
    ("batch", "scheduler", |it| unless(it, "type", BatchKind::Torque.name(), Weight::Void)),
    ("batch", "maui_limits", |it| unless(it, "type", BatchKind::Torque.name(), Weight::Void).or_else(|| no_maui(it))),
    ("batch", "config", no_file),
    ("batch", "reload", |it| no_file(it).or_else(|| when(it, "manage", "observe", Weight::Waiting("manage")))),
    ("batch", "queues reservations fairshare kill_delay settings", not_all_managed),
    ("batch", "packages test_launch", not_slurm),
    ("batch", "confine", |it| not_slurm(it).or_else(|| not_all_managed(it))),
    ("batch", "topology", |it| not_slurm(it).or_else(|| not_all_managed(it)).or_else(|| no_racks(it))),
];

/// Some of a node's settings, and their rule.
#[rustfmt::skip]
pub(super) const SETTINGS: &[(&str, NodeRule)] = &[
    // An adopted node follows these too.
    ("system cpus sockets threads memory checks probes vars limits admin_keys mounts scratch timezone \
      module_path kernel_modules sysctls ulimits services files login_groups", |node, _| left_alone(node)),
    // `bios.rs` refuses it on a node without a Redfish manager.
    ("bios", |node, _| left_alone(node)),
    ("boot", |node, _| not_booted(node).filter(|_| node.boot != Boot::External)),
    ("firmware packages kernel_args root_password_hash answers post", |node, _| not_booted(node)),
    // A node that was diskless keeps its TPM when it gets a disk.
    ("tpm", |node, _| not_booted(node)),
    ("kexec", |node, site| not_booted(node).or_else(|| without_systemd(node, site))),
    ("pre", |node, _| not_booted(node).or_else(|| diskless(node, Weight::Void))),
    ("disk", |node, _| not_booted(node).or_else(|| diskless(node, Weight::Void).filter(|_| node.local_partitions.is_empty()))),
    ("local_partitions", |node, _| not_booted(node).or_else(|| on_disk(node))),
    ("partitions", |node, _| not_booted(node).or_else(|| diskless(node, Weight::Missed))),
    ("directory", |node, site| not_booted(node).or_else(|| no_users(node, site))),
    ("gpus", |node, site| not_booted(node).or_else(|| not_scheduled(node, site))),
    ("batch_attributes", |node, site| other_than_slurm(site).or_else(|| not_booted(node)).or_else(|| not_scheduled(node, site))),
];

/// Each key that has a rule, as `SECTION.KEY`. A node's are below `node`.
#[cfg(test)]
pub fn conditional_keys() -> Vec<String> {
    let site = SITE.iter().map(|&(section, keys, _)| match section {
        MANAGER => ("node.manager", keys),
        _ => (section, keys),
    });
    let all = site.chain(SETTINGS.iter().map(|&(keys, _)| ("node", keys)));
    all.flat_map(|(section, keys)| keys.split(' ').map(move |key| format!("{section}.{key}")))
        .collect()
}

const REMOVE: &str = "remove it";
const REMOVE_OR_UNSET: &str = "remove it or, where it is inherited, set it to `null`";

fn idle(weight: Weight, why: impl Into<String>, fix: &'static str) -> Option<Idle> {
    let why = why.into();
    Some(Idle { weight, why, fix })
}

fn when(it: &Context, key: &str, value: &str, weight: Weight) -> Option<Idle> {
    it.owner.text(key).filter(|&given| given == value)?;
    idle(weight, format!("with `{key}: {value}`"), REMOVE)
}

fn unless(it: &Context, key: &str, value: &str, weight: Weight) -> Option<Idle> {
    let given = it.owner.text(key).filter(|&given| given != value)?;
    idle(weight, format!("with `{key}: {given}`"), REMOVE)
}

/// The rule for keys that only booting machines are told. A machine is told about the network that
/// it boots on, and about no other.
fn unserved(it: &Context) -> Option<Idle> {
    let (members, has_head) = (it.members, it.owner.get("head").is_some());
    let has_clients = members.nodes || members.managers || it.owner.get("pool").is_some();
    let why = "on a network that no node boots from";
    if has_head && (has_clients || !members.interfaces) {
        None
    } else if members.interfaces {
        let fix = "remove it; a node takes its route, time and search list only from the network of its `address`";
        idle(Weight::Void, why, fix)
    } else {
        let fix = "give the network a `head`, or remove this";
        idle(Weight::Waiting("head"), why, fix)
    }
}

fn without_munge(it: &Context) -> Option<Idle> {
    let kind: BatchKind = it.owner.parsed("type")?;
    when(it, "type", kind.name(), Weight::Void).filter(|_| !kind.facts().uses_munge)
}

fn no_directory(it: &Context) -> Option<Idle> {
    it.cluster.filter(|it| it.site.directory.is_none())?;
    let fix = "add one of them, or remove this";
    idle(Weight::Waiting("ldap"), "without `ldap` or `users`", fix)
}

fn without_snmp_v3(it: &Context) -> Option<Idle> {
    let fix = "remove it; only SNMP v3 has a cipher to choose";
    idle(Weight::Void, "without `snmp: v3`", fix)
        .filter(|_| it.owner.parsed("snmp") != Some(SnmpVersion::V3))
}

fn ldaps_servers(ldap: &Value) -> impl Iterator<Item = bool> {
    let urls = ldap.items("upstream").iter().filter_map(Value::as_text);
    urls.map(|url| url.starts_with("ldaps:"))
}

fn all_ldaps(it: &Context) -> Option<Idle> {
    let why = "on ldaps:// servers, which always use TLS";
    idle(Weight::Waiting("upstream"), why, REMOVE).filter(|_| ldaps_servers(it.owner).all(|is| is))
}

fn no_tls(it: &Context) -> Option<Idle> {
    when(it, "tls", LdapTls::None.name(), Weight::Waiting("tls"))
        .filter(|_| !ldaps_servers(it.owner).any(|is| is))
}

fn unsigned(it: &Context) -> Option<Idle> {
    let fix = "add `key: FILE`, with the maker's OpenPGP public key";
    idle(Weight::Void, "without `key`, so nothing is verified", fix)
        .filter(|_| it.owner.get("key").is_none())
}

fn not_fetched(it: &Context) -> Option<Idle> {
    let source = ["dir", "iso"]
        .into_iter()
        .find(|key| it.owner.get(key).is_some())?;
    idle(Weight::Void, format!("with `{source}`"), REMOVE)
}

fn imported(it: &Context) -> Option<Idle> {
    let fix = "put it in another image, which `extends` this one";
    when(it, "imported", "true", Weight::Void).map(|idle| Idle { fix, ..idle })
}

fn from_image(it: &Context) -> Option<Idle> {
    let fix = "remove it; an image's release goes under `images`";
    when(it, "installer", InstallerKind::Image.name(), Weight::Wrong)
        .map(|idle| Idle { fix, ..idle })
}

fn not_autoinstall(it: &Context) -> Option<Idle> {
    let fix = "give the ISO to a repo, and name that in `repos`";
    unless(
        it,
        "installer",
        InstallerKind::Autoinstall.name(),
        Weight::Wrong,
    )
    .map(|idle| Idle { fix, ..idle })
}

fn all_secure_boot(it: &Context) -> Option<Idle> {
    it.owner
        .parsed::<Loader>("loader")
        .filter(|&loader| loader != Loader::Grub)?;
    let settings = it.cluster?.nodes().iter().map(|node| &node.settings);
    let mut users = settings.filter(|one| one.system.as_deref() == Some(it.name));
    let is_secure = |settings: &Settings| settings.firmware == Some(FirmwareKind::SecureBoot);
    let all = is_secure(users.next()?) && users.all(|one| is_secure(one));
    let why = "with `firmware: secure-boot`, which gets shim and GRUB";
    idle(Weight::Waiting("firmware"), why, REMOVE).filter(|_| all)
}

fn unless_taken(it: &Context, option: ManagerOption) -> Option<Idle> {
    let kind: ManagerKind = it.owner.parsed("type")?;
    let why = format!("on a manager with `type: {kind}`");
    idle(Weight::Void, why, REMOVE_OR_UNSET).filter(|_| !kind.takes(option))
}

fn found_by_mac(it: &Context) -> Option<Idle> {
    it.owner.get("mac")?;
    idle(Weight::Waiting("mac"), "on a manager with a `mac`", REMOVE)
}

pub(super) fn managed_by_chassis() -> Idle {
    Idle {
        weight: Weight::Void,
        why: "on a blade whose chassis has a `manager`".into(),
        fix: "remove it; a blade that has a BMC too needs a whole `manager` of its own",
    }
}

/// The rule for a console's protocol that its type of manager does not have.
fn unspoken(it: &Context) -> Option<Idle> {
    let kind: ManagerKind = it.owner.parsed("type")?;
    let protocol: ConsoleProtocol = it.owner.get("console")?.parsed("protocol")?;
    let why = format!("as `{protocol}` on a manager with `type: {kind}`");
    idle(Weight::Void, why, REMOVE_OR_UNSET).filter(|_| !kind.facts().consoles.contains(&protocol))
}

fn not_slurm(it: &Context) -> Option<Idle> {
    unless(it, "type", BatchKind::Slurm.name(), Weight::Void)
}

fn no_racks(it: &Context) -> Option<Idle> {
    let mut nodes = it.cluster?.nodes().iter().filter(|node| node.runs_jobs());
    let why = "while no node that runs jobs has a rack or a chassis";
    let fix = "give the nodes their `rack`, or remove this";
    idle(Weight::Void, why, fix)
        .filter(|_| it.owner.parsed("topology") == Some(true))
        .filter(|_| nodes.all(|node| node.rack.is_none()))
}

fn no_maui(it: &Context) -> Option<Idle> {
    when(it, "scheduler", "pbs_sched", Weight::Void)
}

/// With Torque, the only file is Maui's.
fn no_file(it: &Context) -> Option<Idle> {
    it.owner
        .text("type")
        .filter(|&kind| kind == BatchKind::Torque.name())?;
    no_maui(it).or_else(|| not_all_managed(it))
}

/// `render --batch` still shows these, so that a site can read them before it hands over its queues.
fn not_all_managed(it: &Context) -> Option<Idle> {
    let fix = "add `manage: all`, or keep this in the batch system's own configuration";
    idle(Weight::Waiting("manage"), "without `manage: all`", fix)
        .filter(|_| it.owner.text("manage") != Some("all"))
}

pub(super) fn empty_slot() -> Idle {
    Idle {
        weight: Weight::Waiting("absent"),
        why: "on an empty slot".into(),
        fix: "remove it or, to keep the node's keys for later, put `absent: true` under `overrides`",
    }
}

pub(super) fn empty_rack() -> Idle {
    Idle {
        weight: Weight::Waiting("rack"),
        why: "in a rack that has no node".into(),
        fix: "give its nodes this `rack`, or remove the entry",
    }
}

fn left_alone(node: &Settings) -> Option<Idle> {
    let role = Some(node.role).filter(|role| role.is_left_alone())?;
    idle(
        Weight::Waiting("role"),
        format!("on a node with `role: {}`", role.name()),
        "remove it or, to keep the node's keys for later, put the `role` under `overrides`",
    )
}

fn not_booted(node: &Settings) -> Option<Idle> {
    left_alone(node).or_else(|| match (node.boot, &node.system) {
        (Boot::External, _) => idle(
            Weight::Waiting("boot"),
            "on a node with `boot: external`",
            "remove it, or keep it until the node has a `system` and `boot: disk` or `memory`",
        ),
        (_, None) => idle(
            Weight::Waiting("system"),
            "on a node without a `system`",
            "give the node a `system`, or remove this",
        ),
        _ => None,
    })
}

fn diskless(node: &Settings, weight: Weight) -> Option<Idle> {
    let fix = "a diskless node has only `local_partitions` on its disks: use those or `boot: disk`, or remove this; where it is inherited, set it to `null`";
    (node.boot == Boot::Memory)
        .then(|| idle(weight, "on a node with `boot: memory`", fix))
        .flatten()
}

fn without_systemd(node: &Settings, site: &Site) -> Option<Idle> {
    let release = site.systems.get(node.system.as_ref()?)?.native()?;
    let why = "on a node without systemd, such as Fedora 12";
    idle(Weight::Missed, why, REMOVE_OR_UNSET)
        .filter(|_| node.kexec && release.facts().family.init != Init::Systemd)
}

fn on_disk(node: &Settings) -> Option<Idle> {
    let fix =
        "list them in `partitions`, or use `boot: memory`; where it is inherited, set it to `null`";
    idle(Weight::Missed, "on a node with `boot: disk`", fix).filter(|_| node.boot == Boot::Disk)
}

fn no_users(node: &Settings, site: &Site) -> Option<Idle> {
    let why = "on a node of a site without `ldap` or `users`";
    idle(
        Weight::Waiting("ldap"),
        why,
        "add one of them, or remove this",
    )
    .filter(|_| site.directory.is_none() && node.config.directory == Some(true))
}

fn other_than_slurm(site: &Site) -> Option<Idle> {
    let kind = Some(site.batch.as_ref()?.kind).filter(|&kind| kind != BatchKind::Slurm)?;
    idle(Weight::Void, format!("with `type: {kind}`"), REMOVE)
}

fn not_scheduled(node: &Settings, site: &Site) -> Option<Idle> {
    let is_told = (site.batch.as_ref()).is_some_and(|batch| batch.manage != Manage::Observe);
    let why = "on a node that is not declared to a batch system";
    let fix = "remove it; only compute nodes are declared, and not with `manage: observe`";
    idle(Weight::Waiting("role"), why, fix).filter(|_| !is_told || node.role != Role::Compute)
}
