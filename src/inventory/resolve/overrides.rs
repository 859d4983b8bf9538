//! Finds the overrides of each node by expanding every override once.

use std::collections::{HashMap, HashSet};

use super::declare::{self, Declared};
use super::merge;
use crate::inventory::format::Value;
use crate::inventory::report::Report;
use crate::nodeset;

/// The most names that all overrides together may cover.
const MAX_COVERED: usize = 2_000_000;

/// The overrides of each declaration, in its order: ranges first, then those of its single name.
pub fn resolve<'a>(
    root: &'a Value,
    declared: &Declared,
    report: &mut Report,
) -> Vec<Vec<&'a Value>> {
    let positions: HashMap<&str, usize> = declared
        .nodes
        .iter()
        .enumerate()
        .map(|(position, node)| (&*node.name, position))
        .collect();
    let mut ranges = vec![Vec::new(); declared.nodes.len()];
    let mut singles = ranges.clone();
    let mut covered = 0;
    for entry in root
        .entries("overrides")
        .iter()
        .filter(|entry| !entry.value.is_invalid())
    {
        let names = declare::names(entry, report).unwrap_or_default();
        covered += names.len();
        if covered > MAX_COVERED {
            report.error(
                entry.span,
                format!("the overrides cover more than the limit of {MAX_COVERED} names"),
                "put what most nodes share in a profile",
            );
            break;
        }
        let rank = if names.len() == 1 {
            &mut singles
        } else {
            &mut ranges
        };
        let mut unknown = Vec::new();
        for name in &names {
            match positions.get(&**name) {
                Some(&position) => rank[position].push(&entry.value),
                None => unknown.push(&**name),
            }
        }
        if !unknown.is_empty() && !declared.incomplete {
            let never_creates =
                "an override refines a node from `racks` or `nodes`, and never creates one";
            let fix = report.suggest(unknown[0], positions.keys().copied(), never_creates);
            report.error(
                entry.span,
                format!("there is no node `{}` to override", nodeset::fold(unknown)),
                fix,
            );
        }
    }

    let mut compared = HashSet::new();
    for (node, (ranges, singles)) in declared.nodes.iter().zip(ranges.iter_mut().zip(singles)) {
        for rank in [&*ranges, &singles] {
            if rank.len() > 1
                && compared.insert(Vec::from_iter(rank.iter().map(|layer| layer.span)))
            {
                merge::check_agreement(
                    rank,
                    |_| true,
                    &format!("two overrides of {}", node.name),
                    "make them agree, or take the node out of one, as in \"n[1-9]!n5\"",
                    report,
                );
            }
        }
        ranges.extend(singles);
    }
    ranges
}
