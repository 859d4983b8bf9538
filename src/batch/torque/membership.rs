//! Gives Torque our nodes with their cores and properties, and takes back those that we no longer
//! declare. What we do is stored before we do it, which is how we tell our own from anyone else's.

use std::collections::BTreeMap;

use anyhow::Result;

use super::member::Directive;
use super::{Torque, maui};
use crate::batch::pass::{Refusals, Retry};
use crate::batch::{BatchNode, Condition, Nodes, Pass, PassOutcome, is_scheduled};
use crate::inventory::Node;
use crate::lifecycle::{Enrolment, Record};
use crate::nodeset::fold;

/// The reason for which a node is drained before it is deleted.
pub const LEFT: &str = "it left the inventory";

impl Torque {
    /// Whether Torque has the node as this record describes it.
    pub(super) fn has_as_recorded(
        &self,
        node: &Node,
        record: &Record,
        there: Option<&BatchNode>,
    ) -> bool {
        let member = self.roll.member(node, record.report());
        let given = self.enrolment(record).properties;
        member
            .directives(there.map(|there| &there.listing), &given)
            .is_empty()
    }

    /// What we have done to the node on this server. What we did on another says nothing.
    fn enrolment(&self, record: &Record) -> Enrolment {
        let server = self.batch.server.clone();
        let here = record
            .enrolment()
            .cloned()
            .filter(|old| old.server == server);
        here.unwrap_or(Enrolment {
            server,
            ..Enrolment::default()
        })
    }
}

/// One pass over Torque's nodes.
pub struct Membership<'a> {
    pub torque: &'a Torque,
    pub pass: &'a Pass<'a>,
}

impl Membership<'_> {
    /// Makes Torque's nodes ours, and returns those to drain, since they have left the inventory.
    /// `known` is what Torque has, before and after.
    pub async fn reconcile(
        &self,
        known: &mut Nodes,
        outcome: &mut PassOutcome,
    ) -> Result<Vec<String>> {
        let mut faults: BTreeMap<String, Vec<String>> = BTreeMap::new();
        let mut fault =
            |name: &str, why: &str| faults.entry(why.into()).or_default().push(name.into());
        let saved = self.pass.records.begin();
        let mut due = Vec::new();
        for node in self
            .pass
            .cluster
            .nodes()
            .iter()
            .filter(|node| is_scheduled(node))
        {
            match self.claim(node, known.get(&node.name)) {
                Ok(directives) => due.push((node.name.clone(), directives)),
                Err(why) => fault(&node.name, &why),
            }
        }
        let mut to_drain = Vec::new();
        for name in self.leavers(known) {
            match &known[&name] {
                there if there.condition == Condition::HeldByOthers => fault(
                    &name,
                    "it left the inventory, but someone else has it offline; clear that, or delete it with qmgr",
                ),
                there if !there.drained => to_drain.push(name),
                // Torque would delete it all the same.
                there if there.has_jobs => {}
                there => due.push((
                    name,
                    vec![Directive::Delete {
                        node: there.listing.name.clone(),
                    }],
                )),
            }
        }
        due.retain(|(_, directives)| !directives.is_empty());
        if !due.is_empty() || !to_drain.is_empty() {
            outcome.waiting = true;
            saved.await?;
            self.direct(due, known, outcome).await?;
        }
        for (name, refusal) in &outcome.refusals {
            fault(name, &refusal.why);
        }
        let describe = |(why, names): (String, Vec<String>)| {
            format!("{}: {why}", fold(names.iter().map(String::as_str)))
        };
        outcome.faults.extend(faults.into_iter().map(describe));
        if maui::is_restart_owed(&self.torque.batch) {
            let advice = "Maui has yet to learn of a change; run `provision batch apply`";
            outcome.faults.push(advice.into());
        }
        Ok(to_drain)
    }

    /// The directives that the node needs, with their effect noted in its record.
    fn claim(&self, node: &Node, there: Option<&BatchNode>) -> Result<Vec<Directive>, String> {
        let record = self.pass.records.record(&node.name);
        let there = there.map(|there| &there.listing);
        let member = self.torque.roll.member(node, record.report());
        let mut enrolment = self.torque.enrolment(&record);
        let directives = member.directives(there, &enrolment.properties);
        if let Some((problem, fix)) = member.flaw(there).filter(|_| !directives.is_empty()) {
            return Err(format!("{problem}; {fix}"));
        }
        if there.is_some_and(|there| member.outgrows(there)) {
            maui::owe_restart(&self.torque.batch).map_err(|error| format!("{error:#}"))?;
        }
        if directives.is_empty() {
            enrolment.properties.clear();
        }
        enrolment.properties.extend(member.properties);
        enrolment.created |= directives.iter().any(Directive::creates);
        enrolment.leaving = false;
        if record.enrolment() != Some(&enrolment) {
            (self.pass.records).amend(&node.name, &mut |record| record.enrol(enrolment.clone()));
        }
        Ok(directives)
    }

    /// The nodes that we created in Torque and must now take out.
    fn leavers(&self, known: &Nodes) -> Vec<String> {
        let records = self.pass.records;
        let mut names = records.names_where(&|name, record| {
            record.enrolment().is_some() && !self.pass.cluster.node(name).is_some_and(is_scheduled)
        });
        names.retain(|name| {
            let mut leaving = false;
            records.amend(name, &mut |record| {
                let enrolment = self.torque.enrolment(record);
                leaving = enrolment.created && known.contains_key(name);
                record.unenrol(leaving);
            });
            leaving
        });
        names
    }

    /// Runs each node's directives, and reads them back.
    async fn direct(
        &self,
        mut due: Vec<(String, Vec<Directive>)>,
        known: &mut Nodes,
        outcome: &mut PassOutcome,
    ) -> Result<()> {
        let before = &self.pass.before.refusals;
        let last_refusal =
            |(name, _): &(String, _)| Some((name.clone(), before.get(name)?.clone()));
        let mut refusals: Refusals = due.iter().filter_map(last_refusal).collect();
        due.retain(|(name, _)| before.get(name).is_none_or(Retry::is_due));
        // Nodes that keep failing must not use up the time of the others.
        due.sort_by_key(|(name, _)| before.get(name).map(|last| last.at));
        let lists = Vec::from_iter(due.iter().map(|(_, directives)| directives.as_slice()));
        let failures = self.torque.direct(&lists).await;
        if !failures.is_empty() {
            let created = (due.iter().take(failures.len()))
                .filter(|(_, directives)| directives.iter().any(Directive::creates));
            let created = Vec::from_iter(created.map(|(name, _)| name.as_str()));
            *known = self.torque.admitted(&created).await?;
        }
        for ((name, directives), failure) in due.into_iter().zip(failures) {
            let (record, there) = (self.pass.records.record(&name), known.get(&name));
            let done = match self
                .pass
                .cluster
                .node(&name)
                .filter(|node| is_scheduled(node))
            {
                Some(node) => {
                    // A report may have come meanwhile, so only the same directives are a failure.
                    let member = self.torque.roll.member(node, record.report());
                    let given = self.torque.enrolment(&record).properties;
                    let left = member.directives(there.map(|there| &there.listing), &given);
                    !left.iter().any(|directive| directives.contains(directive))
                }
                None => there.is_none(),
            };
            if done {
                refusals.remove(&name);
                outcome.changed_members = true;
            } else {
                let why =
                    failure.unwrap_or_else(|| "qmgr succeeded, but Torque did not change".into());
                let retry = Retry::after(before.get(&name), why);
                refusals.insert(name, retry);
            }
        }
        outcome.refusals = refusals;
        Ok(())
    }
}
