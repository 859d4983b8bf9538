//! Slurm's files.

mod cores;
mod groups;
mod memory;
mod queues;
mod switches;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use anyhow::Result;
use groups::Group;
pub use queues::RESERVATION_PREFIX;
use queues::{Partition, minutes, partition};
use serde::Serialize;
use switches::Switch;

use super::beside::{self, CGROUPS, GRES, SCRIPT, TOPOLOGY};
use crate::batch::{BatchFile, Measured, file};
use crate::inventory::{Backup, Batch, Cluster, Manage, Node};
use crate::render::{Templates, this_host};

/// The main file, and then those beside it.
pub fn render(
    cluster: &Cluster,
    batch: &Batch,
    templates: &Templates,
    measured: &dyn Fn(&Node) -> Measured,
) -> Result<Vec<BatchFile>> {
    let main = |text: &str| BatchFile::at(batch.config.clone(), file::seal(text));
    if batch.manage != Manage::All {
        let values = variables(cluster, batch, measured, false);
        return Ok(vec![main(&templates.render("slurm-nodes", &values)?)]);
    }
    let values = variables(cluster, batch, measured, confines(batch)?);
    let (mut text, mut files) = (templates.render("slurm", &values)?, Vec::new());
    for (name, template, is_needed) in [
        (SCRIPT, "slurm-submit", values.filters_jobs),
        (GRES, "slurm-gres", values.has_gpus),
        (CGROUPS, "slurm-cgroup", values.confine),
        (TOPOLOGY, "slurm-topology", !values.switches.is_empty()),
    ] {
        if !is_needed {
            continue;
        }
        let body = templates.render(template, &values)?;
        let sealed = match name {
            SCRIPT => file::seal_lua(&body),
            _ => file::seal(&body),
        };
        text += &beside::mention(name, &sealed);
        if name == SCRIPT && body != templates.render("builtin/slurm-submit", &values)? {
            text += beside::UNTRIED_SCRIPT;
        }
        files.push(BatchFile::at(batch.config.with_file_name(name), sealed));
    }
    files.insert(0, main(&text));
    Ok(files)
}

/// Whether jobs are to be confined. Unless the inventory says, a new cluster's are, and a running
/// one stays as it is: jobs that fit there today might be killed for their memory.
pub fn confines(batch: &Batch) -> Result<bool> {
    if let Some(declared) = batch.confine {
        return Ok(declared);
    }
    let written = file::read_text(&batch.config)?.filter(|text| file::was_ours(text));
    let running = file::last_good(&batch.config)?.or(written);
    Ok(running.is_none_or(|text| beside::mentioned(&text, CGROUPS).is_some()))
}

#[derive(Serialize)]
struct Variables<'a> {
    cluster: &'a str,
    server: String,
    address: Option<Ipv4Addr>,
    backups: &'a [Backup],
    port: u16,
    groups: Vec<Group<'a>>,
    queues: Vec<Partition<'a>>,
    default_queue: Option<&'a str>,
    /// Some rule needs job_submit.lua.
    filters_jobs: bool,
    reservation_prefix: &'static str,
    has_gpus: bool,
    /// The names of the nodes' generic resources.
    gres_types: BTreeSet<String>,
    confine: bool,
    /// What a job gets for each CPU if it asks for no memory, unless its queue says otherwise.
    default_memory_mib: Option<u64>,
    switches: Vec<Switch>,
    half_life_minutes: Option<u64>,
    kill_delay: Option<u64>,
    login_needs_job: bool,
    settings: &'a [String],
    /// The keys of `settings`, in lower case.
    set: Vec<String>,
    /// Whether nodes get their users from the head's LDAP service.
    directory: bool,
}

fn variables<'a>(
    cluster: &'a Cluster,
    batch: &'a Batch,
    measured: &dyn Fn(&Node) -> Measured,
    confine: bool,
) -> Variables<'a> {
    let policy = &batch.policy;
    let groups = groups::groups(cluster, policy, measured);
    let queues = batch.queues.iter();
    let queues = Vec::from_iter(queues.map(|queue| partition(queue, &groups, batch)));
    // With several, each node finds the controller by the name in its own hosts file.
    let nodes = groups.iter().flat_map(|group| &group.members);
    let heads = BTreeSet::from_iter(nodes.filter_map(|it| cluster.network_of(it.address)?.head));
    let head = heads.first().copied().filter(|_| heads.len() == 1);
    let key = |line: &String| Some(line.split_once('=')?.0.trim().to_lowercase());
    let gres = groups.iter().flat_map(|group| &group.resources.gres);
    Variables {
        cluster: &cluster.site.name,
        server: batch.server.clone().unwrap_or_else(this_host),
        address: batch.address.or(head),
        backups: &batch.backups,
        port: batch.port,
        default_queue: queues.iter().find(|it| it.default).map(|it| it.name),
        filters_jobs: queues.iter().any(Partition::needs_script),
        reservation_prefix: RESERVATION_PREFIX,
        has_gpus: groups.iter().any(|group| group.resources.gpus.is_some()),
        gres_types: (gres.filter_map(|one| one.split(':').next().map(String::from))).collect(),
        confine,
        default_memory_mib: memory::default_mib(&groups, &Vec::from_iter(&batch.settings)),
        switches: match batch.topology {
            true => switches::switches(&groups),
            false => Vec::new(),
        },
        half_life_minutes: policy.fairshare.as_ref().map(|it| minutes(it.half_life)),
        kill_delay: policy.kill_delay.map(|delay| delay.as_secs()),
        login_needs_job: policy.login_needs_job,
        queues,
        groups,
        settings: &batch.settings,
        set: batch.settings.iter().filter_map(key).collect(),
        directory: cluster.site.directory.is_some(),
    }
}

#[cfg(test)]
mod tests;
