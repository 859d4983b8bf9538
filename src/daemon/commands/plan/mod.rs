//! `plan`: what an `apply` would do. Nothing is changed, and no secret is shown.

mod diffs;
mod served;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::block_in_place;

use self::diffs::{Diffs, diff, file_diff};
use self::served::Served;
use super::apply::only_in;
use super::bios_edit::BiosEdit;
use super::disruptive::require_force;
use super::handler::Handler;
use crate::api::{Affected, EditPlan, FileDiff, Readdressed, call};
use crate::batch;
use crate::daemon::listeners::Listeners;
use crate::daemon::state::{
    BiosReadings, ClusterCa, Fleet, InventoryFiles, Selector, View, batch_files,
};
use crate::inventory::{Cluster, Node, Site};

/// Compares an edited inventory with the one in service.
pub struct Planner {
    pub fleet: Arc<Fleet>,
    pub selector: Arc<Selector>,
    pub files: Arc<InventoryFiles>,
    pub listeners: Arc<tokio::sync::Mutex<Listeners>>,
    pub ca: Arc<ClusterCa>,
    pub bios: Arc<BiosReadings>,
}

impl Handler<call::Plan> for Planner {
    async fn handle(&self, call: call::Plan) -> Result<EditPlan> {
        let call::Plan { from, nodes } = call;
        let (new, warnings) = block_in_place(|| self.files.view_from(&from))?;
        let old = self.fleet.view();
        let chosen = block_in_place(|| {
            nodes
                .map(|nodes| self.selector.select_some(&new, &nodes))
                .transpose()
        })?;
        let bios = BiosEdit {
            bios: &self.bios,
            old: &old,
            new: &new,
        };
        let mut plan = EditPlan {
            path: new.sources.path().to_owned(),
            changed: new.sources != old.sources,
            warnings,
            bios: bios.drift().await,
            ..EditPlan::default()
        };
        if !plan.changed {
            return Ok(plan);
        }
        let disruption = require_force(&self.fleet, &old, &new).await.err();
        // The sockets are closed again at once.
        let unbound = self.listeners.lock().await.prepare(&new.cluster).err();
        plan.refused.extend(
            disruption
                .into_iter()
                .chain(unbound)
                .chain(block_in_place(|| bios.require_taken()).err())
                .map(|error| format!("{error:#}")),
        );
        plan.added = only_in(&new.cluster, &old.cluster);
        plan.removed = only_in(&old.cluster, &new.cluster);
        plan.sections = sections(&old.cluster.site, &new.cluster.site);
        let chosen = chosen.map(|nodes| nodes.iter().map(|node| node.name.clone()).collect());
        block_in_place(|| {
            self.compare_nodes(&old, &new, chosen.as_ref(), &mut plan);
            if chosen.is_none() {
                plan.diffs.extend(self.batch_diffs(&old, &new));
            }
        });
        Ok(plan)
    }
}

impl Planner {
    fn compare_nodes(
        &self,
        old: &View,
        new: &View,
        chosen: Option<&HashSet<String>>,
        plan: &mut EditPlan,
    ) {
        let [mut edited, mut reboot, mut reinstall, mut disarmed] = <[Groups; 4]>::default();
        let (mut diffs, ca) = (Diffs::default(), self.ca.get());
        let every_loader = old.sources.templates != new.sources.templates;
        for before in old.cluster.nodes() {
            let record = self.fleet.record(&before.name);
            let Some(after) = new.cluster.node(&before.name) else {
                disarmed.add(before, record.arming().map(|_| "it leaves the inventory"));
                continue;
            };
            let void = record.void_arming(&new.cluster, after, Timestamp::now());
            disarmed.add(after, void.map(|why| why.to_string()));
            edited.add(after, edits(before, after));
            if before.address != after.address {
                let (name, from, to) = (after.name.clone(), before.address, after.address);
                plan.readdressed.push(Readdressed { name, from, to });
            }
            let was = Served::new(old, before, ca.clone(), every_loader);
            let is = Served::new(new, after, ca.clone(), every_loader);
            if chosen.is_none_or(|names| names.contains(&after.name)) {
                for (file, texts) in was.beside(&is) {
                    diffs.add(file, [before, after], texts);
                }
            }
            if record.installed().is_some()
                && let (Some(was), Some(is)) = (&was.config, &is.config)
            {
                let (restart, mut anew) = is.needs_since(was);
                anew.extend((before.address != after.address).then(|| "address".into()));
                anew.extend(
                    other_image(&old.cluster, before, &new.cluster, after).then(|| "image".into()),
                );
                match anew.is_empty() {
                    true => reboot.add(after, restart),
                    false => reinstall.add(after, anew),
                }
            }
        }
        (plan.edited, plan.disarmed) = (edited.finish(), disarmed.finish());
        (plan.reboot, plan.reinstall) = (reboot.finish(), reinstall.finish());
        plan.diffs = diffs.finish();
    }

    fn batch_diffs(&self, old: &View, new: &View) -> Vec<FileDiff> {
        let [was, is] = [old, new].map(|view| batch_files(&self.fleet, view).unwrap_or_default());
        let changed = |file: &batch::BatchFile| {
            let before = was.iter().find(|old| old.name == file.name);
            let lines = diff(before.map_or("", |old| &old.text), &file.text);
            (!lines.is_empty()).then(|| file_diff(&file.name, Vec::new(), lines))
        };
        is.iter().filter_map(changed).collect()
    }
}

/// Nodes by what is to be said of them.
#[derive(Default)]
struct Groups(BTreeMap<String, Vec<String>>);

impl Groups {
    fn add(&mut self, node: &Node, causes: impl IntoIterator<Item = impl Into<String>>) {
        let mut causes: Vec<String> = causes.into_iter().map(Into::into).collect();
        causes.sort();
        causes.dedup();
        if !causes.is_empty() {
            self.0
                .entry(causes.join(", "))
                .or_default()
                .push(node.name.clone());
        }
    }

    fn finish(self) -> Vec<Affected> {
        self.0
            .into_iter()
            .map(|(reason, nodes)| Affected { nodes, reason })
            .collect()
    }
}

/// Whether a node's image changes. Even a diskless one stays on its build until it is installed
/// again.
fn other_image(old: &Cluster, before: &Node, new: &Cluster, after: &Node) -> bool {
    let [was, is] = [old.system_of(before), new.system_of(after)]
        .map(|system| system.map(|one| &one.installer));
    was != is && was.map(|one| one.name()) == is.map(|one| one.name())
}

/// The names of the fields that differ. Only names, since a URL may hold a token.
macro_rules! differing {
    ($old:expr, $new:expr; $($field:ident $(as $name:literal)?),*) => {
        [$(($old.$field != $new.$field).then_some([$($name,)? stringify!($field)][0])),*].into_iter().flatten()
    };
}

fn sections(old: &Site, new: &Site) -> Vec<String> {
    let names = differing!(old, new; name as "cluster", domain as "cluster", head_name as "cluster",
        networks, services, files, chassis as "racks", credentials, systems, images, repos, batch,
        directory as "ldap or users", hooks, boot_entries);
    let mut names = Vec::from_iter(names.map(String::from));
    names.dedup();
    names
}

fn edits(old: &Node, new: &Node) -> impl Iterator<Item = &'static str> {
    let own = differing!(old, new; macs as "mac", aliases, interfaces, rack, chassis, slot, switch, manager, profile);
    let settings = differing!(old.settings, new.settings; system, boot, firmware, bios, role, protected,
        ignores_tpm as "tpm", kexec,
        cpus, sockets, threads, gpus, memory, disk, partitions, local_partitions, features,
        batch_attributes, packages,
        kernel_args, admin_keys, root_password_hash, answers, pre, post, checks, probes, vars, limits,
        config as "configuration");
    let mut settings = settings.peekable();
    let unnamed = (old.settings != new.settings && settings.peek().is_none()).then_some("settings");
    own.chain(settings).chain(unnamed)
}
