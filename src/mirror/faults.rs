//! What has gone wrong with each repo.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::waits::Waits;

/// Each repo's faults, for `status`.
#[derive(Default)]
pub struct Faults {
    /// The last fault of each repo.
    pub failed: Mutex<HashMap<String, Fault>>,
    pub unreachable: Mutex<HashMap<String, String>>,
    pub waits: Mutex<HashMap<String, Waits>>,
}

/// A failed download or snapshot.
#[derive(Clone)]
pub struct Fault {
    pub why: String,
    /// The snapshot that was current then.
    pub current: Option<String>,
    /// Upstream lacks a file or has a forged one, and that other files arrive says nothing against it.
    pub lasting: bool,
}
