//! The lab's users. The site's own directory is out of its reach, and is not asked for any.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::inventory::{DirectorySource, Group, Site, User};

const STAND_IN: &str = "rehearsal";

/// What differs from the site, if it has users at all.
pub fn substitution(site: &Site) -> Option<&'static str> {
    Some(match site.directory.as_ref()?.source {
        DirectorySource::Upstream(_) => "one user, `rehearsal`, in place of the `ldap` directory",
        DirectorySource::Listed { .. } => "that key for each of the `users` too",
    })
}

/// A file of the lab's inventory, in which `key` lets every user in.
pub fn inventory(site: &Site, key: &str) -> Option<String> {
    let accounts = match &site.directory.as_ref()?.source {
        DirectorySource::Upstream(_) => {
            json!({"users": {STAND_IN: {"uid": 2000, "ssh_keys": [key]}}})
        }
        DirectorySource::Listed { users, groups } => listed(users, groups, key),
    };
    Some(format!("{accounts:#}\n"))
}

fn listed(users: &[User], groups: &[Group], key: &str) -> Value {
    let by_gid = HashMap::<_, _>::from_iter(groups.iter().map(|group| (group.gid, &group.name)));
    let mut memberships = HashMap::<_, Vec<_>>::new();
    for group in groups {
        for member in &group.members {
            memberships.entry(member).or_default().push(&group.name);
        }
    }
    let users = users.iter().map(|user| {
        let keys = json!({
            "uid": user.uid,
            "name": user.full_name,
            "group": by_gid.get(&user.gid),
            "groups": memberships.get(&user.name),
            "home": user.home,
            "shell": user.shell,
            "ssh_keys": Vec::from_iter(user.ssh_keys.iter().map(String::as_str).chain([key])),
        });
        (&user.name, keys)
    });
    let groups = groups.iter().map(|g| (&g.name, json!({"gid": g.gid})));
    json!({"users": BTreeMap::from_iter(users), "groups": BTreeMap::from_iter(groups)})
}
