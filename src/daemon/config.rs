//! Keeping running nodes on the configuration that the inventory asks for.

use std::collections::HashMap;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Daemon;
use super::once::for_rescue;
use super::view::View;
use crate::inventory::Node;
use crate::lifecycle::{Cause, ConfigStatus, Record};
use crate::render::{Disclosure, Script, Subject};
use crate::text::printable;

/// By node and whether it is adopted, the digest of its configuration under one inventory, or why it has none. A hello or a
/// `status` then renders nothing.
#[derive(Default)]
pub struct Digests(ArcSwap<Mutex<HashMap<(String, bool), Digest>>>);

type Digest = Result<String, String>;

impl Digests {
    /// For a change that is not the inventory's. A rendering under way is forgotten too.
    pub fn forget(&self) {
        self.0.store(Default::default());
    }

    fn get(&self, node: &Node, adopted: bool) -> Option<Digest> {
        let key = (node.name.clone(), adopted);
        self.0.load().lock().get(&key).cloned()
    }
}

impl Daemon {
    fn config_script(&self, view: &View, node: &Node, adopted: bool) -> Result<Script, String> {
        let mut subject = Subject::preview(&view.cluster, node, None);
        subject.ca = self.ca.load_full();
        subject.ssh = Some(self.ssh_of(view));
        let secrets = Disclosure::Secrets { node_key: "" };
        let config = match adopted {
            true => subject.declared_configuration(&view.templates, secrets),
            false => subject.configuration(&view.templates, secrets),
        };
        config.map(|config| config.script()).map_err(|error| {
            let why = format!("{error:#}");
            printable(why.lines().next().unwrap_or_default(), 300)
        })
    }

    /// Notes the digest too.
    fn render_config(&self, view: &View, node: &Node, adopted: bool) -> Result<Script, String> {
        let digests = view.digests.0.load_full();
        let script = self.config_script(view, node, adopted);
        let digest = script.as_ref().map(|script| script.digest.clone());
        let digest = digest.map_err(String::clone);
        digests.lock().insert((node.name.clone(), adopted), digest);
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
        let script = match self.fleet.record(&node.name).is_rescued() {
            true => self.config_script(view, &for_rescue(node), false),
            false => self.render_config(view, node, false),
        };
        Some(script.map_err(report).ok()?.text)
    }

    /// For a node that has signed in: shell that applies its configuration, if that is due.
    pub(super) fn due_config(&self, view: &View, node: &Node, boot: &str) -> Option<String> {
        let record = self.fleet.record(&node.name);
        let is_due = |digest: &str| record.config_is_due(digest, boot, Timestamp::now());
        let adopted = record.is_adopted();
        let settled =
            matches!(view.digests.get(node, adopted), Some(Ok(digest)) if !is_due(&digest));
        if settled || !record.takes_config() {
            return None;
        }
        let script = self.render_config(view, node, adopted).ok()?;
        is_due(&script.digest).then(|| format!("(\n{})\n", script.text))
    }

    pub(super) fn config_status(&self, node: &Node, record: &Record) -> Option<ConfigStatus> {
        record.config_status(node, || {
            let view = self.fleet.view();
            let node = view.cluster.node(&node.name).unwrap_or(node);
            let adopted = record.is_adopted();
            let render = || Ok(self.render_config(&view, node, adopted)?.digest);
            view.digests.get(node, adopted).unwrap_or_else(render)
        })
    }
}
