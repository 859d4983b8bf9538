//! The digests of nodes' configurations under one inventory, so that a hello or a `status` renders
//! nothing.

use std::collections::HashMap;

use anyhow::Result;
use arc_swap::ArcSwap;
use parking_lot::Mutex;

use crate::inventory::Node;

/// A configuration's digest, or why it cannot be rendered.
pub type Digest = Result<String, String>;

/// Digests by node, and by whether the node is adopted.
#[derive(Default)]
pub struct Digests(ArcSwap<Mutex<HashMap<(String, bool), Digest>>>);

impl Digests {
    /// Drops all digests after a change that is not the inventory's, those being rendered too.
    pub fn forget(&self) {
        self.0.store(Default::default());
    }

    pub fn get(&self, node: &Node, adopted: bool) -> Option<Digest> {
        let key = (node.name.clone(), adopted);
        self.0.load().lock().get(&key).cloned()
    }

    /// Returns what notes a digest. Call it before rendering, so that [`Self::forget`] voids that.
    pub fn recorder(&self, node: &Node, adopted: bool) -> impl FnOnce(Digest) {
        let (digests, key) = (self.0.load_full(), (node.name.clone(), adopted));
        move |digest| drop(digests.lock().insert(key, digest))
    }
}
