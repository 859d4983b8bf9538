//! Noting what we do to a node in a batch system that does not keep who did what.

use crate::lifecycle::{Enrolment, NotedReason, Record};

impl Record {
    /// Notes what we do to it in the batch system. One that was leaving is resumed.
    pub fn enrol(&mut self, enrolment: Enrolment) {
        let before = self.enrolment.take();
        self.owed_resume |= before.is_some_and(|old| old.leaving && old.server == enrolment.server);
        self.enrolment = Some(enrolment);
    }

    /// Notes that it is no longer to be in the batch system. With `leaving`, we have yet to delete
    /// it there.
    pub fn unenrol(&mut self, leaving: bool) {
        let enrolment = self.enrolment.take().filter(|_| leaving);
        self.enrolment = enrolment.map(|old| Enrolment { leaving, ..old });
    }

    pub fn note_reason(&mut self, reason: Option<NotedReason>) {
        self.noted_reason = reason.map(Box::new);
    }
}
