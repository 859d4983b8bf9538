//! The package mirror, as each node sees it.

use std::net::Ipv4Addr;
use std::sync::Arc;

use crate::daemon::state::{Fleet, Software};
use crate::inventory::{Arch, Node, Repo};
use crate::lifecycle::{Cause, Hint, Records};
use crate::mirror::{Mirror, Miss};
use crate::services::http::mirror::Repos;
use crate::text::printable;

/// Serves each node from its own snapshots, and notes what an installer did not find.
pub struct NodeRepos {
    pub fleet: Arc<Fleet>,
    pub software: Arc<Software>,
}

impl Repos for NodeRepos {
    fn mirror(&self) -> &Arc<Mirror> {
        &self.software.mirror
    }

    fn repo(&self, name: &str, client: Ipv4Addr) -> Option<(Repo, Option<String>)> {
        let view = self.fleet.view();
        let repo = view.cluster.site.repos.get(name)?.clone();
        let node = view.cluster.node_at(client);
        let snapshots = node.map(|node| {
            self.software
                .snapshots_of(&view.cluster, node, &self.fleet.record(&node.name))
        });
        Some((
            repo,
            snapshots.and_then(|mut snapshots| snapshots.remove(name)),
        ))
    }

    fn arch(&self, client: Ipv4Addr) -> Option<Arch> {
        let cluster = &self.fleet.view().cluster;
        Some(cluster.system_of(cluster.node_at(client)?)?.arch)
    }

    /// Keeps a node that we installed on what it first used, if nothing was recorded for it.
    fn served(&self, client: Ipv4Addr, repo: &str, snapshot: &str) {
        if let Some(node) = self.fleet.view().cluster.node_at(client) {
            self.fleet
                .update(&node.name, |record, _, _, _| record.stay_on(repo, snapshot));
        }
    }

    /// Reports a file that the mirror could not give. Only an installer's miss is a fault; at other
    /// times it is some user's.
    fn missed(&self, client: Ipv4Addr, repo: &str, path: &str, miss: Miss) {
        let view = self.fleet.view();
        let installs = |node: &&Node| {
            let record = self.fleet.record(&node.name);
            record.window().is_some_and(|window| window.started)
        };
        let Some(node) = view.cluster.node_at(client).filter(installs) else {
            return;
        };
        self.fleet
            .report_fault(node, Cause::PackageMissing, describe(miss, repo, path));
    }

    /// Clears the hint about a file that has now been served, since an installer tries again.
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
        // A read is much cheaper than a change, and this runs for every package.
        let has_one = |records: &Records| Some(is_past(records.get(&node.name)?.hint()?));
        if self.fleet.read(has_one) == Some(true) {
            self.fleet
                .update(&node.name, |record, _, _, _| record.clear_hint_if(is_past));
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
