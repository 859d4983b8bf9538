//! The variables of a node's templates. They are a public interface: see
//! `docs/reference/templates.md`. A value that a node lacks is left out, so that a template which
//! prints it fails.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use serde::Serialize;

use super::directory::DirectoryVariables;
use super::packages::{batch_packages, kexec_package, needed_packages};
use super::repos::RepoVariables;
use super::ssh::{PrivateHostKey, SshVariables};
use crate::inventory::{
    Arch, Backup, Batch, BatchKind, Boot, Channel, Cluster, Disk, HardwareAddress, Interface,
    Layout, Node, Partition, Release, RepoLayouts, Role,
};

/// All that a node's templates can name.
#[derive(Serialize)]
pub struct Variables<'a> {
    pub cluster: ClusterVariables<'a>,
    pub node: NodeVariables<'a>,
    pub network: NetworkVariables<'a>,
    vars: &'a BTreeMap<String, String>,
    repos: Vec<RepoVariables<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<SystemVariables<'a>>,
    #[serde(skip)]
    pub release: Option<Release>,
    #[serde(skip)]
    pub iso_url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<BatchVariables>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<DirectoryVariables<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageVariables>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot: Option<BootVariables>,
    /// The lines of the `admin_keys` files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin_keys: Option<Vec<String>>,
    /// For answer files: a stand-in that locks the account, if a hash follows among the secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_password_hash: Option<String>,
    /// The secrets, which only the `secrets` template gets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets: Option<SecretVariables>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh: Option<SshVariables>,
}

/// The variable `cluster`.
#[derive(Serialize)]
pub struct ClusterVariables<'a> {
    name: &'a str,
    pub domain: &'a str,
    head: &'a str,
    /// The head's HTTP service as this node reaches it.
    pub url: String,
    /// Where this node speaks the node protocol.
    pub protocol_url: String,
    /// The certificate of the cluster's CA, as PEM.
    pub ca: &'a str,
    pub ca_hash: String,
    /// The head's public key for the signed channel, as PEM.
    pub signing_key: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub syslog_port: Option<u16>,
}

/// The variable `system`, which is present for a distribution's own installer.
#[derive(Serialize)]
struct SystemVariables<'a> {
    name: &'a str,
    installer: &'static str,
    release: &'a str,
    family: &'static str,
    version: u32,
}

/// The variable `node`.
#[derive(Serialize)]
pub struct NodeVariables<'a> {
    pub name: &'a str,
    fqdn: String,
    pub address: Ipv4Addr,
    pub macs: &'a [HardwareAddress],
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arch: Option<Arch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rack: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    chassis: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    slot: Option<u32>,
    role: Role,
    pub boot: Boot,
    pub channel: Channel,
    kexec: bool,
    /// In bytes, as declared.
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<u64>,
    features: &'a [String],
    /// Its own packages, then those that its configuration and the batch system need.
    packages: Vec<&'a str>,
    interfaces: &'a [Interface],
    pub kernel_args: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    disk: Option<&'a Disk>,
    partitions: &'a [Partition],
    local_partitions: &'a [Partition],
    /// What is made for either of those.
    layout: Layout,
    #[serde(skip_serializing_if = "Option::is_none")]
    local_mark: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pre: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    post: Option<&'a str>,
    checks: &'a BTreeMap<String, String>,
    probes: &'a BTreeMap<String, String>,
}

/// The variable `network`: the one that the node boots on.
#[derive(Serialize)]
pub struct NetworkVariables<'a> {
    name: &'a str,
    pub head: Ipv4Addr,
    prefix: u8,
    pub netmask: Ipv4Addr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<Ipv4Addr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mtu: Option<u16>,
    /// Its name servers: the head, if our DNS is on its usual port.
    pub dns: Vec<Ipv4Addr>,
    pub ntp: &'a [Ipv4Addr],
    /// The cluster's domain, then the network's own.
    pub search: Vec<&'a str>,
}

/// The variable `batch`, which is present for nodes that run jobs.
#[derive(Serialize)]
pub struct BatchVariables {
    #[serde(rename = "type")]
    pub kind: BatchKind,
    pub server: String,
    pub address: Ipv4Addr,
    pub port: u16,
    pub backups: Vec<Backup>,
    /// The `ADDRESS:PORT` of the server and each backup, with commas between them.
    pub controllers: String,
}

impl BatchVariables {
    /// The batch system as a node sees it whose network has this `head`.
    pub fn new(batch: &Batch, head: Ipv4Addr) -> Self {
        let (address, port) = (batch.address.unwrap_or(head), batch.port);
        let backups = batch.backups.iter().map(|backup| backup.address);
        let controllers = [address].into_iter().chain(backups);
        Self {
            kind: batch.kind,
            server: batch.server.clone().unwrap_or_else(this_host),
            address,
            port,
            backups: batch.backups.clone(),
            controllers: Vec::from_iter(controllers.map(|it| format!("{it}:{port}"))).join(","),
        }
    }
}

/// The variable `boot`, which is present inside a boot window.
#[derive(Serialize)]
pub struct BootVariables {
    /// The boot window's address in the clear, for an installer's `answers` and `hooks`.
    pub window: String,
    /// Its address for all other requests.
    pub protocol_url: String,
    /// What `boot --once` asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    pub kernel: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initrd: Option<String>,
    /// The same two without the server, as TFTP has them too.
    pub kernel_path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initrd_path: Option<String>,
    /// The argument that names `mac` to the kernel, for loaders that cannot add it.
    pub bootif: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    pub mac: String,
    /// The whole kernel command line, apart from `BOOTIF` and `initrd`, which the loader adds.
    pub args: Vec<String>,
}

/// The variable `image`: the build that the node starts.
#[derive(Clone, Serialize)]
pub struct ImageVariables {
    pub name: String,
    pub hash: String,
    pub root_sha256: String,
    pub root_size: u64,
}

/// The variable `secrets`.
#[derive(Serialize)]
pub struct SecretVariables {
    pub node_key: String,
    pub host_keys: Vec<PrivateHostKey>,
    /// The munge key, in Base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub munge_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_password_hash: Option<String>,
}

impl<'a> Variables<'a> {
    /// What the inventory and its repos' layouts say about a node.
    pub fn new(cluster: &'a Cluster, node: &'a Node, layouts: &RepoLayouts) -> Result<Self> {
        let site = &cluster.site;
        let settings = &*node.settings;
        let unserved = "its network has no `head`, or HTTP is turned off";
        let network = cluster.network_of(node.address).context(unserved)?;
        let head = network.head.context(unserved)?;
        let batch = site.batch.as_ref();
        let batch = batch.filter(|_| settings.role == Role::Compute);
        let system = cluster.system_of(node);
        let release = system.and_then(|system| system.native());
        let iso = system.and_then(|system| system.iso.as_deref());
        let url = cluster.head_url(node).context(unserved)?;
        let repos = system.map(|system| RepoVariables::all(site, system, &url, layouts));
        let mut packages = Vec::from_iter(settings.packages.iter().map(String::as_str));
        for package in [
            needed_packages(cluster, node),
            batch_packages(cluster, node),
            Vec::from_iter(kexec_package(cluster, node)),
        ]
        .concat()
        {
            if !packages.contains(&package) {
                packages.push(package);
            }
        }
        Ok(Self {
            repos: repos.unwrap_or_default(),
            release,
            iso_url: format!(
                "{}/files/{}",
                cluster.head_url(node).context(unserved)?,
                iso.unwrap_or("ISO-NOT-SET")
            ),
            system: system.zip(release).map(|(system, release)| {
                let (family, version) = release.family_and_version();
                SystemVariables {
                    name: &system.name,
                    installer: system.installer.name(),
                    release: system.release.as_deref().unwrap_or_default(),
                    family,
                    version,
                }
            }),
            cluster: ClusterVariables {
                name: &site.name,
                domain: &site.domain,
                head: &site.head_name,
                syslog_port: site.services.syslog_port,
                url,
                protocol_url: cluster.protocol_url(node).context(unserved)?,
                ca: "CA-CERTIFICATE-NOT-YET-MADE\n",
                // As long as the real one, since a loader's room is checked with it.
                ca_hash: format!("{:-<32}", "CA-HASH"),
                signing_key: "SIGNING-KEY\n",
            },
            node: NodeVariables {
                name: &node.name,
                fqdn: format!("{}.{}", node.name, site.domain),
                address: node.address,
                macs: &node.macs,
                profile: node.profile.as_deref(),
                arch: cluster.system_of(node).map(|system| system.arch),
                rack: node.rack,
                chassis: node.chassis.as_deref(),
                slot: node.slot,
                role: settings.role,
                boot: settings.boot,
                channel: cluster.channel_of(node),
                kexec: cluster.uses_kexec(node),
                memory: settings.memory,
                features: &settings.features,
                packages,
                interfaces: &node.interfaces,
                kernel_args: &settings.kernel_args,
                disk: settings.disk.as_ref(),
                partitions: &settings.partitions,
                local_partitions: &settings.local_partitions,
                layout: settings.layout(),
                local_mark: settings.local_mark(),
                pre: settings.pre.as_deref(),
                post: settings.post.as_deref(),
                checks: &settings.checks,
                probes: &settings.probes,
            },
            network: NetworkVariables {
                name: &network.name,
                head,
                prefix: network.subnet.prefix_len(),
                netmask: network.subnet.netmask(),
                gateway: network.gateway,
                mtu: network.mtu,
                dns: Vec::from_iter((site.services.dns_port == Some(53)).then_some(head)),
                ntp: &network.ntp,
                search: std::iter::once(&site.domain)
                    .chain(&network.search)
                    .map(String::as_str)
                    .collect(),
            },
            vars: &settings.vars,
            batch: batch.map(|batch| BatchVariables::new(batch, head)),
            directory: DirectoryVariables::new(site, head, cluster.family_of(node)),
            image: None,
            boot: None,
            installed: None,
            admin_keys: None,
            root_password_hash: None,
            secrets: None,
            ssh: None,
        })
    }

    pub fn runs_jobs(&self) -> bool {
        self.batch.is_some()
    }
}

/// This machine's name, as `hostname -s` prints it.
pub fn this_host() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default();
    let name = name.to_string_lossy();
    name.split('.').next().unwrap_or_default().to_owned()
}
