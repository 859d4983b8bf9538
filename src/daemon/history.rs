//! Recording what admins ask of the daemon.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use tokio::task::block_in_place;

use super::Daemon;
use crate::api::{Deed, Origin};
use crate::nodeset::fold;
use crate::store::{Action, History, Who};

impl Daemon {
    /// The action is on disk before it is carried out. This blocks.
    pub(super) fn begin_action(&self, who: Who, deed: &Deed) -> Action {
        let view = self.fleet.view();
        // What `@state:failed` stands for can be told only now.
        let selected = (deed.nodes.as_ref()).and_then(|nodes| self.select(&view, nodes).ok());
        let nodes = selected.filter(|nodes| !nodes.is_empty());
        let nodes = nodes.map(|nodes| fold(nodes.iter().map(|node| node.name.as_str())));
        let action = Action::begin(who, &deed.words, nodes);
        tracing::info!("{}: {}", action.who, action.action);
        self.write_action(&action);
        action
    }

    /// This blocks.
    pub(super) fn end_action(&self, mut action: Action, failure: Option<String>) {
        action.end(failure.as_deref());
        self.write_action(&action);
    }

    /// A full disk must not keep an admin from powering a rack off, so the log has to do then.
    fn write_action(&self, action: &Action) {
        if let Err(error) = History::new(&self.state_dir).write(action) {
            tracing::error!("`{}` is not recorded: {error:#}", action.action);
        }
    }

    pub(super) async fn apply_on_hangup(self: &Arc<Self>) {
        let deed = Deed::new("apply (SIGHUP)");
        let action = block_in_place(|| self.begin_action(Who::default(), &deed));
        let failure = self.apply(Origin::Files(None), false).await.err();
        block_in_place(|| self.end_action(action, failure.map(|error| format!("{error:#}"))));
    }

    /// For a start that puts another inventory in service. This blocks.
    pub(super) fn record_start(&self, apply: bool) {
        let path = self.inventory_path.lock().clone();
        let deed = Deed::new(format!("serve --inventory {}", path.display()));
        let action = self.begin_action(Who::this_process(), &deed.with("--apply", apply));
        self.end_action(action, None);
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
