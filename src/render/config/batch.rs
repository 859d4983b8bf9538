//! The batch system on a node: its daemon on a compute node, and its commands on a login node.

use super::{Action, Configuration, File, Kind, Source};
use crate::inventory::{BatchFacts, Init, JobDaemon, JoiningNode};
use crate::render::packages::{brings_own_pam_module, job_login_module, submit_client};
use crate::render::variables::BatchVariables;

/// Makes a compute node's daemon join its server.
pub fn add_daemon(config: &mut Configuration, source: &Source) {
    let Some(batch) = &source.variables.batch else {
        return;
    };
    let facts = batch.kind.facts();
    let daemon = &facts.daemon;
    let controller = source.controller.filter(|_| facts.user.is_some());
    let folders = match controller {
        Some(controller) => controller.folders_of(&source.node.name),
        None => Vec::from_iter(daemon.folders.iter().map(|&folder| folder.to_owned())),
    };
    let mounts = source.node.settings.config.mounts.iter();
    let shared = mounts.filter(|(_, mount)| mount.is_remote());
    let node = JoiningNode {
        name: &source.node.name,
        server: &batch.server,
        port: batch.port,
        controllers: &batch.controllers,
        controller,
        folders: &folders,
        options_folder: source.family.options_folder,
        shared_mounts: shared.map(|(point, _)| point.as_str()).collect(),
    };
    for file in (daemon.files)(&node) {
        if file.path.starts_with("/etc/systemd/") && source.family.init != Init::Systemd {
            continue;
        }
        let kind = if file.is_whole {
            Kind::Whole
        } else {
            Kind::Head
        };
        let mut made = File::of_kind(kind, file.text);
        if file.needs_restart {
            made = made.then(restart_or_reboot(daemon, daemon.name));
        }
        config.add(file.path, made);
    }
    if let Some(flag) = daemon.script_flag {
        config.set(flag, "yes");
    }
    if !folders.is_empty() {
        config.set("BATCH_FOLDERS", folders.join(" "));
    }
    if let Some(module) = job_login_module(source.cluster, source.node)
        && brings_own_pam_module(source.cluster, source.node)
    {
        config.set("BATCH_PAM_MODULE", module.name);
    }
    config.set("JOB_DAEMON", daemon.name);
    config.run(daemon.name, daemon.service_package);
    add_shared(config, source, facts);
}

/// What makes `daemon` take a change and ends no job. A reboot is asked for because of `cause`.
pub fn restart_or_reboot(daemon: &JobDaemon, cause: &str) -> Action {
    match daemon.restarts_safely {
        true => Action::Restart(daemon.name.into()),
        false => Action::Reboot(cause.into()),
    }
}

/// Points a login node's commands at the controllers, from which they fetch their configuration.
pub fn add_client(config: &mut Configuration, source: &Source) {
    let batch = source.cluster.site.batch.as_ref();
    let Some((batch, client)) = batch.zip(submit_client(source.cluster, source.node)) else {
        return;
    };
    let controllers = BatchVariables::new(batch, source.variables.network.head).controllers;
    let line = format!("{}={controllers}\n", client.server_variable);
    config.add("/etc/environment", File::of_kind(Kind::Tail, line));
    add_shared(config, source, batch.kind.facts());
}

/// Adds what the daemon and the commands both need, and only some packages bring.
fn add_shared(config: &mut Configuration, source: &Source, facts: &BatchFacts) {
    if facts.uses_munge {
        config.run("munge", "munge");
    }
    if let Some(usual) = facts.user {
        let controller = source.controller;
        let id = |id: Option<u32>| id.map(|id| id.to_string()).unwrap_or_default();
        config.set("BATCH_USER", controller.map_or(usual, |it| &it.user));
        config.set("BATCH_UID", id(controller.map(|it| it.uid)));
        config.set("BATCH_GID", id(controller.map(|it| it.gid)));
    }
    let declared = &source.node.settings.config.files;
    if let Some(path) = (facts.sample_config).filter(|path| !declared.contains_key(*path)) {
        config.set("SAMPLE_CONFIG", path);
    }
}

/// The lines of `/etc/hosts` for the controllers, on a node that talks to them.
pub fn controller_hosts(source: &Source) -> Vec<String> {
    let submits = submit_client(source.cluster, source.node).is_some();
    let batch = source.cluster.site.batch.as_ref();
    let Some(batch) = batch.filter(|_| source.variables.runs_jobs() || submits) else {
        return Vec::new();
    };
    let batch = BatchVariables::new(batch, source.variables.network.head);
    let backups = batch.backups.iter().map(|it| (it.address, &it.name));
    let hosts = [(batch.address, &batch.server)].into_iter().chain(backups);
    Vec::from_iter(hosts.map(|(address, name)| format!("{address} {name}")))
}
