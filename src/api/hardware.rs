//! `provision replace`, `provision manager` and `provision compare`

use serde::{Deserialize, Serialize};

/// What one run of `replace` did.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Replaced {
    pub node: String,
    pub steps: Vec<String>,
    pub warnings: Vec<String>,
    /// What kept it from its new board.
    pub refused: Vec<(String, String)>,
    /// It has its new board, and a system that should now report.
    pub will_report: bool,
}

/// What `compare --json` prints. Its texts are safe for a terminal.
#[derive(Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub differences: Vec<Difference>,
    /// How many nodes could be compared with another.
    pub compared: usize,
    pub errors: Vec<NodeError>,
}

/// Nodes that differ from their peers in one part.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub nodes: Vec<String>,
    pub profile: Option<String>,
    pub part: String,
    /// What they have, or `None` if they lack the part.
    pub value: Option<String>,
    /// What most peers have, or `None` if no value is the most common.
    pub usual: Option<Usual>,
}

/// The most common value of a part, and how many nodes have it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usual {
    pub value: Option<String>,
    pub count: usize,
}

/// Why a node's manager could not be asked.
#[derive(Debug, Serialize, Deserialize)]
pub struct NodeError {
    pub name: String,
    pub error: String,
}
