//! `boot --once`

use serde::{Deserialize, Serialize};

use super::Deed;
use crate::lifecycle::OnceProposal;
use crate::nodeset::fold;

#[derive(Debug, Serialize, Deserialize)]
pub enum OnceRequest {
    /// Answered with an [`super::Outcome`] of [`OnceProposal`]s.
    Propose { nodes: String, entry: String },
    /// Answered with an [`super::Outcome`] of names.
    Arm {
        proposals: Vec<OnceProposal>,
        force: bool,
    },
    /// Answered with an [`super::Outcome`] of names, each with what was done.
    Cancel { nodes: String },
}

impl OnceRequest {
    pub(super) fn deed(&self) -> Option<Deed> {
        match self {
            Self::Propose { .. } => None,
            Self::Arm { proposals, force } => {
                let nodes = fold(proposals.iter().map(|one| one.node.as_str()));
                let entry = format!("--once {}", proposals.first()?.entry.name);
                Some((Deed::on("boot", &nodes).with(&entry, true)).with("--force", *force))
            }
            Self::Cancel { nodes } => Some(Deed::on("boot --cancel", nodes)),
        }
    }
}
