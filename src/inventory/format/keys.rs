//! Every key of the inventory. Validation, suggestions and the JSON Schema all read this table.

use super::bios_keys::BIOS;
use super::config_keys as config;
use super::directory_keys::{ACCOUNT, GROUP, LDAP, LOGIN_GROUPS, USER};
use super::image_keys::IMAGE;
use super::queue_keys::{FAIRSHARE, MAUI_LIMITS, QUEUE, RESERVATION};
use super::repo_keys::REPO;
use super::scalars::*;
use super::shape::Shape::{self, *};
use super::shape::{Key, layer, optional, record, required};
use super::storage_keys::{DISK, PARTITION};
use super::web_keys::{HOOK, WEB};
use crate::inventory::{
    Arch, BatchKind, Boot, BootMode, ConsoleProtocol, FirmwareKind, InstallerKind, Loader, Manage,
    ManagerKind, Privacy, Role, SnmpVersion,
};

pub fn is_setting(key: &str) -> bool {
    SETTINGS.iter().any(|setting| setting.name == key)
}

const PORT: Shape = Number(1, 65_535);

#[rustfmt::skip]
pub const INVENTORY: Shape = record("an inventory", &[&[
    required("version", Choice(&["1"]), "The version of this format: 1"),
    required("cluster", CLUSTER, "The cluster's `name` and `domain`"),
    required("networks", Named(NAME, &NETWORK), "The IPv4 networks, by name"),
    optional("files", Served, "A folder served as it is: TFTP at /, HTTP at /files/"),
    optional("templates", Path, "A folder of *.tera files that replace built-in templates"),
    optional("services", SERVICES, "Moves, tunes or turns off the head's services"),
    optional("hooks", Named(NAME, &HOOK), "Commands to run and URLs to call when nodes change state, by name"),
    optional("credentials", Named(NAME, &CREDENTIALS), "How to sign in to managers, by name"),
    optional("ldap", LDAP, "The site's directory"),
    optional("users", Named(ACCOUNT, &USER), "The users, by name, for a site with no directory"),
    optional("groups", Named(ACCOUNT, &GROUP), "Their groups, by name"),
    optional("repos", Named(NAME, &REPO), "Package repositories, by name"),
    optional("images", Named(NAME, &IMAGE), "Recipes for `provision image build`, by name"),
    optional("systems", Named(NAME, &SYSTEM), "What a node can run, by name"),
    optional("boot_entries", Named(NAME, &BOOT_ENTRY), "What `provision boot --once` can start beside `rescue`, by name"),
    optional("profiles", Named(NAME, &PROFILE), "Settings that nodes share, by name"),
    optional("racks", List(&RACK), "Racks of chassis of blades"),
    optional("nodes", Named(NODES, &NODE), "Nodes outside a chassis, by name or range"),
    optional("overrides", Named(NODES, &OVERRIDE), "Refines nodes declared elsewhere, by name or range"),
    optional("batch", BATCH, "The batch system"),
]]);

#[rustfmt::skip]
const CLUSTER: Shape = record("`cluster`", &[&[
    required("name", Text(NAME), "The cluster's name"),
    required("domain", Text(DOMAIN), "The DNS domain of the nodes"),
    optional("head", Text(HOST), "The head's host name in that domain; by default `head`"),
]]);

#[rustfmt::skip]
const NETWORK: Shape = record("a network", &[&[
    required("subnet", Text(SUBNET), "Such as 10.0.0.0/24"),
    optional("head", Text(ADDRESS), "Where this network reaches the head; without it nothing is served here"),
    optional("gateway", Text(ADDRESS), "The nodes' default route; may be the head"),
    optional("relays", List(&Text(ADDRESS)), "Trusted DHCP relays; behind a router, by default the gateway"),
    optional("pool", Text(POOL), "Addresses for machines that are not declared: FIRST-LAST"),
    optional("mtu", Number(576, 65_535), "The MTU of the nodes' interfaces"),
    optional("ntp", List(&Text(ADDRESS)), "Time servers; by default the head"),
    optional("search", List(&Text(DOMAIN)), "Search domains after the cluster's own"),
]]);

const SERVICE: &[Key] = &[optional("port", PORT, "The port to listen on")];

#[rustfmt::skip]
const SERVICES: Shape = record("`services`", &[&[
    optional("dhcp", Either(&Flag, &record("`dhcp`", &[SERVICE, &[
        optional("lease", Text(DURATION), "How long a lease lasts; by default 12h"),
        optional("proxy", Flag, "Gives only boot files, and leaves addresses to the site's own DHCP server"),
    ]])), "DHCP and BOOTP; `false` turns them off"),
    optional("tftp", Either(&Flag, &record("`tftp`", &[SERVICE, &[
        optional("max_blksize", Number(512, 65_464), "The largest block to agree to, in bytes"),
    ]])), "TFTP; `false` turns it off"),
    optional("dns", Either(&Flag, &record("`dns`", &[SERVICE, &[
        optional("forward", List(&Text(RESOLVER)), "Servers for other domains; by default the head's own, and [] for none"),
    ]])), "DNS; `false` turns it off"),
    optional("http", Either(&Flag, &record("`http`", &[SERVICE])), "HTTP; `false` turns it off"),
    optional("https", Either(&Flag, &record("`https`", &[SERVICE])), "The node protocol over TLS; `false` turns it off, and secrets then travel in the clear"),
    optional("ntp", Either(&Flag, &record("`ntp`", &[SERVICE])), "The time, by SNTP; `false` turns it off"),
    optional("syslog", Either(&Flag, &record("`syslog`", &[SERVICE])), "Installers' logs; `false` turns it off"),
    optional("ldap", Either(&Flag, &record("`ldap`", &[SERVICE, &[
        optional("tls_port", PORT, "The port for LDAPS"),
    ]])), "LDAP, if there is `ldap` or `users`; `false` turns it off"),
    optional("web", Either(&Flag, &WEB), "The web page, the API and metrics; `false` turns them off"),
]]);

#[rustfmt::skip]
const CREDENTIALS: Shape = record("a set of credentials", &[&[
    optional("snmp", Choice(SnmpVersion::WORDS), "The SNMP version; left out for IPMI and Redfish"),
    optional("community", Secret, "For SNMP v1"),
    optional("user", Text(LINE), "For all but SNMP v1"),
    optional("password", Secret, "For all but SNMP v1"),
    optional("privacy", Choice(Privacy::WORDS), "SNMP v3's cipher; by default des"),
    optional("sheet", Secret, "In place of `password`, for a `previous` set: the vendor's CSV file with each unit's password"),
    optional("previous", Reference("credentials"), "The set that managers have until `provision manager setup` gives them this one"),
]]);

#[rustfmt::skip]
const BOOT_ENTRY: Shape = record("a boot entry", &[&[
    required("kernel", Text(SERVED_FILE), "What the loader starts, below `files`"),
    optional("initrd", Text(SERVED_FILE), "Its initrd, below `files`"),
    optional("kernel_args", List(&Text(WORD)), "Its arguments, one an item"),
]]);

#[rustfmt::skip]
const SYSTEM: Shape = record("a system", &[&[
    required("installer", Choice(InstallerKind::WORDS), "How it is installed: image, kickstart, preseed or autoinstall"),
    required("arch", Choice(Arch::WORDS), "The processor: x86_64, aarch64, ppc64 or ppc64le"),
    optional("image", Text(IMAGE_REFERENCE), "NAME for an image's newest build, or NAME@HASH"),
    optional("loader", Choice(Loader::WORDS), "The network boot loader; by default ipxe, on aarch64 grub, on ppc64 yaboot and on ppc64le pxelinux"),
    optional("release", Text(NAME), "The distribution's release, for an installer"),
    optional("repos", List(&Text(REPO_REFERENCE)), "The repos that its installer and nodes use: NAME, or NAME@SNAPSHOT"),
    optional("kernel", Text(SERVED_FILE), "The installer's kernel, below `files`"),
    optional("initrd", Text(SERVED_FILE), "The installer's initrd, below `files`"),
    optional("iso", Text(SERVED_FILE), "For autoinstall, the live server ISO, below `files`"),
    optional("answers", Text(WORD), "The name of a template of the site's own, to serve as the answer file"),
]]);

#[rustfmt::skip]
const SETTINGS: &[Key] = &[
    optional("system", Reference("systems"), "What the node runs; without one it is not booted"),
    optional("boot", Choice(Boot::WORDS), "Installed (the default), diskless, or booted by something else"),
    optional("firmware", Choice(FirmwareKind::WORDS), "How it boots; secure-boot gets shim and a signed GRUB"),
    optional("bios", BIOS, "BIOS settings, by its Redfish manager's own names, such as {LogicalProc: Disabled}"),
    optional("role", Choice(Role::WORDS), "Only compute nodes (the default) go to the batch system"),
    optional("protected", Flag, "Never installed or powered off; the default for all but compute nodes"),
    optional("tpm", Flag, "Whether a diskless node's secrets go only to the TPM that it showed first; on by default"),
    optional("kexec", Flag, "Whether rollouts, and the start after an install, leave the firmware out; off by default"),
    optional("cpus", Number(1, 65_535), "The CPUs that the node must have"),
    optional("sockets", Number(1, 1024), "The sockets that the node must have; by default those that it reports"),
    optional("threads", Number(1, 64), "The threads that each core must have; by default those that it reports"),
    optional("gpus", Abridged(&GPU_COUNT, &GPUS), "The GPUs that jobs can ask for: a number, or a type and a count"),
    optional("memory", Text(SIZE), "The memory that the node must have"),
    optional("disk", Either(&Text(DEVICE), &DISK), "The disk to install to: a stable path, a match, or a RAID set"),
    optional("partitions", List(&PARTITION), "The disk's layout; by default one root partition"),
    optional("local_partitions", List(&PARTITION), "A diskless node's partitions, which `install` makes once and each boot mounts"),
    optional("features", List(&Text(NAME)), "Features for the batch system"),
    optional("batch_attributes", Named(ATTRIBUTE, &Text(ATTRIBUTE_VALUE)), "Slurm's own attributes of the node, such as {Weight: 10}"),
    optional("packages", List(&Text(PACKAGE)), "Packages that the node needs"),
    optional("kernel_args", List(&Text(WORD)), "Kernel arguments, one an item"),
    optional("admin_keys", List(&Path), "Files of SSH public keys that may log in as root"),
    optional("root_password_hash", Secret, "Root's password, as a crypt hash"),
    optional("directory", Flag, "`false` keeps the site's users off the node"),
    optional("login_groups", LOGIN_GROUPS, "Of the site's users, only members of these may log in; by default all, and none on storage and service nodes"),
    optional("mounts", config::MOUNTS, "NFS, Lustre and other file systems, by mount point"),
    optional("scratch", config::SCRATCH, "A local folder that all users can write"),
    optional("timezone", Text(config::TIMEZONE), "Such as Europe/London; by default UTC"),
    optional("module_path", config::MODULE_PATH, "Folders of environment modules"),
    optional("kernel_modules", config::KERNEL_MODULES, "By name: true loads it, false blocks it, and options load it with those"),
    optional("sysctls", config::SYSCTLS, "Kernel parameters, by name"),
    optional("ulimits", config::ULIMITS, "Resource limits for logins and jobs"),
    optional("services", config::NODE_SERVICES, "By name: true enables and starts it, false disables and stops it"),
    optional("files", config::FILES, "Files to keep on the node, by path"),
    optional("interfaces", config::INTERFACES, "Further network interfaces, bonds and VLANs, by name"),
    optional("answers", Text(WORD), "The name of a template of the site's own, to serve as the answer file"),
    optional("pre", List(&Text(SCRIPT)), "Shell run in the installer before the disk is chosen"),
    optional("post", List(&Text(SCRIPT)), "Shell run inside the new system before it first starts"),
    optional("checks", Named(NAME, &Text(SCRIPT)), "Commands, by name; a node that fails one runs no jobs"),
    optional("probes", Named(NAME, &Text(SCRIPT)), "Commands, by feature; a node has the feature while its command succeeds"),
    optional("vars", Named(NAME, &Text(FREE_TEXT)), "The site's own values, for its templates"),
    optional("limits", LIMITS, "How long each step may take"),
];

const GPU_COUNT: Key = optional("count", Number(1, 256), "How many the node has");

#[rustfmt::skip]
const GPUS: Shape = record("`gpus`", &[&[
    optional("type", Text(GPU_TYPE), "The name by which a job asks for this model, such as h100"),
    GPU_COUNT,
]]);

#[rustfmt::skip]
const LIMITS: Shape = record("`limits`", &[&[
    optional("attempts", Number(1, 100), "Installer starts for one `install`; by default 3"),
    optional("armed", Text(DURATION), "Until an unused `install` expires; by default 24h"),
    optional("boot", Text(DURATION), "For each step of netbooting; by default 15m"),
    optional("install", Text(DURATION), "Between two signs of life from the installer; by default 30m"),
    optional("reboot", Text(DURATION), "From the end of the install to the first report; by default 15m"),
    optional("kexec", Text(DURATION), "From a kexec to the new kernel's first word, until its manager restarts it; by default 5m"),
    optional("check", Text(DURATION), "From signing in to being in service; by default 10m"),
    optional("silence", Text(DURATION), "Without a report, until the node is offline; by default 5m"),
    optional("recheck", Text(DURATION), "Between two runs of a good node's checks and probes; by default 5m"),
]]);

#[rustfmt::skip]
const PROFILE: Shape = layer("a profile", &[&[
    optional("extends", List(&Reference("profiles")), "Profiles to start from; the later wins"),
    optional("manager", MANAGER, "Its nodes' own management controllers"),
], SETTINGS]);

#[rustfmt::skip]
const USES_PROFILE: &[Key] = &[
    optional("profile", Reference("profiles"), "The profile that settings start from"),
];

#[rustfmt::skip]
const MACHINE: &[Key] = &[
    optional("address", Text(FORMULA), "The node's IPv4 address (a formula)"),
    optional("mac", List(&Text(FORMULA)), "MAC addresses or InfiniBand GUIDs that it boots from (formulas)"),
    optional("aliases", List(&Text(FORMULA)), "Further DNS names (formulas)"),
    optional("rack", Text(FORMULA), "The number of its rack (a formula)"),
    optional("switch", SWITCH, "Where it is plugged in"),
    optional("manager", MANAGER, "Its own management controller"),
    optional("absent", Flag, "An empty slot"),
];

#[rustfmt::skip]
const SWITCH: Shape = record("`switch`", &[&[
    optional("name", Text(FORMULA), "The switch's remote ID in DHCP option 82 (a formula)"),
    optional("port", Text(FORMULA), "The port's circuit ID in DHCP option 82 (a formula)"),
]]);

#[rustfmt::skip]
const MANAGER: Shape = record("`manager`", &[&[
    optional("type", Choice(ManagerKind::WORDS), "Its protocol"),
    optional("address", Text(FORMULA), "Its IPv4 address (a formula)"),
    optional("port", Text(FORMULA), "Its port, if not the protocol's usual one (a formula)"),
    optional("mac", Text(FORMULA), "Its own MAC, if our DHCP is to give it its address (a formula)"),
    optional("switch", SWITCH, "Where it is plugged in, if our DHCP is to find it by that"),
    optional("serial", Text(LINE), "Its machine's serial number, to find its row in a `sheet`"),
    optional("credentials", Reference("credentials"), "How to sign in"),
    optional("timeout", Text(DURATION), "For one request; by default 60s for Redfish, and otherwise 15s"),
    optional("starts_per_minute", Number(1, 60_000), "How fast the nodes of a rack are powered on; by default 120"),
    optional("firmware", Choice(BootMode::WORDS), "How the node boots. By default IPMI asks for UEFI, and Redfish changes nothing"),
    optional("cipher_suite", Number(1, 17), "For IPMI, usually 17 or 3; by default it is negotiated"),
    optional("keep_boot_timeout", Flag, "For IPMI: leave the 60 s limit on a request to netboot, without which some BMCs do not boot"),
    optional("fingerprint", Text(FINGERPRINT), "For Redfish: the SHA-256 of its certificate; by default the one that `discover` pins"),
    optional("ca", Path, "For Redfish: the authorities that may sign its certificate, as PEM"),
    optional("verify", Flag, "For Redfish: `false` accepts any certificate"),
    optional("system", Text(LINE), "For Redfish: the system's id, if it has several"),
    optional("console", record("`console`", &[&[
        optional("protocol", Choice(ConsoleProtocol::WORDS), "For Redfish ipmi or ssh, by default what it offers; for a BladeCenter ssh, the default, or telnet"),
        optional("port", Text(FORMULA), "If not the protocol's usual one (a formula)"),
        optional("credentials", Reference("credentials"), "A `user` and `password`, if not the manager's"),
        optional("log", Flag, "Keep what it prints, for `provision log --console` and `why`"),
    ]]), "Its serial console"),
]]);

const NODE: Shape = layer("a node", &[MACHINE, USES_PROFILE, SETTINGS]);
const OVERRIDE: Shape = layer("an override", &[MACHINE, USES_PROFILE, SETTINGS]);

#[rustfmt::skip]
const RACK: Shape = layer("a rack", &[&[
    required("rack", List(&Text(POSITIONS)), "The racks' numbers, such as 1-3,7"),
    optional("chassis", List(&CHASSIS), "The chassis in each of these racks"),
], USES_PROFILE, SETTINGS]);

#[rustfmt::skip]
const CHASSIS: Shape = layer("a chassis", &[&[
    required("chassis", List(&Text(POSITIONS)), "The numbers of the chassis in their rack, such as 1-6"),
    required("name", Text(FORMULA), "Its name, such as \"r{rack}c{chassis}\""),
    optional("manager", MANAGER, "The management module of its blades"),
    optional("blades", List(&BLADE), "The blades in each of these chassis"),
], USES_PROFILE, SETTINGS]);

#[rustfmt::skip]
const BLADE: Shape = layer("a blade", &[&[
    required("slot", List(&Text(POSITIONS)), "The slots' numbers, such as 1-14"),
    required("name", Text(FORMULA), "Its name, such as \"r{rack}c{chassis}b{slot:02}\""),
], MACHINE, USES_PROFILE, SETTINGS]);

#[rustfmt::skip]
const BATCH_PACKAGES: Shape = record("`batch.packages`", &[&[
    optional("compute", List(&Text(PACKAGE)), "For nodes that run jobs"),
    optional("login", List(&Text(PACKAGE)), "For login nodes"),
]]);

#[rustfmt::skip]
const BATCH: Shape = record("`batch`", &[&[
    required("type", Choice(BatchKind::WORDS), "Which one: slurm or torque"),
    optional("scheduler", Choice(&["maui", "pbs_sched"]), "Torque's scheduler; by default maui"),
    optional("maui_limits", MAUI_LIMITS, "What a Maui that was built with more room can hold"),
    optional("manage", Choice(Manage::WORDS), "Change nothing, only our nodes (the default), or queues too"),
    optional("server", List(&Text(SERVER)), "The controller's host name, and then those of Slurm's backup controllers; by default the head's own"),
    optional("address", List(&Text(ADDRESS)), "Where nodes reach each `server`; by default the node of that name, or for the first their network's `head`"),
    optional("port", PORT, "The controller's port; by default 6817, or 15001 for Torque"),
    optional("config", Output, "The file that is written: Slurm's, or maui.cfg"),
    optional("reload", Text(SCRIPT), "A shell command that makes the controller read that file again"),
    optional("prefix", List(&Text(WORD)), "Words put before each of its commands, such as [sudo]"),
    optional("munge_key", Secret, "By default the file /etc/munge/munge.key"),
    optional("settings", List(&Text(LINE)), "Lines added to its configuration with `manage: all`"),
    optional("packages", BATCH_PACKAGES, "Slurm's packages for nodes, in place of the distribution's"),
    optional("confine", Flag, "Whether cgroups hold a job to its cores, memory and devices; by default they do on a new cluster"),
    optional("topology", Flag, "Tells Slurm which nodes share a chassis or a rack, so that it keeps a job close together"),
    optional("test_launch", Flag, "Whether a node must launch a task before Slurm gets it; by default it must"),
    optional("queues", Named(NAME, &QUEUE), "Queues, by name"),
    optional("reservations", Named(NAME, &RESERVATION), "Nodes that are kept for some queues, by name"),
    optional("fairshare", FAIRSHARE, "Puts first the jobs of those who have used least of their share"),
    optional("kill_delay", Text(DURATION), "The time from SIGTERM to SIGKILL when a job is ended"),
    optional("login", Choice(&["any", "own-job"]), "own-job: a user may log in to a compute node only while a job of theirs runs there"),
]]);
