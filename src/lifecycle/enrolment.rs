//! What we have done to a node in Torque, which does not keep who did what. A stored format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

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
