//! A drain that lasts until an admin resumes the node.

use crate::lifecycle::Record;

impl Record {
    /// Keeps it out of service for this reason, until [`Self::resume`].
    pub fn drain(&mut self, reason: String) {
        self.drained = Some(reason);
    }

    /// Drains it, unless it is drained already and so has a reason.
    pub fn keep_drained(&mut self, reason: String) {
        self.drained.get_or_insert(reason);
    }

    /// Ends the drain. The hand-off then resumes the node, if nothing else holds it.
    pub fn resume(&mut self) {
        (self.drained, self.owed_resume) = (None, true);
    }
}
