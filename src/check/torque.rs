//! Nodes that Torque would accept now, and that would keep its server from starting again.

use std::collections::BTreeMap;

use crate::batch::{self, Roll};
use crate::inventory::{Batch, BatchKind, Cluster, Diagnostics, Manage};
use crate::nodeset::fold;

pub fn check(cluster: &Cluster, diagnostics: &mut Diagnostics) {
    let batch = cluster.site.batch.as_ref();
    let is_told =
        |batch: &&Batch| batch.kind == BatchKind::Torque && batch.manage != Manage::Observe;
    let Some(roll) = batch.filter(is_told).map(Roll::new) else {
        return;
    };
    let mut flaws: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for node in cluster
        .nodes()
        .iter()
        .filter(|node| batch::is_scheduled(node))
    {
        let mut member = roll.member(node, None);
        member
            .properties
            .extend(node.settings.probes.keys().cloned());
        if let Some(flaw) = member.flaw(None) {
            flaws.entry(flaw).or_default().push(&node.name);
        }
    }
    for ((problem, fix), names) in flaws {
        diagnostics.refusal(format!("{}: {problem}", fold(names)), fix);
    }
}
