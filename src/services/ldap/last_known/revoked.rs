//! Entries that a newer answer has shown to be disabled or gone. The answers to other searches,
//! such as one by number, still have them as they were.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::Known;
use crate::services::ldap::disabled::NO_SHELL;

/// By name, when that was seen.
#[derive(Clone, Default)]
pub struct Revoked(HashMap<Box<[u8]>, Timestamp>);

impl Revoked {
    /// `old` was the answer to the same search.
    pub fn note(&mut self, old: Option<&Known>, new: &Known) {
        let mut gone = HashSet::new();
        gone.extend(
            old.iter()
                .flat_map(|old| old.answer.entries())
                .map(|it| it.0),
        );
        for (name, attributes) in new.answer.entries() {
            gone.remove(name);
            if is_disabled(attributes) {
                self.0.insert(name.into(), new.fetched);
            }
        }
        (self.0).extend(gone.into_iter().map(|name| (name.into(), new.fetched)));
    }

    pub fn outdates(&self, known: &Known) -> bool {
        let is_outdated = |(name, attributes)| {
            self.0.get(name).is_some_and(|&seen| seen > known.fetched) && !is_disabled(attributes)
        };
        !self.0.is_empty() && known.answer.entries().any(is_outdated)
    }

    /// The answers that `done` outdates have been dropped.
    pub fn forget(&mut self, done: &Self) {
        self.0.retain(|name, seen| done.0.get(name) != Some(seen));
    }
}

fn is_disabled(attributes: &[u8]) -> bool {
    memchr::memmem::find(attributes, NO_SHELL).is_some()
}
