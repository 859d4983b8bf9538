//! A running node: signing in, reporting, and being handed to the batch system.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;

use super::table::Transition;
use super::window::Denied;
use crate::inventory::Node;
use crate::lifecycle::clock::elapsed;
use crate::lifecycle::record::Examined;
use crate::lifecycle::{
    Cause, Credential, DrainBreaker, Fields, LaunchResult, Phase, Record, Report, RolloutStage,
};

pub const LACKS_MUNGE_KEY: &str = "it lacks the new munge key";
const SPARED: &str = "left in service, because many nodes fail at once";

/// A digest of its checks and probes. If another release hashes otherwise, each node reports once
/// more.
fn commands(node: &Node) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    (&node.settings.checks, &node.settings.probes).hash(&mut hasher);
    Some(hasher.finish())
}

impl Record {
    /// Checks its key, and notes that it was heard. Its own system is running, so users may be too:
    /// any window closes.
    pub(super) fn sign_in(&mut self, key: &Credential, now: Timestamp) -> Result<(), Denied> {
        self.accept_invitation(key, now);
        self.check_key(key)?;
        self.last_heard = Some(now);
        self.offline = false;
        self.hint = None;
        self.window = None;
        self.dismiss_other_machine();
        self.kexec_netboot_missed(now);
        if self.phase != Phase::Armed {
            self.end_once("it is back in its own system", now);
        }
        if self.arming.is_some() && self.phase != Phase::Armed {
            self.advance(Transition::OldSystemReturned, now);
            self.reason = Some("it netbooted, but then started its old system".into());
            self.cause = Some(Cause::OldSystem);
        }
        Ok(())
    }

    /// Whether its reports decide its phase. An armed or failed node waits for the admin.
    fn in_use(&self) -> bool {
        !self.is_armed() && self.phase != Phase::Failed
    }

    /// Takes its agent's hello from the boot with the id `boot`. Returns whether we want a report.
    pub fn hello(
        &mut self,
        key: &Credential,
        node: &Node,
        boot: &str,
        now: Timestamp,
    ) -> Result<bool, Denied> {
        self.sign_in(key, now)?;
        self.notice_kexec(boot, now);
        self.notice_reboot(boot);
        let report = self.report.as_ref().filter(|report| report.boot == boot);
        let reported = report.is_some();
        let wanted = match self.phase {
            _ if !self.in_use() => false,
            Phase::Ready if self.has_new_board(node) => true,
            // The inventory may have come to ask for more.
            Phase::Ready | Phase::HandingOver if reported => {
                report.is_some_and(|report| !report.shortfalls(&node.settings).is_empty())
                    || self.examined.asked != commands(node)
                    || self.awaited_launch().is_some()
                    || self.rollout_stage() == RolloutStage::Checking
                    || elapsed(self.examined.at, now) >= node.settings.limits.recheck
            }
            Phase::Unhealthy if reported => true,
            Phase::Checking => true,
            _ => {
                self.advance(Transition::SignedIn, now);
                true
            }
        };
        if wanted {
            self.examined.asked = commands(node);
        }
        Ok(wanted)
    }

    /// Whether its checks and probes have just passed in this boot, and only its test launch has yet to be
    /// tried. They need not run again for that.
    pub fn lacks_only_a_launch(&self, node: &Node, boot: &str, now: Timestamp) -> bool {
        let holds = |it: &Report| {
            it.boot == boot
                && it.failed_probes.is_empty()
                && it.shortfalls(&node.settings).is_empty()
        };
        self.phase == Phase::HandingOver
            && matches!(self.awaited_launch(), Some(LaunchResult::Waiting(_)))
            && self.report.as_ref().is_some_and(holds)
            && self.examined.asked == commands(node)
            && elapsed(self.examined.at, now) < node.settings.limits.recheck
    }

    /// Takes a report that has only its test launch. Returns why that failed, if that is news.
    pub fn reported_launch(
        &mut self,
        key: &Credential,
        fields: &Fields,
        now: Timestamp,
    ) -> Result<Option<String>, Denied> {
        self.sign_in(key, now)?;
        Ok(self.launch_reported(fields))
    }

    /// Takes its agent's word on how a node action went.
    pub fn reported_action(
        &mut self,
        key: &Credential,
        said: &str,
        now: Timestamp,
    ) -> Result<(), Denied> {
        self.sign_in(key, now)?;
        self.note_action(said, now);
        Ok(())
    }

    /// Takes its report, which makes it healthy or unhealthy. With `to_batch`, a good node is ready
    /// only once the batch system has it.
    pub fn reported(
        &mut self,
        key: &Credential,
        node: &Node,
        report: Report,
        to_batch: bool,
        breaker: &mut DrainBreaker,
        now: Timestamp,
    ) -> Result<(), Denied> {
        self.sign_in(key, now)?;
        self.end_replacement(node, &report, now);
        let mut shortfalls = report.shortfalls(&node.settings);
        let same_boot = (self.report.as_ref()).is_some_and(|last| last.boot == report.boot);
        let in_service = same_boot && (self.phase == Phase::Ready || self.is_spared());
        if in_service && self.examined.asked.is_some() && self.examined.asked != commands(node) {
            // An apply came between question and answer. Its next hello asks again.
            return Ok(());
        }
        let began = |check: &String| {
            let began = self.examined.failing.get(check).copied();
            (check.clone(), began.unwrap_or(now))
        };
        let failing = BTreeMap::from_iter(report.failed_checks(&node.settings).map(began));
        let only_checks = !failing.is_empty() && failing.len() == shortfalls.len();
        let spared = to_batch && in_service && only_checks && breaker.spares(node, &failing);
        shortfalls.extend(spared.then(|| SPARED.to_owned()));
        self.examined = Examined {
            at: now,
            asked: self.examined.asked,
            failing,
            spared,
        };
        // A check's output may differ each minute, and that is no news.
        let faults = |text: &str| {
            Vec::from_iter(
                text.split("; ")
                    .map(|fault| fault.split(':').next().map(String::from)),
            )
        };
        let reason = shortfalls.join("; ");
        let same_faults = self.reason.as_deref().map(faults) == Some(faults(&reason));
        self.erased_machine.take_if(|_| !report.nics.is_empty());
        self.report = Some(report);
        match self.phase {
            _ if !self.in_use() => {}
            Phase::Unhealthy if same_faults => {}
            _ if !shortfalls.is_empty() => {
                if self.phase != Phase::Unhealthy {
                    self.advance(Transition::FellShort, now);
                }
                self.reason = Some(reason);
            }
            Phase::Ready | Phase::HandingOver if same_boot => {}
            _ => {
                // Nothing is handed over until the admin has dealt with its rollout or its board.
                let to_batch = to_batch
                    && self.rollout_stage() != RolloutStage::Failed
                    && self.replacement.is_none();
                self.advance(Transition::PassedChecks { to_batch }, now);
            }
        }
        Ok(())
    }

    /// Makes a node that passed its checks ready, now that the batch system has it or there is none
    /// to ask.
    pub fn handed_over(&mut self, now: Timestamp) {
        self.owed_resume = false;
        if self.phase == Phase::HandingOver {
            self.advance(Transition::HandedOver, now);
        }
    }

    /// Whether the drain breaker leaves it in service although a check fails.
    pub fn is_spared(&self) -> bool {
        self.phase == Phase::Unhealthy && self.examined.spared
    }

    /// Whether it has fallen short in two reports running, which is more than a slow link or mount.
    pub fn stays_unhealthy(&self) -> bool {
        self.phase == Phase::Unhealthy && self.examined.at > self.since
    }

    /// Why it must run no jobs, if it must not.
    pub fn hold(&self) -> Option<&str> {
        (self.own_hold())
            .or(self.rollout_stage().holds().then_some("rollout"))
            .or(self.munge_key_due().map(|_| LACKS_MUNGE_KEY))
    }

    fn own_hold(&self) -> Option<&str> {
        match self.phase {
            _ if self.drained.is_some() => self.drained.as_deref(),
            _ if self.once.is_some() => Some("one-off boot"),
            _ if self.replacement.is_some() => Some("board replacement"),
            _ if self.is_spared() => None,
            // It ran jobs before we knew it.
            Phase::Checking if self.is_adopted() && self.report.is_none() => None,
            _ if self.launch_failure().is_some() => Some("its test launch failed"),
            _ if self.awaited_launch().is_some() => Some("waiting for its checks"),
            Phase::Declared | Phase::HandingOver | Phase::Ready => None,
            Phase::Armed | Phase::Installing | Phase::Rebooting => Some("install"),
            Phase::Booting if self.arming.is_some() => Some("install"),
            Phase::Booting | Phase::Checking => Some("waiting for its checks"),
            Phase::Unhealthy | Phase::Failed => Some(self.reason.as_deref().unwrap_or("failed")),
        }
    }
}
