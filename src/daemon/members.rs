//! Gives Torque our nodes with their cores and properties, and takes back those that we no longer
//! declare. What we do is stored before we do it, which is how we tell our own from anyone else's.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Daemon;
use super::handoff::{Retry, Seen};
use crate::batch::{self, BatchNode, Condition, Member, Nodes, Scheduler, Torque};
use crate::inventory::{Batch, Cluster, Node};
use crate::lifecycle::{Enrolment, Record};
use crate::nodeset::fold;

/// A pass starts no directive after this, so that a large site's first one keeps no `install` waiting.
const TIME_PER_PASS: Duration = Duration::from_secs(5);
const LEFT: &str = "it left the inventory";

/// By node, why Torque would not do as it was told.
pub type Refusals = HashMap<String, Retry>;

pub struct Members<'a> {
    pub daemon: &'a Daemon,
    pub cluster: &'a Cluster,
    pub batch: &'a Batch,
    pub scheduler: &'a Scheduler,
    pub torque: &'a Torque,
}

impl Members<'_> {
    /// `known` is what Torque has, before and after.
    pub async fn reconcile(
        &self,
        known: &mut Nodes,
        before: &Refusals,
        seen: &mut Seen,
    ) -> Result<()> {
        let mut troubles: BTreeMap<String, Vec<String>> = BTreeMap::new();
        let mut trouble =
            |name: &str, why: &str| troubles.entry(why.into()).or_default().push(name.into());
        let mut due = Vec::new();
        for node in self
            .cluster
            .nodes()
            .iter()
            .filter(|node| batch::takes(node))
        {
            match self.claim(node, known.get(&node.name)) {
                Ok(directives) => due.push((node.name.clone(), directives)),
                Err(why) => trouble(&node.name, &why),
            }
        }
        let mut to_drain = Vec::new();
        for name in self.leavers(known) {
            match &known[&name] {
                there if there.condition == Condition::HeldByOthers => trouble(
                    &name,
                    "it left the inventory, but someone else has it offline; clear that, or delete it with qmgr",
                ),
                there if !there.drained => to_drain.push(name),
                // Torque would delete it all the same.
                there if there.has_jobs => {}
                there => due.push((name, vec![format!("delete node {}", there.listing.name)])),
            }
        }
        due.retain(|(_, directives)| !directives.is_empty());
        if !due.is_empty() || !to_drain.is_empty() {
            seen.waiting = true;
            self.daemon.store.saved().await?;
            seen.refusals = self.direct(due, known, before).await?;
        }
        for (name, refusal) in &seen.refusals {
            trouble(name, &refusal.why);
        }
        let describe = |(why, names): (String, Vec<String>)| {
            format!("{}: {why}", fold(names.iter().map(String::as_str)))
        };
        seen.troubles.extend(troubles.into_iter().map(describe));
        if !to_drain.is_empty() {
            self.scheduler.drain(&to_drain, LEFT).await?;
        }
        Ok(())
    }

    /// Whether Torque has the node as this record describes it.
    pub fn is_current(&self, node: &Node, record: &Record, there: Option<&BatchNode>) -> bool {
        let member = Member::new(node, record.report.as_ref());
        let given = self.enrolment(record).properties;
        member
            .directives(there.map(|there| &there.listing), &given)
            .is_empty()
    }

    /// What we did on another server says nothing of this one.
    fn enrolment(&self, record: &Record) -> Enrolment {
        let server = self.batch.server.clone();
        let here = record.enrolment.clone().filter(|old| old.server == server);
        here.unwrap_or(Enrolment {
            server,
            ..Enrolment::default()
        })
    }

    /// The directives that the node needs, with their effect noted in its record.
    fn claim(&self, node: &Node, there: Option<&BatchNode>) -> Result<Vec<String>, String> {
        let record = self.daemon.fleet.record(&node.name);
        let there = there.map(|there| &there.listing);
        let member = Member::new(node, record.report.as_ref());
        let mut enrolment = self.enrolment(&record);
        let directives = member.directives(there, &enrolment.properties);
        if let Some((problem, fix)) = member.flaw(there).filter(|_| !directives.is_empty()) {
            return Err(format!("{problem}; {fix}"));
        }
        if directives.is_empty() {
            enrolment.properties.clear();
        }
        enrolment.properties.extend(member.properties);
        enrolment.created |= there.is_none();
        let is_back = std::mem::take(&mut enrolment.leaving);
        if record.enrolment.as_ref() != Some(&enrolment) {
            self.daemon.fleet.amend(&node.name, |record| {
                record.enrolment = Some(enrolment);
                record.owed_resume |= is_back;
            });
        }
        Ok(directives)
    }

    /// The nodes that we created in Torque and must now take out.
    fn leavers(&self, known: &Nodes) -> Vec<String> {
        let fleet = &self.daemon.fleet;
        let mut names = fleet.names_where(|name, record| {
            record.enrolment.is_some() && !self.cluster.node(name).is_some_and(batch::takes)
        });
        names.retain(|name| {
            fleet.amend(name, |record| {
                let enrolment = self.enrolment(record);
                let leaving = enrolment.created && known.contains_key(name);
                record.enrolment = leaving.then_some(Enrolment {
                    leaving,
                    ..enrolment
                });
                leaving
            })
        });
        names
    }

    /// Runs each node's directives, and reads them back.
    async fn direct(
        &self,
        mut due: Vec<(String, Vec<String>)>,
        known: &mut Nodes,
        before: &Refusals,
    ) -> Result<Refusals> {
        // Nodes that keep failing must not use up the time of the others.
        due.sort_by_key(|(name, _)| before.get(name).map(|last| last.at));
        let started = Instant::now();
        let (mut refusals, mut tried) = (Refusals::new(), Vec::new());
        for (name, directives) in due {
            let last = before.get(&name);
            if started.elapsed() > TIME_PER_PASS || last.is_some_and(|last| !last.is_due()) {
                refusals.extend(last.map(|last| (name, last.clone())));
                continue;
            }
            let mut failure = None;
            for directive in &directives {
                if let Err(error) = self.torque.qmgr(directive).await {
                    failure = Some(explain(&format!("{error:#}")));
                    break;
                }
            }
            tried.push((name, directives, failure));
        }
        if !tried.is_empty() {
            *known = self.scheduler.nodes().await?;
        }
        for (name, directives, failure) in tried {
            let (record, there) = (self.daemon.fleet.record(&name), known.get(&name));
            let done = match self.cluster.node(&name).filter(|node| batch::takes(node)) {
                Some(node) => {
                    // A report may have come meanwhile, so only the same directives are a failure.
                    let member = Member::new(node, record.report.as_ref());
                    let given = self.enrolment(&record).properties;
                    let left = member.directives(there.map(|there| &there.listing), &given);
                    !left.iter().any(|directive| directives.contains(directive))
                }
                None => there.is_none(),
            };
            if done {
                tracing::info!("batch system: {}", directives.join("; "));
            } else {
                let why =
                    failure.unwrap_or_else(|| "qmgr succeeded, but Torque did not change".into());
                let retry = Retry::after(before.get(&name), why);
                refusals.insert(name, retry);
            }
        }
        Ok(refusals)
    }
}

/// Without the node's name, so that nodes with one cause fold together.
fn explain(error: &str) -> String {
    let answer = error
        .split_once(" svr=")
        .and_then(|(_, rest)| rest.split_once(": "));
    match answer.map(|(_, answer)| answer) {
        Some(answer) if answer.starts_with("Unknown node") => {
            "Torque's server cannot look up the name; let its host resolve names through the head".into()
        }
        Some(answer) if answer.starts_with("Unauthorized") => {
            "Torque refuses the change; add this account to the server's `managers`, or set `batch.prefix`".into()
        }
        Some(answer) => format!("Torque refuses the change: {answer}"),
        None => error.to_owned(),
    }
}
