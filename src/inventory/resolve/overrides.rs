//! Finds the overrides of each node by expanding every override once.

use std::collections::{HashMap, HashSet};

use super::declare::{Declared, Ranges};
use super::merge;
use crate::inventory::format::{Span, Value};
use crate::inventory::report::Reporter;
use crate::nodeset;

/// The entries of `overrides`, matched with the nodes that they name.
pub struct Overrides<'a> {
    /// For each declaration, the overrides of ranges that it is in, and those of its name alone.
    ranks: Vec<[Vec<&'a Value>; 2]>,
    /// The combinations that have been checked for disagreement.
    compared: HashSet<Vec<Span>>,
}

impl<'a> Overrides<'a> {
    pub fn new(root: &'a Value, declared: &Declared, report: &mut Reporter) -> Self {
        let names = declared.nodes.iter().map(|node| &*node.name);
        let positions: HashMap<&str, usize> = names.zip(0..).collect();
        let mut ranks = vec![[Vec::new(), Vec::new()]; declared.nodes.len()];
        let mut ranges = Ranges::default();
        for entry in root.entries("overrides") {
            let names = ranges.names(entry, report).unwrap_or_default();
            let mut unknown = Vec::new();
            for name in &names {
                match positions.get(&**name) {
                    Some(&position) => {
                        ranks[position][usize::from(names.len() == 1)].push(&entry.value)
                    }
                    None => unknown.push(&**name),
                }
            }
            if !unknown.is_empty() && !declared.incomplete {
                let never_creates =
                    "an override refines a node from `racks` or `nodes`, and never creates one";
                let fix = report.suggest(unknown[0], positions.keys().copied(), never_creates);
                let message = format!("there is no node `{}` to override", nodeset::fold(unknown));
                report.error(entry.span, message, fix);
            }
        }
        Self {
            ranks,
            compared: HashSet::new(),
        }
    }

    /// The overrides of the declaration at `position`, the strongest last.
    pub fn of(
        &mut self,
        position: usize,
        name: &str,
        work: &mut usize,
        report: &mut Reporter,
    ) -> Vec<&'a Value> {
        for rank in &self.ranks[position] {
            if rank.len() > 1
                && self
                    .compared
                    .insert(rank.iter().map(|layer| layer.span).collect())
            {
                *work += rank.iter().map(|layer| layer.weight()).sum::<usize>();
                let fix = "make them agree, or take the node out of one, as in \"n[1-9]!n5\"";
                merge::check_agreement(
                    rank,
                    |_| true,
                    &format!("two overrides of {name}"),
                    fix,
                    report,
                );
            }
        }
        self.ranks[position].concat()
    }
}
