//! The batch system on a node: its daemon on a compute node, and its commands on a login node.

use super::{Action, Configuration, File, Kind, Source};
use crate::inventory::{JobDaemon, JoiningNode};
use crate::render::packages::submit_client;

/// Makes a compute node's daemon join its server.
pub fn add_daemon(config: &mut Configuration, source: &Source) {
    let Some(batch) = &source.variables.batch else {
        return;
    };
    let daemon = &batch.kind.facts().daemon;
    let mounts = source.node.settings.config.mounts.iter();
    let shared = mounts.filter(|(_, mount)| mount.is_remote());
    let node = JoiningNode {
        name: &source.node.name,
        server: &batch.server,
        address: batch.address,
        port: batch.port,
        options_folder: source.family.options_folder,
        shared_mounts: shared.map(|(point, _)| point.as_str()).collect(),
    };
    for file in (daemon.files)(&node) {
        let kind = if file.is_whole {
            Kind::Whole
        } else {
            Kind::Head
        };
        let action = restart_or_reboot(daemon, daemon.name);
        config.add(file.path, File::of_kind(kind, file.text).then(action));
    }
    if let Some(flag) = daemon.script_flag {
        config.set(flag, "yes");
    }
    if let Some(package) = daemon.service_package {
        config.run(daemon.name, package);
    }
}

/// What makes `daemon` take a change and ends no job. A reboot is asked for because of `cause`.
pub fn restart_or_reboot(daemon: &JobDaemon, cause: &str) -> Action {
    match daemon.restarts_safely {
        true => Action::Restart(daemon.name.into()),
        false => Action::Reboot(cause.into()),
    }
}

/// Points a login node's commands at the controller, from which they fetch their configuration.
pub fn add_client(config: &mut Configuration, source: &Source) {
    let batch = source.cluster.site.batch.as_ref();
    let Some((batch, client)) = batch.zip(submit_client(source.cluster, source.node)) else {
        return;
    };
    let address = batch.address.unwrap_or(source.variables.network.head);
    let line = format!("{}={address}:{}\n", client.server_variable, batch.port);
    config.add("/etc/environment", File::of_kind(Kind::Tail, line));
    if batch.kind.facts().uses_munge {
        config.run("munge", "munge");
    }
}
