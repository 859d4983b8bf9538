//! What a node's manager did about an install.

use jiff::Timestamp;

use super::{Cause, Phase, Record};

impl Record {
    /// The wait for its boot request counts from here, however long it queued to be powered on.
    pub fn started(&mut self, step: &str, now: Timestamp) {
        if self.phase == Phase::Armed {
            // Its firmware may be quicker than its manager's answer, and have shown a fault already.
            let seen = self.hint.take_if(|hint| hint.cause != Cause::PoweredOff);
            self.advance(Phase::Armed, step, now);
            self.hint = seen;
        }
    }

    /// It stays armed, so that a reset by hand still installs it.
    pub fn not_started(&mut self, why: &str) {
        if self.phase == Phase::Armed {
            self.reason = Some(format!("not started: {why}"));
            self.cause = Some(Cause::NotStarted);
        }
    }
}
