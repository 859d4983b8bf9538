//! Rollouts with their nodes folded, so that the answer stays short for any cluster.

use std::collections::BTreeMap;

use super::wire::{Rollout, RolloutGroup};
use crate::api::RolloutStatus;
use crate::nodeset::fold;

/// The most reasons shown for one stage. Nodes with further reasons share a group that has none.
const REASONS: usize = 8;

pub fn rollout(status: RolloutStatus) -> Rollout {
    let mut stages = BTreeMap::<_, BTreeMap<Option<&str>, Vec<&str>>>::new();
    for node in &status.nodes {
        let reasons = stages.entry(node.stage).or_default();
        let fits = |reason: &&str| reasons.len() < REASONS || reasons.contains_key(&Some(*reason));
        let reason = node.reason.as_deref().filter(fits);
        reasons.entry(reason).or_default().push(&node.name);
    }
    let mut groups = Vec::new();
    for (stage, reasons) in stages {
        groups.extend(reasons.into_iter().map(|(reason, nodes)| RolloutGroup {
            stage: stage.name(),
            reason: reason.map(String::from),
            count: nodes.len(),
            nodes: fold(nodes),
        }));
    }
    Rollout {
        id: status.id,
        method: status.method.name(),
        state: status.state.name(),
        reason: status.reason,
        max: status.max,
        targets: status.targets,
        undoes: status.undoes,
        started: status.started,
        ended: status.ended,
        groups,
    }
}
