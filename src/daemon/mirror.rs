//! Which snapshot of a repo each node is on.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::task::{JoinHandle, block_in_place};

use super::Daemon;
use crate::api::{Moved, Outcome};
use crate::inventory::{Cluster, Node, Repo, RepoSource, System};
use crate::lifecycle::{Cause, Hint, Record, Records, Snapshots};
use crate::mirror::{Mirror, Miss};
use crate::services::http::mirror::Repos;
use crate::text::printable;

const ROUND: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_secs(300);

impl Repos for Daemon {
    fn mirror(&self) -> &Arc<Mirror> {
        &self.mirror
    }

    fn repo(&self, name: &str, client: Ipv4Addr) -> Option<(Repo, Option<String>)> {
        let view = self.fleet.view();
        let repo = view.cluster.site.repos.get(name)?.clone();
        let node = view.cluster.node_at(client);
        let snapshots =
            node.map(|node| self.snapshots_of(&view.cluster, node, &self.fleet.record(&node.name)));
        Some((
            repo,
            snapshots.and_then(|mut snapshots| snapshots.remove(name)),
        ))
    }

    /// A node that we installed stays on what it first used, if nothing was recorded for it.
    fn served(&self, client: Ipv4Addr, repo: &str, snapshot: &str) {
        if let Some(node) = self.fleet.view().cluster.node_at(client) {
            self.fleet
                .update(&node.name, |record, _, _, _| record.stay_on(repo, snapshot));
        }
    }

    /// Only an installer's miss is trouble; at other times it is some user's.
    fn missed(&self, client: Ipv4Addr, repo: &str, path: &str, miss: Miss) {
        let view = self.fleet.view();
        let installs = |node: &&Node| {
            let window = self.fleet.record(&node.name).window;
            window.is_some_and(|window| window.started)
        };
        let Some(node) = view.cluster.node_at(client).filter(installs) else {
            return;
        };
        self.trouble(node, Cause::PackageMissing, describe(miss, repo, path));
    }

    /// An installer tries again, and then its miss explains nothing.
    fn supplied(&self, client: Ipv4Addr, repo: &str, path: &str) {
        let view = self.fleet.view();
        let Some(node) = view.cluster.node_at(client) else {
            return;
        };
        let is_past = |hint: &Hint| {
            let is_about = |miss| hint.text == describe(miss, repo, path);
            hint.cause == Cause::PackageMissing
                && (is_about(Miss::NotFound) || is_about(Miss::Unavailable))
        };
        // A look is much cheaper than a change, and this runs for every package.
        let has_one = |records: &Records| Some(is_past(records.get(&node.name)?.hint.as_ref()?));
        if self.fleet.read(has_one) == Some(true) {
            self.fleet.update(&node.name, |record, _, _, _| {
                record.hint.take_if(|hint| is_past(hint))
            });
        }
    }
}

fn describe(miss: Miss, repo: &str, path: &str) -> String {
    let path = printable(path, 200);
    match miss {
        Miss::NotFound => format!("the repo `{repo}` has no {path}"),
        Miss::Unavailable => format!("the repo `{repo}` cannot fetch {path} from upstream"),
    }
}

impl Daemon {
    /// By repo. What is recorded for the node beats its system's pins, and those its image's.
    pub(super) fn snapshots_of(
        &self,
        cluster: &Cluster,
        node: &Node,
        record: &Record,
    ) -> Snapshots {
        let image = record.image_in_use().and_then(|hash| self.build(hash));
        let mut snapshots = image.map(|image| image.snapshots).unwrap_or_default();
        snapshots.extend(
            cluster
                .system_of(node)
                .map(|system| system.pins.clone())
                .unwrap_or_default(),
        );
        snapshots.extend(record.snapshots().cloned().unwrap_or_default());
        snapshots
    }

    /// What an install of `system` from the build `image` would be on. A `url` that has never been
    /// used is left out, so that no install waits for an uplink that it may not need. This blocks.
    pub(super) fn snapshots_for_install(
        &self,
        cluster: &Cluster,
        system: &System,
        image: &str,
    ) -> Result<Snapshots> {
        let build = self.build(image);
        let mut snapshots =
            (build.as_ref().map(|build| build.snapshots.clone())).unwrap_or_default();
        for repo in cluster.site.repos_of(system) {
            if system.pins.contains_key(&repo.name) || !snapshots.contains_key(&repo.name) {
                let target = self.target_snapshot(repo, Some(system))?;
                snapshots.extend(target.map(|id| (repo.name.clone(), id)));
            }
        }
        let gone = snapshots
            .iter()
            .find(|(repo, id)| !self.mirror.has(repo, id));
        if let Some(((repo, id), build)) = gone.zip(build) {
            let name = build.name;
            bail!(
                "{name}@{image} was built from the snapshot {repo}@{id}, which the mirror does not have; \
                 run `provision image build {name}` or import it again, and drop any pin on this build"
            );
        }
        Ok(snapshots)
    }

    pub(super) fn target_snapshot(
        &self,
        repo: &Repo,
        system: Option<&System>,
    ) -> Result<Option<String>> {
        match (
            system.and_then(|system| system.pins.get(&repo.name)),
            &repo.source,
        ) {
            (None, RepoSource::Url(_) | RepoSource::Host) => self.mirror.current_id(&repo.name),
            (pin, _) => Ok(Some(
                self.mirror
                    .snapshot(repo, pin.map(String::as_str))?
                    .id()
                    .to_owned(),
            )),
        }
    }

    /// `mirror move`. A repo without a snapshot stands for the node's target, and no repos for all
    /// that the node is on.
    pub(super) async fn move_nodes(
        &self,
        nodes: &str,
        repos: BTreeMap<String, Option<String>>,
    ) -> Result<Outcome<Moved>> {
        let view = self.fleet.view();
        let cluster = &view.cluster;
        let mut outcome = Outcome::default();
        let ticket = self.fleet.ticket();
        let _hold = block_in_place(|| {
            let hold = self.mirror.hold()?;
            for (name, id) in &repos {
                ensure!(
                    cluster.site.repos.contains_key(name),
                    "the inventory in service has no repo `{name}`"
                );
                id.as_ref()
                    .map(|id| self.mirror.load(name, id))
                    .transpose()?;
            }
            let mut targets = HashMap::new();
            for node in self.select_some(&view, nodes)? {
                match self.move_node(cluster, node, &repos, &mut targets) {
                    Ok(moves) => outcome.done.extend(moves),
                    Err(why) => outcome
                        .refused
                        .push((node.name.clone(), format!("{why:#}"))),
                }
            }
            Ok(hold)
        })?;
        self.fleet.saved(ticket).await?;
        Ok(outcome)
    }

    /// `targets` remembers what was looked up, by system and repo.
    fn move_node<'a>(
        &self,
        cluster: &'a Cluster,
        node: &Node,
        repos: &BTreeMap<String, Option<String>>,
        targets: &mut HashMap<(Option<&'a str>, &'a str), Option<String>>,
    ) -> Result<Vec<Moved>> {
        let (record, system) = (self.fleet.record(&node.name), cluster.system_of(node));
        let before = self.snapshots_of(cluster, node, &record);
        let mut moves = Vec::new();
        for (name, repo) in &cluster.site.repos {
            let to = match repos.get(name) {
                Some(Some(id)) => Some(id.clone()),
                None if !repos.is_empty() || !before.contains_key(name) => continue,
                _ => match targets.entry((system.map(|system| &*system.name), name)) {
                    Entry::Occupied(known) => known.get().clone(),
                    Entry::Vacant(new) => new.insert(self.target_snapshot(repo, system)?).clone(),
                },
            };
            moves.push(Moved {
                node: node.name.clone(),
                repo: name.clone(),
                from: before.get(name).cloned(),
                to: to.with_context(|| {
                    format!("{name} has no snapshot yet; run `provision mirror sync {name}`")
                })?,
            });
        }
        let snapshots = moves
            .iter()
            .map(|one| (one.repo.clone(), one.to.clone()))
            .collect();
        let moved = self
            .fleet
            .update(&node.name, |record, _, _, _| record.move_to(snapshots));
        moved
            .context("it has left the inventory")?
            .map_err(anyhow::Error::msg)?;
        for Moved { repo, to, .. } in moves
            .iter()
            .filter(|one| one.from.as_ref() != Some(&one.to))
        {
            self.fleet
                .annotate(&node.name, format!("moved to {repo}@{to}"));
        }
        Ok(moves)
    }

    /// This blocks.
    pub(super) fn mirror_warnings(&self, cluster: &Cluster) -> Vec<String> {
        let repos = cluster.site.repos.values();
        let mut warnings: Vec<_> = repos.flat_map(|repo| self.mirror.warnings(repo)).collect();
        for system in cluster.site.systems.values() {
            let absent = system
                .pins
                .iter()
                .filter(|(repo, id)| !self.mirror.has(repo, id));
            warnings.extend(absent.map(|(repo, id)| {
                format!(
                    "the system `{}` pins {repo}@{id}, which `provision mirror list` does not have",
                    system.name
                )
            }));
        }
        warnings
    }

    /// Looks at each repo when it is new or edited, and now and then after that.
    pub(super) async fn look_after_repos(self: Arc<Self>) {
        let mut looks: HashMap<String, (Repo, Instant, JoinHandle<()>)> = HashMap::new();
        loop {
            for (name, repo) in &self.fleet.view().cluster.site.repos {
                let due = |(seen, at, look): &(Repo, Instant, JoinHandle<()>)| {
                    look.is_finished() && (seen != repo || at.elapsed() > LOOK_EVERY)
                };
                if looks.get(name).is_none_or(due) {
                    let look = tokio::spawn(self.mirror.clone().look_after(repo.clone()));
                    looks.insert(name.clone(), (repo.clone(), Instant::now(), look));
                }
            }
            block_in_place(|| self.mirror.tidy());
            tokio::time::sleep(ROUND).await;
        }
    }
}
