//! Keeping running nodes on the configuration that the inventory asks for.

use std::collections::HashMap;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Daemon;
use super::view::View;
use crate::inventory::Node;
use crate::lifecycle::{Cause, ConfigStatus, Record};
use crate::render::{Disclosure, Script, Subject};
use crate::text::printable;

/// By node, the digest of its configuration under one inventory, or why it has none. A hello or a
/// `status` then renders nothing.
#[derive(Default)]
pub struct Digests(ArcSwap<Mutex<HashMap<String, Result<String, String>>>>);

impl Digests {
    /// For a change that is not the inventory's. A rendering under way is forgotten too.
    pub fn forget(&self) {
        self.0.store(Default::default());
    }

    fn get(&self, node: &Node) -> Option<Result<String, String>> {
        self.0.load().lock().get(&node.name).cloned()
    }
}

impl Daemon {
    fn render_config(&self, view: &View, node: &Node) -> Result<Script, String> {
        let digests = view.digests.0.load_full();
        let mut subject = Subject::preview(&view.cluster, node, None);
        subject.ca = self.ca.load_full();
        subject.ssh = Some(self.ssh_of(view));
        let config = subject.configuration(&view.templates, Disclosure::Secrets { node_key: "" });
        let script = config.map(|config| config.script()).map_err(|error| {
            let why = format!("{error:#}");
            printable(why.lines().next().unwrap_or_default(), 300)
        });
        let digest = script.as_ref().map(|script| script.digest.clone());
        let digest = digest.map_err(String::clone);
        digests.lock().insert(node.name.clone(), digest);
        script
    }

    /// For an installer. If there is none, `status` and the log say why.
    pub(super) fn serve_config_script(&self, view: &View, node: &Node) -> Option<String> {
        let report = |why| {
            self.trouble(
                node,
                Cause::CannotServe,
                format!("cannot serve `config`: {why}"),
            )
        };
        let script = self.render_config(view, node).map_err(report).ok()?;
        Some(script.text)
    }

    /// For a node that has signed in: shell that applies its configuration, if that is due.
    pub(super) fn due_config(&self, view: &View, node: &Node, boot: &str) -> Option<String> {
        let record = self.fleet.record(&node.name);
        let is_due = |digest: &str| record.config_is_due(digest, boot, Timestamp::now());
        let settled = matches!(view.digests.get(node), Some(Ok(digest)) if !is_due(&digest));
        if settled || !record.takes_config() {
            return None;
        }
        let script = self.render_config(view, node).ok()?;
        is_due(&script.digest).then(|| format!("(\n{})\n", script.text))
    }

    pub(super) fn config_status(&self, node: &Node, record: &Record) -> Option<ConfigStatus> {
        record.config_status(node, || {
            let view = self.fleet.view();
            let node = view.cluster.node(&node.name).unwrap_or(node);
            let render = || self.render_config(&view, node).map(|script| script.digest);
            view.digests.get(node).unwrap_or_else(render)
        })
    }
}
