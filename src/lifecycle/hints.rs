//! What is noted beside a node's state. Anyone could have caused it, so it decides nothing.

use super::{Cause, Hint, Record, Stage};

/// Marks the hints that the next `discover` replaces. It is stored with them.
const FROM_DISCOVERY: &str = "discover: ";

impl Record {
    /// Sets what `status` shows beside its state, until it next gets further.
    pub fn set_hint(&mut self, hint: Hint) {
        self.hint = Some(hint);
    }

    pub fn clear_hint_if(&mut self, is_past: impl FnOnce(&Hint) -> bool) {
        self.hint.take_if(|hint| is_past(hint));
    }

    /// Notes why discovery could not bind it, or with `None` takes that back.
    pub fn set_discovery_hint(&mut self, fault: Option<(Cause, &str)>) {
        match fault {
            Some((cause, text)) => self.set_hint(cause.because(format!("{FROM_DISCOVERY}{text}"))),
            None => self.clear_hint_if(|hint| hint.text.starts_with(FROM_DISCOVERY)),
        }
    }

    /// What [`Self::set_discovery_hint`] noted.
    pub fn discovery_fault(&self) -> Option<&str> {
        self.hint.as_ref()?.text.strip_prefix(FROM_DISCOVERY)
    }

    /// Notes how far its netboot has come.
    pub fn reached(&mut self, stage: Stage) {
        self.trail.reached(stage);
    }

    /// Notes a package that its installer found in no repo.
    pub fn missed_package(&mut self, package: String) {
        self.trail.package = Some(package);
    }
}
