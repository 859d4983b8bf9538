//! Fairshare on Slurm, which knows accounts and not groups: an account in slurmdbd for each group
//! that has a share, and one for everyone else.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::Slurm;
use crate::batch::change::Change;
use crate::batch::command::NAMES_PER_COMMAND;
use crate::inventory::{Fairshare, OTHER_USERS, Policy};

/// The organization that marks the accounts that we made.
const ORGANIZATION: &str = "provision";
const FIRST_USER: u32 = 1000;
const NOBODY: u32 = 65_534;

/// For each user, their accounts. Names are in lower case, as slurmdbd keeps them.
type Membership = BTreeMap<String, Vec<String>>;

/// What slurmdbd holds for one cluster.
#[derive(Default)]
struct Live {
    shares: BTreeMap<String, String>,
    members: Membership,
    /// Each user's default account.
    defaults: BTreeMap<String, String>,
    ours: BTreeSet<String>,
    /// The users whom an admin has given limits or a share, which a move would drop.
    limited: BTreeSet<String>,
    /// The accounts that have others below them, which would go with them.
    parents: BTreeSet<String>,
}

/// How slurmdbd's accounts and users differ from the shares in `policy`.
pub async fn changes(slurm: &Slurm, cluster: &str, policy: &Policy) -> Result<Vec<Change>> {
    let Some(fairshare) = &policy.fairshare else {
        return Ok(Vec::new());
    };
    let cluster = format!("cluster={}", cluster.to_lowercase());
    let live = live(slurm, &cluster).await.context("cannot ask slurmdbd")?;
    let shares = fairshare.shares.iter();
    let mut shares = BTreeMap::from_iter(shares.map(|(name, share)| (name.to_lowercase(), *share)));
    let rest = 100u32.saturating_sub(shares.values().sum()).max(1);
    shares.insert(OTHER_USERS.into(), rest);

    let mut wanted = membership(slurm, fairshare).await?;
    for (user, accounts) in &live.members {
        let is_ours = |name: &String| live.ours.contains(name) || shares.contains_key(name);
        if !accounts.iter().all(is_ours) || live.limited.contains(user) {
            // The admin has placed them.
            wanted.remove(user);
        } else if !wanted.contains_key(user) {
            wanted.insert(user.clone(), vec![OTHER_USERS.into()]);
        }
    }

    let mut changes = Vec::new();
    for (account, share) in &shares {
        let mut change = Change::new(format!("account {account}"));
        let (there, share) = (live.shares.get(account), share.to_string());
        if there != Some(&share) {
            change.differs("share", there.map(String::as_str), Some(&share));
            change.runs(&match there {
                None => format!("sacctmgr -i add account name={account} {cluster} organization={ORGANIZATION} fairshare={share}"),
                Some(_) => format!("sacctmgr -i modify account where name={account} {cluster} set fairshare={share}"),
            });
        }
        let joins =
            |user: &&String| has(&wanted, user, account) && !has(&live.members, user, account);
        let joining = Vec::from_iter(wanted.keys().filter(joins).map(String::as_str));
        for users in joining.chunks(NAMES_PER_COMMAND).map(|it| it.join(",")) {
            change.differs("users", None, Some(&users));
            change.runs(&format!(
                "sacctmgr -i add user name={users} account={account} {cluster}"
            ));
        }
        changes.extend((!change.diff.is_empty()).then_some(change));
    }
    changes.extend(departures(&live, &wanted, &cluster));
    for (account, share) in &live.shares {
        let stays = |user: &String| !wanted.contains_key(user) && has(&live.members, user, account);
        if live.ours.contains(account)
            && !shares.contains_key(account)
            && !live.parents.contains(account)
            && !live.members.keys().any(stays)
        {
            let mut change = Change::new(format!("account {account}"));
            change.differs("share", Some(share), None);
            change.runs(&format!(
                "sacctmgr -i delete account where name={account} {cluster}"
            ));
            changes.push(change);
        }
    }
    Ok(changes)
}

fn has(members: &Membership, user: &str, account: &String) -> bool {
    members.get(user).is_some_and(|all| all.contains(account))
}

/// Takes users out of the accounts that we made, once they have their new ones.
fn departures(live: &Live, wanted: &Membership, cluster: &str) -> Vec<Change> {
    let mut changes = Vec::new();
    for (user, accounts) in wanted {
        let old = live.members.get(user).into_iter().flatten();
        let left = old.filter(|old| live.ours.contains(*old) && !accounts.contains(old));
        let left = Vec::from_iter(left.map(String::as_str)).join(",");
        if let Some(first) = accounts.first().filter(|_| !left.is_empty()) {
            let mut change = Change::new(format!("user {user}"));
            change.differs("accounts", Some(&left), Some(&accounts.join(",")));
            if live.defaults.get(user) != Some(first) {
                change.runs(&format!(
                    "sacctmgr -i modify user where name={user} {cluster} set defaultaccount={first}"
                ));
            }
            change.runs(&format!(
                "sacctmgr -i delete user where name={user} account={left} {cluster}"
            ));
            changes.push(change);
        }
    }
    changes
}

fn rows(text: &str, separator: char) -> impl Iterator<Item = Vec<&str>> {
    (text.lines()).map(move |line| line.split(separator).collect())
}

async fn live(slurm: &Slurm, cluster: &str) -> Result<Live> {
    let mut live = Live::default();
    let show = ["sacctmgr", "--noheader", "--parsable2", "show"];
    let format = "format=account,user,fairshare,parentname,\
        grpjobs,grpsubmit,grptres,grptresmins,grpwall,maxjobs,maxsubmit,maxtres,maxtresmins,maxwall";
    let list = [&show[..], &["assoc", cluster, "woplimits", format]].concat();
    for row in rows(&slurm.run(&list).await?, '|') {
        match row[..] {
            [account, "", share, parent, ..] => {
                live.shares.insert(account.into(), share.into());
                live.parents.insert(parent.into());
            }
            [account, user, share, _, ref limits @ ..] => {
                (live.members.entry(user.into()).or_default()).push(account.into());
                if share != "1" || limits.iter().any(|limit| !limit.is_empty()) {
                    live.limited.insert(user.into());
                }
            }
            _ => {}
        }
    }
    let list = [&show[..], &["account", "format=account,organization"]].concat();
    for row in rows(&slurm.run(&list).await?, '|') {
        if let [account, ORGANIZATION] = row[..] {
            live.ours.insert(account.into());
        }
    }
    let list = [&show[..], &["user", cluster, "format=user,defaultaccount"]].concat();
    for row in rows(&slurm.run(&list).await?, '|') {
        if let [user, account] = row[..] {
            live.defaults.insert(user.into(), account.into());
        }
    }
    Ok(live)
}

/// The accounts that each user should have, by the groups in the controller's own name service.
async fn membership(slurm: &Slurm, fairshare: &Fairshare) -> Result<Membership> {
    let passwd = slurm.run(&["getent", "passwd"]).await?;
    let users = Vec::from_iter(rows(&passwd, ':').filter(|user| user.len() > 3));
    let mut members = Membership::new();
    for (group, _) in &fairshare.shares {
        let entry = slurm.run(&["getent", "group", group]).await;
        let entry = entry.with_context(|| format!("the controller knows no group `{group}`"))?;
        let entry = rows(&entry, ':').next().unwrap_or_default();
        let listed = entry.get(3).into_iter().flat_map(|list| list.split(','));
        let primary = users.iter().filter(|user| user.get(3) == entry.get(2));
        for user in listed.chain(primary.map(|user| user[0])) {
            (members.entry(user.to_lowercase()).or_default()).push(group.to_lowercase());
        }
    }
    for user in &users {
        if (user[2].parse::<u32>()).is_ok_and(|uid| uid >= FIRST_USER && uid != NOBODY) {
            let accounts = members.entry(user[0].to_lowercase());
            accounts.or_insert_with(|| vec![OTHER_USERS.into()]);
        }
    }
    // Anything else would mean something to sacctmgr.
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-.@".contains(c);
    members.retain(|user, _| !user.is_empty() && user != "root" && user.chars().all(plain));
    members.values_mut().for_each(Vec::dedup);
    Ok(members)
}
