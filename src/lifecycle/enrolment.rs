//! What we have done to a node in Torque, which does not keep who did what. A stored format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Record;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Enrolment {
    /// The inventory's `batch.server` at the time.
    pub server: Option<String>,
    /// It was not there before us, so it is ours to delete.
    pub created: bool,
    /// Those that we may have set.
    pub properties: BTreeSet<String>,
    /// It has left the inventory, and we may have drained it for that.
    pub leaving: bool,
}

impl Record {
    /// Notes what we do to it in the batch system. One that was leaving is resumed.
    pub fn enrol(&mut self, enrolment: Enrolment) {
        let before = self.enrolment.take();
        self.owed_resume |= before.is_some_and(|old| old.leaving && old.server == enrolment.server);
        self.enrolment = Some(enrolment);
    }

    /// It is no longer to be in the batch system. With `leaving`, we have yet to delete it there.
    pub fn unenrol(&mut self, leaving: bool) {
        let enrolment = self.enrolment.take().filter(|_| leaving);
        self.enrolment = enrolment.map(|old| Enrolment { leaving, ..old });
    }
}
