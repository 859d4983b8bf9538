//! The lab's repos. Its server has a mirror of its own, whose upstream is the site's mirror: that
//! listens in the lab and fetches from threads outside it, and only what its snapshots list.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Rehearsal, home};
use crate::image::Image;
use crate::inventory::{self, Repo, RepoKind, Signed, System};
use crate::mirror::{self, Hold, Mirror};
use crate::services::http::mirror::Loopback;

const PORT: u16 = 8068;

impl Rehearsal<'_> {
    /// Puts the system's repos on the snapshots that a real install from `image` would be on.
    pub fn choose_snapshots(&mut self, system: &System, image: &Image, state: &Path) -> Result<()> {
        let mirror = Mirror::new(state);
        for repo in self.cluster.site.repos_of(system) {
            let name = &repo.name;
            let id = match system.pins.get(name).or(image.snapshots.get(name)) {
                Some(id) => id.clone(),
                None => mirror
                    .snapshot_for(repo, None, system.arch)?
                    .id()
                    .to_owned(),
            };
            ensure!(
                *self.snapshots.entry(name.clone()).or_insert(id.clone()) == id,
                "these nodes are on different snapshots of the repo `{name}`; rehearse them apart"
            );
        }
        Ok(())
    }

    /// The lab's `repos`.
    pub(super) fn lab_repos(&self) -> Value {
        let repos = self
            .snapshots
            .keys()
            .map(|name| (name, relayed(&self.cluster.site.repos[name])));
        json!(BTreeMap::from_iter(repos))
    }

    /// A system's `repos` in the lab.
    pub(super) fn pinned_repos(&self, system: &System) -> Value {
        let pinned =
            |repo: &Repo| Some(format!("{}@{}", repo.name, self.snapshots.get(&repo.name)?));
        self.cluster
            .site
            .repos_of(system)
            .filter_map(pinned)
            .collect()
    }
}

fn relayed(repo: &Repo) -> Value {
    let list = |items: &Vec<String>| (!items.is_empty()).then(|| items.clone());
    json!({
        "type": repo.kind.name(),
        "url": format!("http://127.0.0.1:{PORT}/mirror/{}", repo.name),
        "key": repo.key,
        "signed": (repo.kind == RepoKind::Rpm && repo.signed == Signed::Packages).then_some("packages"),
        "suites": list(&repo.suites).filter(|_| !repo.any_suite || repo.suites == ["./"]),
        "components": list(&repo.components),
        "architectures": list(&repo.architectures),
        "priority": repo.priority,
    })
}

/// The site's mirror, served inside the lab.
pub struct Relay {
    _server: Loopback,
    _hold: Hold,
}

impl Relay {
    /// Starts the mirror's threads. Call it before leaving the machine's network, in which they stay.
    pub fn start_threads() {
        mirror::runtime();
    }

    /// Serves the nodes' snapshots. Call it in the lab, once that has its inventory and its loopback.
    pub fn open(plan: &Rehearsal, state: &Path) -> Result<Option<Self>> {
        if plan.snapshots.is_empty() {
            return Ok(None);
        }
        let (outer, inner) = (Arc::new(Mirror::new(state)), Mirror::new(&home("state")));
        let _hold = outer.hold()?;
        let (_, lab) = inventory::load(&home("inventory"), &home("state"))?;
        let mut repos = Vec::new();
        for (name, id) in &plan.snapshots {
            let snapshot = outer.load(name, id)?;
            inner.adopt(&lab.site.repos[name], &snapshot)?;
            inner.copy_trees(&outer, &snapshot)?;
            repos.push((plan.cluster.site.repos[name].clone(), id.clone()));
        }
        let _server = Loopback::start_on(PORT, outer, repos)?;
        Ok(Some(Self { _server, _hold }))
    }
}
