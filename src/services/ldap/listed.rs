//! The inventory's own users and groups, as an RFC 2307 tree.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ldap3::Scope;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::entry::{Entry, index_key};
use super::filter::{Filter, Test};
use super::reply::{Answer, Memory, Outcome, code};
use super::request::Search;
use super::share::Share;
use crate::inventory::{Dn, Group, User};

/// The comparisons that a search may make on its connection's thread.
const QUICK: usize = 500;
/// The comparisons that it may make at all. Listing the most users there can be takes under half.
const MOST: usize = 1_000_000;
const TOO_LONG: Outcome = Outcome::new(
    code::ADMIN_LIMIT_EXCEEDED,
    "the filter takes too long; ask for less",
);

/// The queue for longer searches, which run one at a time in the order of their coming.
static SCANS: Semaphore = Semaphore::const_new(1);

/// The tree of users and groups, with an index.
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

    /// Answers a search, on another thread if it is long. `search` is what `request` reads as.
    pub async fn search(
        self: &Arc<Self>,
        share: &Share,
        request: &[u8],
        search: &Search<'_>,
        memory: &Memory,
    ) -> Result<Answer, Outcome> {
        match self.search_within(QUICK, search, memory) {
            Err(refusal) if refusal == TOO_LONG => {}
            found => return found,
        }
        let permit = (
            share.scan.clone().acquire_owned().await,
            SCANS.acquire().await,
        );
        let (listed, request, memory) = (self.clone(), request.to_vec(), memory.clone());
        let scan = spawn_blocking(move || {
            // It goes on even if the client abandons it.
            let _permit = permit;
            let search = Search::read(&request).map_err(|_| Outcome::UNAVAILABLE)?;
            listed.search_within(MOST, &search, &memory)
        });
        scan.await.map_err(|_| Outcome::UNAVAILABLE)?
    }

    fn search_within(
        &self,
        mut comparisons: usize,
        search: &Search,
        memory: &Memory,
    ) -> Result<Answer, Outcome> {
        if !self.names.contains(&search.base) {
            return Err(Outcome::new(code::NO_SUCH_OBJECT, ""));
        }
        let in_scope = |entry: &Entry| {
            matches!(
                (search.scope, entry.name.depth_below(&search.base)),
                (Scope::Base, Some(0)) | (Scope::OneLevel, Some(1)) | (Scope::Subtree, Some(_))
            )
        };
        let mut spend = |cost| {
            comparisons = comparisons.checked_sub(cost).ok_or(TOO_LONG)?;
            Ok::<_, Outcome>(())
        };
        let lists = self.narrow(&search.filter);
        let lists = lists.filter(|lists| total(lists) < self.entries.len());
        spend(lists.as_deref().map_or(self.entries.len(), total))?;
        let mut candidates = match lists {
            Some(lists) => lists.concat(),
            None => Vec::from_iter(0..self.entries.len()),
        };
        candidates.sort_unstable();
        candidates.dedup();
        let mut answer = Answer::default();
        for entry in candidates.into_iter().map(|at| &self.entries[at]) {
            spend(entry.cost(&search.filter))?;
            if in_scope(entry) && entry.matches(&search.filter) {
                if search.size_limit > 0 && answer.count() == search.size_limit as usize {
                    answer.outcome = Outcome::new(code::SIZE_LIMIT_EXCEEDED, "");
                    break;
                }
                spend(entry.cost_to_add(search))?;
                entry.add_to(&mut answer, search, memory)?;
            }
        }
        Ok(answer)
    }

    /// Lists that between them have every entry that can match, where the index knows.
    fn narrow(&self, filter: &Filter) -> Option<Vec<&[usize]>> {
        match filter {
            Filter::Item(attribute, Test::Equal(value) | Test::Similar(value)) => {
                let holders = self.index.get(&index_key(attribute, value));
                Some(Vec::from_iter(holders.map(Vec::as_slice)))
            }
            Filter::And(filters) => (filters.iter())
                .filter_map(|filter| self.narrow(filter))
                .min_by_key(|lists| total(lists)),
            Filter::Or(filters) => {
                let each = filters.iter().map(|filter| self.narrow(filter));
                Some(each.collect::<Option<Vec<_>>>()?.concat())
            }
            _ => None,
        }
    }
}

fn total(lists: &[&[usize]]) -> usize {
    lists.iter().map(|list| list.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::services::ldap::request::tests::search;

    #[test]
    fn look_ups_by_name_or_number_do_not_grow_with_the_users() {
        let users = (0..5000).map(|number| User {
            name: format!("u{number}"),
            uid: 1000 + number,
            gid: 100,
            full_name: "A User".into(),
            home: "/home".into(),
            shell: "/bin/sh".into(),
            ssh_keys: Vec::new(),
        });
        let listed = Listed::new(&Dn::of_domain("a"), &Vec::from_iter(users), &[]);
        let memory = Arc::new(Semaphore::new(1 << 20));
        let count = |filter: &str, comparisons| {
            let request = search("dc=a", Scope::Subtree, filter, &["uid"]);
            let found =
                listed.search_within(comparisons, &Search::read(&request).unwrap(), &memory);
            found.map(|answer| answer.count())
        };
        let either = "(&(objectClass=posixAccount)(|(uid=u7)(uidNumber=1007)(uid=u8)(uid=x)))";
        assert_eq!(count(either, QUICK), Ok(2));
        let thirty = String::from_iter((0..30).map(|number| format!("(uid=u{number})")));
        assert_eq!(count(&format!("(|{thirty})"), 2000), Ok(30));
        assert_eq!(count("(|(uid=u7)(uid=u499*))", QUICK), Err(TOO_LONG));
        assert_eq!(count("(|(uid=u7)(uid=u499*))", MOST), Ok(12));
        let long = format!("(cn=*{})", "a".repeat(30_000));
        assert_eq!(count(&long, MOST), Err(TOO_LONG));
    }
}
