//! A start that leaves the firmware out. A stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A node's kexec, from the choice of it until the new kernel is heard from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Kexec {
    pub step: KexecStep,
    pub since: Timestamp,
    /// It can be power-cycled if the kexec fails.
    pub has_manager: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum KexecStep {
    Due,
    /// Its agent has the kernel and initrd of its netboot.
    Fetched,
    /// `boot` is the one in which its agent was told. An installer has none.
    Started {
        boot: Option<String>,
    },
    /// It goes through its firmware instead.
    GivenUp {
        why: String,
        /// It had been started, so another would hardly do better.
        was_started: bool,
        /// The power order that resets it.
        power: Option<i64>,
    },
}

/// What a node's agent is to do for a kexec.
#[derive(Debug, PartialEq)]
pub enum KexecErrand {
    /// Fetch the kernel and initrd of this build. No window is open yet.
    Fetch(String),
    /// Start them. Its boot window has just opened.
    Netboot,
    /// Start what the loader on its disk would.
    OwnKernel,
}

impl Kexec {
    pub fn is_started(&self) -> bool {
        matches!(self.step, KexecStep::Started { .. })
    }

    pub fn why_given_up(&self) -> Option<&str> {
        match &self.step {
            KexecStep::GivenUp { why, .. } => Some(why),
            _ => None,
        }
    }
}
