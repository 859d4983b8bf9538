//! Nodes that Torque would accept now, and that would keep its server from starting again.

use std::collections::BTreeMap;

use crate::batch::{self, Member};
use crate::inventory::{BatchKind, Cluster, Diagnostics, Manage};
use crate::nodeset::fold;

pub fn check(cluster: &Cluster, diagnostics: &mut Diagnostics) {
    let batch = cluster.site.batch.as_ref();
    if !batch
        .is_some_and(|batch| batch.kind == BatchKind::Torque && batch.manage != Manage::Observe)
    {
        return;
    }
    let mut flaws: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for node in cluster.nodes().iter().filter(|node| batch::takes(node)) {
        let mut member = Member::new(node, None);
        member
            .properties
            .extend(node.settings.probes.keys().cloned());
        if let Some(flaw) = member.flaw(None) {
            flaws.entry(flaw).or_default().push(&node.name);
        }
    }
    for ((problem, fix), names) in flaws {
        diagnostics.error(format!("{}: {problem}", fold(names)), fix);
    }
}
