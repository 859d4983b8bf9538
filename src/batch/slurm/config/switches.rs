//! The tree of topology.conf: chassis below racks, and racks below one top.

use std::collections::BTreeMap;

use serde::Serialize;

use super::groups::Group;
use crate::batch::slurm::hostlist;

/// One level of the tree. Slurm lets it have nodes or other switches, and never both.
#[derive(Serialize)]
pub struct Switch {
    name: String,
    nodes: Option<String>,
    switches: Vec<String>,
}

pub fn switches(groups: &[Group]) -> Vec<Switch> {
    let mut racks: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for node in groups.iter().flat_map(|group| &group.members) {
        let chassis = racks.entry(node.rack).or_default();
        (chassis.entry(node.chassis.as_deref()).or_default()).push(&*node.name);
    }
    let (mut all, mut tops) = (Vec::new(), Vec::new());
    for (rack, chassis) in racks {
        let rack = rack.map_or("unracked".into(), |number| format!("rack{number}"));
        let has_chassis = chassis.keys().any(Option::is_some);
        let mut leaves = Vec::new();
        for (chassis, nodes) in chassis {
            let name = match chassis {
                Some(chassis) => format!("{rack}-chassis-{chassis}"),
                None if has_chassis => format!("{rack}-nodes"),
                None => rack.clone(),
            };
            leaves.push(name.clone());
            all.push(Switch {
                name,
                nodes: Some(hostlist::fold(nodes)),
                switches: Vec::new(),
            });
        }
        all.extend(has_chassis.then(|| above(&rack, leaves)));
        tops.push(rack);
    }
    // Slurm lets no job span switches that have none in common.
    all.extend((tops.len() > 1).then(|| above("top", tops)));
    all
}

fn above(name: &str, switches: Vec<String>) -> Switch {
    Switch {
        name: name.into(),
        nodes: None,
        switches,
    }
}
