//! Making a node's SSH host key when it is first needed, or keeping those that it has.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use crate::daemon::state::{Fleet, View};
use crate::inventory::Node;
use crate::lifecycle::Cause;
use crate::render::Ssh;
use crate::services::http::Refusal;
use crate::trust::{HostKeys, KeyPair, has_old_ssh};

const KEYS_AT_ONCE: usize = 16;

/// Issues and keeps nodes' SSH host keys.
pub struct HostKeyIssuer {
    fleet: Arc<Fleet>,
    keys: HostKeys,
    /// Locks, of which a node always takes the same, so a repeated request cannot make it a second
    /// key.
    lanes: [Mutex<()>; KEYS_AT_ONCE],
    hasher: RandomState,
}

impl HostKeyIssuer {
    pub fn open(state: &Path, fleet: &Arc<Fleet>) -> Result<Self> {
        Ok(Self {
            fleet: fleet.clone(),
            keys: HostKeys::open(state)?,
            lanes: Default::default(),
            hasher: RandomState::new(),
        })
    }

    fn lane(&self, node: &Node) -> &Mutex<()> {
        &self.lanes[self.hasher.hash_one(&node.name) as usize % KEYS_AT_ONCE]
    }

    /// Keeps the keys that an adopted node has, for its later installs.
    pub async fn keep(&self, node: &Node, keys: Vec<KeyPair>) -> Result<()> {
        let _turn = self.lane(node).lock().await;
        block_in_place(|| self.keys.keep(&node.name, keys))?;
        self.fleet.view().digests.forget();
        Ok(())
    }

    /// The keys and known hosts that templates are rendered with.
    pub fn ssh_of<'a>(&'a self, view: &'a View) -> Ssh<'a> {
        Ssh {
            keys: &self.keys,
            known_hosts: &view.known_hosts,
        }
    }

    /// Makes the node's key if it has none. Call it only inside a boot window, and first before the
    /// disk is erased.
    pub async fn provide(&self, view: &View, node: &Node) -> Result<(), Refusal> {
        let _turn = self.lane(node).lock().await;
        let rsa = has_old_ssh(&view.cluster, node);
        let is_news = block_in_place(|| self.keys.provide(&node.name, rsa)).map_err(|error| {
            self.fleet.report_fault(
                node,
                Cause::CannotServe,
                format!("it has no SSH host key: {error:#}"),
            );
            Refusal::Unavailable
        })?;
        if is_news {
            // Every node's known_hosts gains a line.
            self.fleet.view().digests.forget();
        }
        Ok(())
    }
}
