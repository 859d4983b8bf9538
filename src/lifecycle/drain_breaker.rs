//! The drain breaker. When many nodes fail one check at once, the fault is seldom theirs: a file
//! server is down, or the check is wrong. So only a few are drained for it, and the admin is told.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{Phase, Records};
use crate::inventory::{Cluster, Node};
use crate::nodeset::fold;

/// Failures that begin within this time count as one event.
const AT_ONCE: Duration = Duration::from_secs(3600);

/// Counts the failures of each check across the cluster, and limits the drains for it.
#[derive(Default)]
pub struct DrainBreaker(BTreeMap<String, Tally>);

#[derive(Default)]
struct Tally {
    /// The nodes that have the check, and have reported.
    nodes: usize,
    /// When each of those that are out of service began to fail it, oldest first.
    drained: Vec<Timestamp>,
    /// The nodes that fail it and were left in service.
    spared: Vec<String>,
}

impl Tally {
    /// The most nodes to drain at once: a tenth, but three in a small cluster, and half in a tiny
    /// one.
    fn limit(&self) -> usize {
        (self.nodes / 10).max((self.nodes / 2).clamp(1, 3))
    }

    fn is_full_since(&self, start: Timestamp) -> bool {
        self.drained.len() - self.drained.partition_point(|&began| began < start) >= self.limit()
    }
}

impl DrainBreaker {
    pub fn new(cluster: &Cluster, records: &Records) -> Self {
        let mut tallies: BTreeMap<&str, Tally> = BTreeMap::new();
        for node in cluster.nodes() {
            let Some(record) = records.get(&node.name).filter(|one| one.report.is_some()) else {
                continue;
            };
            for check in node.settings.checks.keys() {
                let tally = tallies.entry(check).or_default();
                tally.nodes += 1;
                let began = record.examined.failing.get(check);
                match began.filter(|_| record.phase == Phase::Unhealthy) {
                    Some(_) if record.is_spared() => tally.spared.push(node.name.clone()),
                    Some(&began) => tally.drained.push(began),
                    None => {}
                }
            }
        }
        let finish = |(check, mut tally): (&str, Tally)| {
            tally.drained.sort();
            (check.to_owned(), tally)
        };
        Self(tallies.into_iter().map(finish).collect())
    }

    /// Whether a node in service stays so, although it has failed these checks since these times.
    /// If not, it is counted as drained.
    pub(super) fn spares(&mut self, node: &Node, failing: &BTreeMap<String, Timestamp>) -> bool {
        let at_once = AT_ONCE.max(node.settings.limits.recheck.saturating_mul(2));
        let spared = failing.iter().all(|(check, began)| {
            let start = began.checked_sub(at_once).unwrap_or(Timestamp::MIN);
            (self.0.get(check)).is_some_and(|tally| tally.is_full_since(start))
        });
        if !spared {
            for (check, &began) in failing {
                let drained = &mut self.0.entry(check.clone()).or_default().drained;
                drained.insert(drained.partition_point(|&other| other < began), began);
            }
        }
        spared
    }

    /// A warning for each check that fails on more nodes than may be drained.
    pub fn alerts(&self) -> Vec<String> {
        let alert = |(check, tally): (&String, &Tally)| {
            let (failing, nodes) = (tally.drained.len() + tally.spared.len(), tally.nodes);
            let alert = format!("the check `{check}` fails on {failing} of {nodes} nodes");
            let cause = "look for a common cause, or a mistake in the check";
            match fold(tally.spared.iter().map(String::as_str)) {
                spared if !spared.is_empty() => {
                    Some(format!("{alert}; {cause}; left in service: {spared}"))
                }
                _ => (failing > tally.limit()).then(|| format!("{alert}; {cause}")),
            }
        };
        self.0.iter().filter_map(alert).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::{Sources, compile};

    /// How many of `nodes` are drained when each begins to fail this long after the one before.
    fn drained(nodes: usize, apart: Duration) -> usize {
        let site = "version: 1\ncluster: {name: test, domain: cluster.test}\n\
            networks: {mgmt: {subnet: 192.0.2.0/24}}\nnodes: {n1: {address: 192.0.2.11}}\n";
        let cluster = compile(&Sources::from_text(site), "/state".as_ref()).cluster;
        let cluster = cluster.unwrap();
        let tally = Tally {
            nodes,
            ..Tally::default()
        };
        let mut breaker = DrainBreaker([("home".to_owned(), tally)].into());
        let is_drained = |&number: &u32| {
            let failing = [("home".to_owned(), Timestamp::UNIX_EPOCH + apart * number)];
            !breaker.spares(&cluster.nodes()[0], &failing.into())
        };
        (0..nodes as u32).filter(is_drained).count()
    }

    #[test]
    fn a_common_fault_drains_a_few_and_separate_ones_drain_each() {
        let at_once = [1, 2, 4, 14, 252, 2000].map(|nodes| drained(nodes, Duration::from_secs(1)));
        assert_eq!(at_once, [1, 1, 2, 3, 25, 200]);
        assert_eq!(drained(14, Duration::from_secs(86_400)), 14);
    }
}
