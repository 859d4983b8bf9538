//! The last check of each repo's source, which serves all who waited for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;

use super::fair_queue::FairQueue;
use super::local::Outline;
use super::request::Miss;
use crate::inventory::Repo;

/// Why a source is checked.
#[derive(Clone)]
pub enum CheckReason {
    Routine,
    /// A client wants a suite or a processor that the current snapshot lacks.
    Part(String),
    /// A file of a `dir` differs from our copy, and was last changed then.
    Changed(SystemTime),
}

/// The queue for checks of sources, and what each last found.
pub struct SourceChecks {
    pub queue: FairQueue,
    /// The last check of each repo.
    pub last: Mutex<HashMap<String, SourceCheck>>,
}

/// One check of a repo's source, and its outcome.
#[derive(Clone)]
pub struct SourceCheck {
    pub repo: Repo,
    pub part: Option<String>,
    pub began: Instant,
    pub ended: Instant,
    pub outcome: Result<(), Miss>,
    pub scan: Option<Arc<Scan>>,
}

/// The last time that every file of a `dir` was compared with our copy.
pub struct Scan {
    pub outline: Outline,
    pub began: SystemTime,
    pub rests_until: Instant,
}

impl Default for SourceChecks {
    fn default() -> Self {
        Self {
            queue: FairQueue::new(1, 1),
            last: Mutex::default(),
        }
    }
}

impl CheckReason {
    pub fn part(&self) -> Option<&str> {
        match self {
            Self::Part(part) => Some(part),
            _ => None,
        }
    }
}

impl SourceCheck {
    /// Whether it stands for a request's own: it began after the request came, or failed while the
    /// request waited behind it.
    pub fn answers(&self, asked: Instant, reason: &CheckReason) -> bool {
        let covers =
            !matches!(reason, CheckReason::Changed(_)) && self.part.as_deref() == reason.part();
        (covers && self.began > asked)
            || (self.outcome == Err(Miss::Unavailable) && self.ended > asked)
    }
}
