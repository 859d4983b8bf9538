//! `provision doctor`

use serde::{Deserialize, Serialize};

use crate::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum HeadCheck {
    Inventory,
    Addresses,
    Ports,
    Firewall,
    Dhcp,
    Neighbours,
    Disk,
    Clock,
    Loaders,
    Secrets,
    Repos,
    Directory,
    Managers,
    Batch,
}

/// How grave a remark is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Ok,
    /// There is nothing to check, or no way to.
    Skipped,
    Warning,
    Problem,
}

/// One thing that a check found. Its texts are safe to print.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remark {
    pub result: Grade,
    pub message: String,
    /// What to do about it. Every warning and every problem has one.
    pub fix: Option<String>,
}

impl Remark {
    pub fn ok(message: impl AsRef<str>) -> Self {
        Self::new(Grade::Ok, message.as_ref(), None)
    }

    pub fn skipped(message: impl AsRef<str>) -> Self {
        Self::new(Grade::Skipped, message.as_ref(), None)
    }

    pub fn warning(message: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self::new(Grade::Warning, message.as_ref(), Some(fix.as_ref()))
    }

    pub fn problem(message: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self::new(Grade::Problem, message.as_ref(), Some(fix.as_ref()))
    }

    /// Turns it into a warning, if there is a reason to take it more lightly.
    pub fn only_a_warning_if(mut self, bearable: bool) -> Self {
        if bearable {
            self.result = Grade::Warning;
        }
        self
    }

    fn new(result: Grade, message: &str, fix: Option<&str>) -> Self {
        Self {
            result,
            message: printable(message, 1000),
            fix: fix.map(|fix| printable(fix, 1000)),
        }
    }
}
