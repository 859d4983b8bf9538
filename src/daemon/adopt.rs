//! The head's part of `adopt`: a key for the node, and a place for its host keys.

use anyhow::{Context, Result, ensure};
use tokio::task::block_in_place;

use super::Daemon;
use super::admin::success;
use super::booting::random_secret;
use super::protocol::key_hash;
use super::view::View;
use crate::api::{AdoptRequest, Outcome};
use crate::inventory::Node;
use crate::lifecycle::Invitation;
use crate::render::{Disclosure, Document, Subject, shell_word};
use crate::trust::KeyPair;

impl Daemon {
    pub(super) async fn adopt(&self, request: AdoptRequest) -> Result<Vec<u8>> {
        let view = self.fleet.view();
        match request {
            AdoptRequest::Propose { nodes } => {
                success(block_in_place(|| self.propose_adoption(&view, &nodes))?)
            }
            AdoptRequest::Invite { node, configure } => {
                let node = self.select_one(&view, &node)?;
                success(self.invite(&view, node, configure).await?)
            }
            AdoptRequest::Keep { node, host_keys } => {
                let node = self.select_one(&view, &node)?;
                success(self.keep_adopted(node, host_keys).await?)
            }
        }
    }

    fn propose_adoption(&self, view: &View, nodes: &str) -> Result<Outcome<String>> {
        let mut outcome = Outcome::default();
        for node in self.select_some(view, nodes)? {
            let name = node.name.clone();
            match self.fleet.record(&name).allow_adoption(node) {
                Ok(()) => outcome.done.push(name),
                Err(why) => outcome.refused.push((name, why.into())),
            }
        }
        Ok(outcome)
    }

    async fn invite(&self, view: &View, node: &Node, configure: bool) -> Result<String> {
        let subject = Subject::preview(&view.cluster, node, None);
        let script = subject.render(&view.templates, Document::Adopt, Disclosure::Masked)?;
        let new_key = || random_secret().context("the head has no randomness");
        let (key, own_key) = (new_key()?, new_key()?);
        let invited = self.fleet.commit(&node.name, |record, gate| {
            record.allow_adoption(gate.node)?;
            record.invitation = Some(Invitation {
                key_hash: key_hash(&key),
                own_key_hash: key_hash(&own_key),
                configure,
            });
            Ok::<_, &str>(())
        });
        invited.await?;
        let [key, own_key] = [&key, &own_key].map(|key| shell_word(key));
        Ok(format!("NODE_KEY={key} OWN_KEY={own_key}\n{script}"))
    }

    async fn keep_adopted(&self, node: &Node, host_keys: Vec<KeyPair>) -> Result<()> {
        let record = self.fleet.record(&node.name);
        ensure!(
            record.installed.is_some() && record.invitation.is_none(),
            "it has not signed in here; another head may have our address"
        );
        let kept = self.keep_host_keys(node, host_keys).await;
        kept.context("it is adopted, but a reinstall would give it new host keys")
    }
}
