//! The node that a rescue system is rendered for.

use std::sync::Arc;

use crate::daemon::state::Software;
use crate::image::Image;
use crate::inventory::{
    Boot, Cluster, ImageRef, Installer, Node, NodeConfig, RESCUE, Role, Settings, System,
};
use crate::lifecycle::Record;

/// The starts of arguments that would lead a rescue elsewhere, or open it to anyone.
const UNSAFE_ARGUMENTS: [&str; 6] = [
    "inst.ks",
    "ks=",
    "inst.sshd",
    "sshd",
    "telnet",
    "inst.updates",
];

/// A node as a rescue starts it: diskless, and with nothing that would mount, purge or run jobs.
pub struct Rescue(Cluster);

impl Rescue {
    /// It starts `build`, or else its system's installer.
    pub fn new(cluster: &Cluster, node: &Node, build: Option<&Image>) -> Self {
        let mut kernel_args = node.settings.kernel_args.clone();
        kernel_args.retain(|one| !UNSAFE_ARGUMENTS.iter().any(|start| one.starts_with(start)));
        let settings = Settings {
            boot: Boot::Memory,
            role: Role::Service,
            disk: None,
            partitions: Vec::new(),
            local_partitions: Vec::new(),
            packages: Vec::new(),
            kernel_args,
            // An installer has no login on the console.
            root_password_hash: build.and(node.settings.root_password_hash.clone()),
            pre: None,
            post: Some(include_str!("../../../templates/node/rescue.sh").into()),
            config: NodeConfig {
                directory: Some(false),
                kernel_modules: node.settings.config.kernel_modules.clone(),
                ..NodeConfig::default()
            },
            ..(*node.settings).clone()
        };
        let mut site = cluster.site.clone();
        if let Some((system, build)) = cluster.system_of(node).zip(build)
            && is_foreign(cluster, system, build)
        {
            site.systems
                .insert(system.name.clone(), running(system, build));
        }
        let node = Node {
            settings: Arc::new(settings),
            ..node.clone()
        };
        Self(Cluster::new(site, vec![node]))
    }

    /// That of a node whose one-off boot is a rescue.
    pub fn of(
        cluster: &Cluster,
        node: &Node,
        record: &Record,
        software: &Software,
    ) -> Option<Self> {
        let entry = record.one_off().filter(|_| record.is_rescued())?;
        Some(Self::new(
            cluster,
            node,
            software.build(&entry.image).as_ref(),
        ))
    }

    /// The site, with this node alone.
    pub fn cluster(&self) -> &Cluster {
        &self.0
    }

    pub fn node(&self) -> &Node {
        &self.0.nodes()[0]
    }
}

/// Whether the system says nothing of the build's family. An image that has left the inventory is
/// taken to be like the one that replaced it.
fn is_foreign(cluster: &Cluster, system: &System, build: &Image) -> bool {
    let is_known = build.name == RESCUE || cluster.site.images.contains_key(&build.name);
    match &system.installer {
        Installer::Image(own) => own.name != build.name && is_known,
        _ => true,
    }
}

fn running(system: &System, build: &Image) -> System {
    System {
        installer: Installer::Image(ImageRef {
            name: build.name.clone(),
            pin: None,
        }),
        release: None,
        repos: Vec::new(),
        ..system.clone()
    }
}
