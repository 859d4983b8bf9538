//! Users whom a newer answer has shown to be disabled or gone. The answers to other searches, such
//! as one by number, are amended: without an answer, sssd would trust its own old copy.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::known::KnownAnswer;
use crate::services::ldap::disabled::{NO_SHELL, disable};
use crate::services::ldap::filter::Filter;
use crate::services::ldap::reply::{Answer, Memory, Outcome, attributes};

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Disabled,
    Gone,
}

/// The users who are disabled or gone, by their entry's name, with when that was seen.
#[derive(Clone, Default)]
pub struct Revoked(HashMap<Box<[u8]>, (Verdict, Timestamp)>);

impl Revoked {
    /// Notes the users that `new` shows to be disabled or gone. `old` was the answer to the same
    /// search.
    pub fn note(&mut self, filter: &Filter, old: Option<&KnownAnswer>, new: &KnownAnswer) {
        let mut note = |name: &[u8], verdict| self.0.insert(name.into(), (verdict, new.fetched));
        for (name, _) in new.answer.entries().filter(|it| is_disabled(it.1)) {
            note(name, Verdict::Disabled);
        }
        if new.answer.count() == 0 && is_by_identity(filter) {
            for (name, _) in old.iter().flat_map(|old| old.answer.entries()) {
                note(name, Verdict::Gone);
            }
        }
    }

    pub fn outdates(&self, known: &KnownAnswer) -> bool {
        !self.0.is_empty() && (known.answer.entries()).any(|it| self.verdict(known, it).is_some())
    }

    /// The answer as it should be now, or `None` if there is no room for the copy.
    pub fn amend(&self, known: KnownAnswer, memory: &Memory) -> Option<KnownAnswer> {
        if !self.outdates(&known) {
            return Some(known);
        }
        let mut answer = Answer::from(Outcome::SUCCESS);
        for entry @ (name, encoded) in known.answer.entries() {
            let mut attributes = attributes(encoded).ok()?;
            match self.verdict(&known, entry) {
                Some(Verdict::Gone) => continue,
                Some(Verdict::Disabled) => disable(&mut attributes),
                None => {}
            }
            let attributes = (attributes.iter())
                .map(|(name, values)| (name.as_bytes(), values.iter().map(|value| &**value)));
            answer.push(memory, name, attributes).ok()?;
        }
        Some(KnownAnswer {
            answer: answer.into(),
            // By this the file knows that its copy differs.
            fetched: known.fetched + SignedDuration::from_nanos(1),
            ..known
        })
    }

    /// Forgets the users in `done`, once the answers that it outdates have been amended.
    pub fn forget(&mut self, done: &Self) {
        self.0.retain(|name, seen| done.0.get(name) != Some(seen));
    }

    /// What `known` does not yet say of one of its entries.
    fn verdict(&self, known: &KnownAnswer, (name, attributes): (&[u8], &[u8])) -> Option<Verdict> {
        let &(verdict, seen) = self.0.get(name)?;
        let is_said = verdict == Verdict::Disabled && is_disabled(attributes);
        (seen > known.fetched && !is_said).then_some(verdict)
    }
}

fn is_disabled(attributes: &[u8]) -> bool {
    memchr::memmem::find(attributes, NO_SHELL).is_some()
}

/// Whether a filter asks for a user by name or number alone. An entry can leave any other search
/// and live on, as a group does when it loses a member.
fn is_by_identity(filter: &Filter) -> bool {
    let is = |name: &str, wanted: &str| name.eq_ignore_ascii_case(wanted);
    let identifies = |name: &str| is(name, "uid") || is(name, "uidNumber");
    filter.tests(&identifies)
        && !filter.tests(&|name| !identifies(name) && !is(name, "objectClass"))
}
