//! What the batch system's controller said of itself, which its nodes must match. A stored format.

use serde::{Deserialize, Serialize};

/// The controller's last answer. Its text is safe in a shell word, a unit and a comment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controller {
    pub version: String,
    /// The account that it runs as, from which alone a node's daemon takes orders.
    pub user: String,
    pub uid: u32,
    pub gid: u32,
    /// The folders that a node's daemon needs. `%n` and `%h` stand for the node's name.
    pub folders: Vec<String>,
    /// The settings that a node's daemon reads only when it starts.
    pub plugins: String,
    /// The site's programs that nodes run before each job or task. Each may be a pattern.
    pub prologs: Vec<String>,
    /// Whether the site has something that works only for a job which the controller knows.
    pub needs_real_job: bool,
}

impl Controller {
    /// Whether a launch that worked under `before` proves nothing any more.
    pub fn launches_otherwise_than(&self, before: &Self) -> bool {
        (&self.plugins, self.uid) != (&before.plugins, before.uid)
    }

    pub fn folders_of(&self, node: &str) -> Vec<String> {
        let folders = self.folders.iter();
        let named = folders.map(|folder| folder.replace("%n", node).replace("%h", node));
        named.filter(|folder| !folder.contains('%')).collect()
    }
}

/// How a node's version is beyond what its controller talks to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    TooNew,
    /// The controller takes only so many releases before its own.
    TooOld {
        releases: usize,
    },
}

impl Mismatch {
    /// A sentence about `program` at the version `own`.
    pub fn describe(self, program: &str, own: &str, controller: &str) -> String {
        let how = match self {
            Self::TooNew => "newer".into(),
            Self::TooOld { releases } => format!("more than {releases} releases older"),
        };
        format!("{program} {own} cannot talk to the controller's {controller}, since it is {how}")
    }
}
