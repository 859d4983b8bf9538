//! Putting a node's reason right where Slurm has lost it, since it alone says who holds the node.
//!
//! From 23.02 a bad registration replaces the reason of a drain, ours or an admin's. From 23.11 to
//! 25.11, without slurmdbd, a resume leaves the reason, and a later reboot is then given none.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Slurm;
use super::controller::parse_controller;
use super::nodes::{REBOOTED, is_refusal};
use crate::batch::handoff::our_reason;
use crate::batch::{BatchNode, Condition, Nodes, Pass, PassOutcome, may_run_jobs};
use crate::lifecycle::NotedReason;

impl Slurm {
    /// How the signature of a reason starts that Slurm gave itself. It is asked only if one may be.
    async fn own_signature(&self, known: &Nodes) -> Result<String> {
        let mut reasons = known.values().filter_map(|node| node.reason.as_deref());
        if !reasons.any(is_refusal) {
            return Ok(String::new());
        }
        let shown = self.run(&["scontrol", "show", "config"]).await?;
        Ok(format!("{}@", parse_controller(&shown)?.user))
    }

    /// Notes the nodes' reasons in their records, and gives back those that were lost.
    pub(super) async fn mend_reasons(
        &self,
        pass: &Pass<'_>,
        known: &mut Nodes,
        outcome: &mut PassOutcome,
    ) -> Result<()> {
        let signer = self.own_signature(known).await?;
        let mut due: BTreeMap<String, Vec<&BatchNode>> = BTreeMap::new();
        for node in pass.cluster.nodes().iter().filter(|it| may_run_jobs(it)) {
            // Several entries for one machine may be held by different people.
            let Some(there) = known.get(&node.name).filter(|it| it.twins.is_empty()) else {
                continue;
            };
            let record = pass.records.record(&node.name);
            let before = record.noted_reason();
            let noted = note(
                before,
                there,
                record.hold(),
                pass.before.noted_reasons,
                &signer,
            );
            if let Some(reason) = noted.as_ref().and_then(|noted| lost(noted, there)) {
                due.entry(reason.to_owned()).or_default().push(there);
            }
            if noted.as_ref() != before {
                (pass.records).amend(&node.name, &mut |it| it.note_reason(noted.clone()));
            }
        }
        outcome.noted_reasons = true;
        if due.is_empty() {
            return Ok(());
        }
        for (reason, nodes) in due {
            self.update(&nodes, &[&format!("Reason={reason}")]).await?;
        }
        *known = self.list_nodes().await?;
        Ok(())
    }
}

/// What to remember of `node`, which we want held for `hold`. `before` is from the last pass if
/// `is_fresh`, and otherwise an admin has had time to drain it unseen. `signer` tells Slurm's
/// reasons from an admin's in the same words.
fn note(
    before: Option<&NotedReason>,
    node: &BatchNode,
    hold: Option<&str>,
    is_fresh: bool,
    signer: &str,
) -> Option<NotedReason> {
    let shown = node.reason.as_deref().unwrap_or_default();
    let signed = || format!("{shown} {}", node.listing.signature);
    let is_open = matches!(node.condition, Condition::InService | Condition::Lapsed);
    match (before, hold) {
        // This pass drains it.
        (_, Some(why)) if is_open => Some(NotedReason::Held(our_reason(why))),
        _ if shown.is_empty() => None,
        _ if node.condition == Condition::InService => Some(NotedReason::LeftOver(signed())),
        (Some(NotedReason::LeftOver(old)), _) if *old == signed() => before.cloned(),
        _ if !is_refusal(shown) || !node.listing.signature.starts_with(signer) => {
            Some(NotedReason::Held(shown.to_owned()))
        }
        (Some(NotedReason::Replaced { by, .. }), _) if *by == signed() => before.cloned(),
        (Some(NotedReason::Held(reason) | NotedReason::Replaced { reason, .. }), _) if is_fresh => {
            let (reason, by) = (reason.clone(), signed());
            Some(NotedReason::Replaced { reason, by })
        }
        _ => None,
    }
}

/// The reason that `node` should have now, in place of the one that it shows.
fn lost<'a>(noted: &'a NotedReason, node: &BatchNode) -> Option<&'a str> {
    let is_valid = node.responding && node.state != "invalid";
    match noted {
        NotedReason::Replaced { reason, .. } if is_valid => Some(reason),
        // An admin's DOWN has a reason and a time of its own.
        NotedReason::LeftOver(_) if node.state == "down" => Some(REBOOTED),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::nodes::parse_node;
    use super::*;

    const OURS: &str = "IDLE+DRAIN provision: install [root@1]";
    const THEIRS: &str = "IDLE+DRAIN bad DIMM [root@2]";
    const REFUSED: &str = "IDLE+DRAIN+INVALID_REG Low CPUs [slurm@3]";
    const MENDED: &str = "IDLE+DRAIN Low CPUs [slurm@3]";
    /// A time in which the daemon saw nothing.
    const GAP: &str = "";

    /// The reason that is given back after passes that saw these states and reasons.
    fn given_back(passes: &[&str]) -> Option<String> {
        let (mut noted, mut is_fresh, mut given) = (None, false, None);
        for seen in passes {
            let Some((state, reason)) = seen.split_once(' ') else {
                is_fresh = false;
                continue;
            };
            let node = parse_node(&format!(
                "n1\n CPUAlloc=0\n State={state}\n Reason={reason}"
            ))
            .node;
            noted = note(noted.as_ref(), &node, None, is_fresh, "slurm@");
            given = (noted.as_ref()).and_then(|it| lost(it, &node).map(String::from));
            is_fresh = true;
        }
        given
    }

    #[test]
    fn a_mended_node_gets_the_reason_of_whoever_held_it_last() {
        let ours = Some("provision: install");
        let gpus = "IDLE+DRAIN gres/gpu count reported lower than configured (0 < 2) [slurm@3]";
        for (passes, reason) in [
            (&[OURS, REFUSED][..], None),
            (&[OURS, REFUSED, MENDED], ours),
            (&[OURS, gpus], ours),
            (&[OURS, REFUSED, GAP, MENDED], ours),
            (&[OURS, THEIRS, REFUSED, MENDED], Some("bad DIMM")),
            (&[OURS, REFUSED, THEIRS, MENDED], Some("bad DIMM")),
            (&[OURS, "IDLE+DRAIN gres/gpu is broken [root@2]"], None),
            (&[OURS, REFUSED, "IDLE+DRAIN Low CPUs [root@4]"], None),
            (&[OURS, "IDLE+DRAIN Low CPUs, see ticket 7 [root@2]"], None),
        ] {
            assert_eq!(given_back(passes).as_deref(), reason, "{passes:?}");
        }
    }

    #[test]
    fn a_drain_that_may_have_been_an_admins_is_not_made_ours() {
        let refused_anew = "IDLE+DRAIN Low CPUs [slurm@9]";
        for passes in [
            &[REFUSED, MENDED][..],
            &[OURS, "IDLE ", REFUSED, MENDED],
            &[OURS, GAP, REFUSED, MENDED],
            &[OURS, REFUSED, GAP, refused_anew],
        ] {
            assert_eq!(given_back(passes), None, "{passes:?}");
        }
    }

    #[test]
    fn a_reason_that_outlived_its_drain_does_not_explain_a_later_down() {
        let resumed = "IDLE fan [root@1]";
        let rebooted = given_back(&[resumed, GAP, "DOWN fan [root@1]"]);
        assert_eq!(rebooted.as_deref(), Some(REBOOTED));
        assert_eq!(given_back(&[resumed, "DOWN fan [root@2]"]), None);
        assert_eq!(given_back(&[resumed, "DOWN+DRAIN fan [root@1]"]), None);
    }
}
