//! Making a node's SSH host key when it is first needed, or keeping those that it has.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use anyhow::Result;
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use super::Daemon;
use super::view::View;
use crate::inventory::Node;
use crate::render::Ssh;
use crate::services::http::Refusal;
use crate::trust::{HostKeys, KeyPair, has_old_ssh};

const KEYS_AT_ONCE: usize = 16;

pub struct Locksmith {
    keys: HostKeys,
    /// A node always waits in the same one, so a repeated request cannot make it a second key.
    lanes: [Mutex<()>; KEYS_AT_ONCE],
    hasher: RandomState,
}

impl Locksmith {
    pub fn open(state: &Path) -> Result<Self> {
        Ok(Self {
            keys: HostKeys::open(state)?,
            lanes: Default::default(),
            hasher: RandomState::new(),
        })
    }

    fn lane(&self, node: &Node) -> &Mutex<()> {
        &self.lanes[self.hasher.hash_one(&node.name) as usize % KEYS_AT_ONCE]
    }
}

impl Daemon {
    pub(super) async fn keep_host_keys(&self, node: &Node, keys: Vec<KeyPair>) -> Result<()> {
        let _turn = self.ssh.lane(node).lock().await;
        block_in_place(|| self.ssh.keys.keep(&node.name, keys))?;
        self.fleet.view().digests.forget();
        Ok(())
    }

    pub(super) fn ssh_of<'a>(&'a self, view: &'a View) -> Ssh<'a> {
        Ssh {
            keys: &self.ssh.keys,
            known_hosts: &view.known_hosts,
        }
    }

    /// Call it only inside a boot window, and first before the disk is erased.
    pub(super) async fn provide_host_key(&self, view: &View, node: &Node) -> Result<(), Refusal> {
        let ssh = &self.ssh;
        let _turn = ssh.lane(node).lock().await;
        let rsa = has_old_ssh(&view.cluster, node);
        let is_news = block_in_place(|| ssh.keys.provide(&node.name, rsa)).map_err(|error| {
            self.trouble(
                node,
                crate::lifecycle::Cause::CannotServe,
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
