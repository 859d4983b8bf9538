//! Why a node cannot boot, and what to do about it.

/// Something that keeps a node from booting, with its fix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{problem}; {fix}")]
pub struct Obstacle {
    pub problem: String,
    pub fix: String,
}

impl Obstacle {
    pub fn new(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            fix: fix.into(),
        }
    }
}
