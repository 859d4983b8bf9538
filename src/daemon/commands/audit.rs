//! Recording what admins ask of the daemon, for `history`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use tokio::task::block_in_place;

use crate::api::AuditEntry;
use crate::daemon::state::{Fleet, Selector};
use crate::nodeset::fold;
use crate::store::{Action, History, Who};

/// Writes each action before it is carried out, and again with its outcome.
pub struct Audit {
    pub state_dir: PathBuf,
    pub fleet: Arc<Fleet>,
    pub selector: Arc<Selector>,
}

impl Audit {
    /// Runs `work`, and records it. `failure` tells from its result what went wrong, if anything
    /// did.
    pub async fn record<T>(
        &self,
        who: Who,
        entry: &AuditEntry,
        work: impl Future<Output = T>,
        failure: impl FnOnce(&T) -> Option<String>,
    ) -> T {
        let mut action = block_in_place(|| self.begin(who, entry));
        let result = work.await;
        action.end(failure(&result).as_deref());
        block_in_place(|| self.write(&action));
        result
    }

    fn begin(&self, who: Who, entry: &AuditEntry) -> Action {
        let view = self.fleet.view();
        // What `@state:failed` stands for can be told only now.
        let selected =
            (entry.nodes.as_ref()).and_then(|nodes| self.selector.select(&view, nodes).ok());
        let nodes = selected.filter(|nodes| !nodes.is_empty());
        let nodes = nodes.map(|nodes| fold(nodes.iter().map(|node| node.name.as_str())));
        let action = Action::begin(who, &entry.words, nodes);
        tracing::info!("{}: {}", action.who, action.action);
        self.write(&action);
        action
    }

    /// Writes an action to the history. A failure is only logged, since a full disk must not keep
    /// an admin from powering a rack off.
    fn write(&self, action: &Action) {
        if let Err(error) = History::new(&self.state_dir).write(action) {
            tracing::error!("`{}` is not recorded: {error:#}", action.action);
        }
    }
}

/// The error, or the nodes that an answer lists as `refused` or with an `error`.
pub fn failure_in(answer: &Result<Vec<u8>>) -> Option<String> {
    let answer: Value = match answer {
        Ok(bytes) => serde_json::from_slice(bytes).ok()?,
        Err(error) => return Some(format!("{error:#}")),
    };
    let list = |key: &str| answer["Ok"][key].as_array().into_iter().flatten();
    let refused = list("refused").map(|pair| (&pair[0], &pair[1]));
    let failed = list("nodes").map(|node| (&node["name"], &node["error"]));
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for (name, why) in refused.chain(failed) {
        if let (Some(name), Some(why)) = (name.as_str(), why.as_str()) {
            by_cause.entry(why).or_default().push(name);
        }
    }
    let causes = by_cause.into_iter();
    let causes = Vec::from_iter(causes.map(|(why, names)| format!("{}: {why}", fold(names))));
    (!causes.is_empty()).then(|| causes.join("; "))
}
