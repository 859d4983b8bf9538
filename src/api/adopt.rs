//! `adopt`. The command has the admin's SSH keys, so it is the one that reaches the nodes.

use serde::{Deserialize, Serialize};

use super::Deed;
use crate::trust::KeyPair;

#[derive(Debug, Serialize, Deserialize)]
pub enum AdoptRequest {
    /// Answered with an [`super::Outcome`] of names.
    Propose { nodes: String },
    /// Answered with the script to run on the node, which holds its key.
    Invite { node: String, configure: bool },
    /// Answered with nothing, if the node has signed in.
    Keep {
        node: String,
        host_keys: Vec<KeyPair>,
    },
}

impl AdoptRequest {
    pub(super) fn deed(&self) -> Option<Deed> {
        match self {
            Self::Propose { .. } | Self::Keep { .. } => None,
            Self::Invite { node, configure } => {
                Some(Deed::on("adopt", node).with("--configure", *configure))
            }
        }
    }
}
