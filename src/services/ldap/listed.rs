//! The inventory's own users and groups, as an RFC 2307 tree.

use std::collections::{HashMap, HashSet};

use ldap3::Scope;

use super::entry::{Entry, index_key};
use super::filter::{Filter, Test};
use super::reply::{Answer, Memory, Outcome, code};
use super::request::Search;
use crate::inventory::{Dn, Group, User};

/// For one search, which holds a thread that every service shares. Listing all users takes a third.
const MAX_COMPARISONS: usize = 1_000_000;

pub struct Listed {
    entries: Vec<Entry>,
    names: HashSet<Dn>,
    /// The entries that have each value of each attribute.
    index: HashMap<(String, String), Vec<usize>>,
}

impl Listed {
    pub fn new(base: &Dn, users: &[User], groups: &[Group]) -> Self {
        let unit = |name| Entry::new(base.child("ou", name), &["top", "organizationalUnit"]);
        let (people, teams) = (base.child("ou", "people"), base.child("ou", "groups"));
        let label = base.as_str().split([',', '=']).nth(1);
        let mut entries = vec![
            Entry::new(base.clone(), &["top", "domain"]).with("dc", label.as_slice()),
            unit("people").with("ou", &["people"]),
            unit("groups").with("ou", &["groups"]),
        ];
        entries.extend(users.iter().map(|user| {
            let classes = ["top", "account", "posixAccount", "ldapPublicKey"];
            Entry::new(people.child("uid", &user.name), &classes)
                .with("uid", &[&user.name])
                .with("cn", &[&user.full_name])
                .with("gecos", &[&user.full_name])
                .with("uidNumber", &[user.uid])
                .with("gidNumber", &[user.gid])
                .with("homeDirectory", &[&user.home])
                .with("loginShell", &[&user.shell])
                .with("sshPublicKey", &user.ssh_keys)
        }));
        entries.extend(groups.iter().map(|group| {
            Entry::new(teams.child("cn", &group.name), &["top", "posixGroup"])
                .with("cn", &[&group.name])
                .with("gidNumber", &[group.gid])
                .with("memberUid", &group.members)
        }));
        let mut index = HashMap::<_, Vec<_>>::new();
        for (position, entry) in entries.iter().enumerate() {
            for (attribute, values) in &entry.attributes {
                for value in values {
                    let key = index_key(attribute, value.as_bytes());
                    let holders = index.entry(key).or_default();
                    holders.extend((holders.last() != Some(&position)).then_some(position));
                }
            }
        }
        Self {
            names: entries.iter().map(|entry| entry.name.clone()).collect(),
            entries,
            index,
        }
    }

    pub fn search(&self, search: &Search, memory: &Memory) -> Result<Answer, Outcome> {
        if !self.names.contains(&search.base) {
            return Err(Outcome::new(code::NO_SUCH_OBJECT, ""));
        }
        let in_scope = |entry: &Entry| {
            matches!(
                (search.scope, entry.name.depth_below(&search.base)),
                (Scope::Base, Some(0)) | (Scope::OneLevel, Some(1)) | (Scope::Subtree, Some(_))
            )
        };
        let candidates: Vec<_> = match self.narrow(&search.filter) {
            Some(positions) => positions.iter().map(|&at| &self.entries[at]).collect(),
            None => self.entries.iter().collect(),
        };
        let (mut answer, mut comparisons) = (Answer::default(), 0);
        for entry in candidates {
            comparisons += entry.cost(&search.filter);
            if comparisons > MAX_COMPARISONS {
                let text = "the filter takes too long; ask for less";
                return Err(Outcome::new(code::ADMIN_LIMIT_EXCEEDED, text));
            }
            if in_scope(entry) && entry.matches(&search.filter) {
                if search.size_limit > 0 && answer.count() == search.size_limit as usize {
                    answer.outcome = Outcome::new(code::SIZE_LIMIT_EXCEEDED, "");
                    break;
                }
                entry.add_to(&mut answer, search, memory)?;
            }
        }
        Ok(answer)
    }

    /// The only entries that can match, where the index knows.
    fn narrow(&self, filter: &Filter) -> Option<&[usize]> {
        match filter {
            Filter::Item(attribute, Test::Equal(value)) => {
                let holders = self.index.get(&index_key(attribute, value));
                Some(holders.map_or(&[], Vec::as_slice))
            }
            Filter::And(filters) => (filters.iter())
                .filter_map(|filter| self.narrow(filter))
                .min_by_key(|holders| holders.len()),
            _ => None,
        }
    }
}
