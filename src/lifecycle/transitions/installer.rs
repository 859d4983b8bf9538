//! What a distribution's own installer may do from any port, since it cannot choose one.

use std::time::Duration;

use jiff::Timestamp;

use super::window::Denied;
use crate::lifecycle::clock::elapsed;
use crate::lifecycle::{Phase, Record, Window};

/// How long an installer may log after its last request, since the lines that say why it failed
/// come then.
const LAST_WORDS: Duration = Duration::from_secs(120);

impl Record {
    /// Admits a request for the answer file. Only the first request counts as a step, so repeating
    /// it keeps no window open.
    pub fn ask_for_answers(&mut self, token: &str, now: Timestamp) -> Result<Window, Denied> {
        let window = self.clone().enter(token, now)?.clone();
        if !self.is_rescued() && (window.diskless || self.arming.is_none()) {
            return Err(Denied::NotArmed);
        }
        if self.phase == Phase::Booting {
            self.progress(token, "fetching its answer file", now)?;
        }
        Ok(window)
    }

    /// Whether its syslog lines are an installer's now. At any other time they would be some
    /// user's, and push out the installer's.
    pub fn may_log(&self, now: Timestamp) -> bool {
        match &self.window {
            Some(window) => window.kernel && window.initrd,
            None => {
                matches!(self.phase, Phase::Failed | Phase::Rebooting)
                    && elapsed(self.since, now) < LAST_WORDS
            }
        }
    }

    /// Keeps its window open while its installer logs. Packages can take hours, with no hook in
    /// between; such a node shows as stalled, but is not cut off.
    pub fn installer_logged(&mut self, now: Timestamp) {
        if self.erased
            && self.phase == Phase::Installing
            && let Some(window) = &mut self.window
        {
            window.active = now;
        }
    }
}
