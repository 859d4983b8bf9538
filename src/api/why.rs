//! `provision why`

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::lifecycle::{Cause, State};

/// What `why --json` prints. Its texts are safe for a terminal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub node: String,
    pub time: Timestamp,
    pub state: State,
    /// `None` while nothing is wrong or overdue.
    pub cause: Option<Cause>,
    /// The cause in words, or else how things stand.
    pub summary: String,
    /// The last thing that worked, and when the step that it belongs to began.
    pub step: Option<String>,
    pub since: Option<Timestamp>,
    /// What should follow that.
    pub expected: Option<String>,
    pub advice: Option<String>,
    /// Commands to try, the most telling first.
    pub commands: Vec<String>,
    pub evidence: Vec<Quote>,
}

/// A line that someone else said or logged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quote {
    /// `timeline`, `installer`, `console`, `manager`, `events`, `dhcp` or `batch`. More may come.
    pub source: String,
    pub time: Option<Timestamp>,
    pub text: String,
}
