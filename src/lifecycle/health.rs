//! A running node: signing in, reporting, and being handed to the batch system.

use jiff::Timestamp;

use super::{Denied, Phase, Record, Report};
use crate::inventory::Node;

impl Record {
    /// The node's own system is running, so users may be too: any window closes.
    fn sign_in(&mut self, key_hash: &str, now: Timestamp) -> Result<(), Denied> {
        if (self.installed.as_ref()).is_none_or(|system| system.key_hash != key_hash) {
            return Err(Denied::WrongKey);
        }
        self.last_heard = Some(now);
        self.offline = false;
        self.hint = None;
        self.window = None;
        if self.arming.is_some() && self.phase != Phase::Armed {
            self.advance(Phase::Armed, "signed in", now);
            self.reason = Some("it netbooted, but then started its old system".into());
            self.cause = Some(super::Cause::OldSystem);
        }
        Ok(())
    }

    /// Whether its reports decide its phase. An armed or failed node waits for the admin.
    fn in_use(&self) -> bool {
        self.arming.is_none() && self.phase != Phase::Failed
    }

    /// Returns whether we want a report.
    pub fn hello(
        &mut self,
        key_hash: &str,
        node: &Node,
        boot: &str,
        now: Timestamp,
    ) -> Result<bool, Denied> {
        self.sign_in(key_hash, now)?;
        let report = self.report.as_ref().filter(|report| report.boot == boot);
        let reported = report.is_some();
        Ok(match self.phase {
            _ if !self.in_use() => false,
            // The inventory may have come to ask for more.
            Phase::Ready | Phase::HandingOver if reported => {
                report.is_some_and(|report| !report.shortfalls(&node.settings).is_empty())
            }
            Phase::Unhealthy if reported => true,
            Phase::Checking => true,
            _ => {
                self.advance(Phase::Checking, "signed in", now);
                true
            }
        })
    }

    /// With `to_batch`, a good node is ready only once the batch system has it.
    pub fn reported(
        &mut self,
        key_hash: &str,
        node: &Node,
        report: Report,
        to_batch: bool,
        now: Timestamp,
    ) -> Result<(), Denied> {
        self.sign_in(key_hash, now)?;
        let shortfalls = report.shortfalls(&node.settings);
        let same_boot = (self.report.as_ref()).is_some_and(|last| last.boot == report.boot);
        // A check's output may differ each minute, and that is no news.
        let faults = |text: &str| {
            Vec::from_iter(
                text.split("; ")
                    .map(|fault| fault.split(':').next().map(String::from)),
            )
        };
        let reason = shortfalls.join("; ");
        let same_faults = self.reason.as_deref().map(faults) == Some(faults(&reason));
        self.report = Some(report);
        match self.phase {
            _ if !self.in_use() => {}
            Phase::Unhealthy if same_faults => {}
            _ if !shortfalls.is_empty() => {
                if self.phase != Phase::Unhealthy {
                    self.advance(Phase::Unhealthy, "reported in", now);
                }
                self.reason = Some(reason);
            }
            Phase::Ready | Phase::HandingOver if same_boot => {}
            _ if to_batch => self.advance(Phase::HandingOver, "passed its checks", now),
            _ => self.advance(Phase::Ready, "passed its checks", now),
        }
        Ok(())
    }

    /// The batch system has it, or there is none to ask.
    pub fn handed_over(&mut self, now: Timestamp) {
        self.owed_resume = false;
        if self.phase == Phase::HandingOver {
            self.advance(Phase::Ready, "handed over", now);
        }
    }

    /// Why it must run no jobs, if it must not.
    pub fn hold(&self) -> Option<&str> {
        match self.phase {
            _ if self.drained.is_some() => self.drained.as_deref(),
            Phase::Declared | Phase::HandingOver | Phase::Ready => None,
            Phase::Armed | Phase::Installing | Phase::Rebooting => Some("install"),
            Phase::Booting if self.arming.is_some() => Some("install"),
            Phase::Booting | Phase::Checking => Some("waiting for its checks"),
            Phase::Unhealthy | Phase::Failed => Some(self.reason.as_deref().unwrap_or("failed")),
        }
    }
}
