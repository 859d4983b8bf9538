//! Which version of each repo a node is on.

use std::collections::BTreeMap;

/// Snapshot ids by repo.
pub type Snapshots = BTreeMap<String, String>;
