//! All that we have learned about one node. This is a stored format: a new field needs a
//! default, and none is renamed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cause, Hint, Order, Report, Snapshots, Trail};
use crate::inventory::HardwareAddress;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub phase: Phase,
    /// The last step that worked, and when.
    pub step: String,
    pub since: Timestamp,
    /// Why it is in this phase, where that is not the usual way.
    pub reason: Option<String>,
    /// The kind of that reason, where it is a fault that no report shows.
    pub cause: Option<Cause>,
    /// Trouble seen on the wire. Anyone could have sent it, so nothing is decided by it.
    pub hint: Option<Hint>,
    pub trail: Trail,
    /// When it was last armed.
    pub armed_at: Option<Timestamp>,
    pub arming: Option<Box<Arming>>,
    pub once: Option<Box<super::once::Once>>,
    pub invitation: Option<super::Invitation>,
    pub window: Option<Box<Window>>,
    /// The token of the window that the node closed last, so that it can repeat that request.
    pub closed_token: Option<String>,
    pub timing: super::Timing,
    /// An installer began to write the disk and did not finish.
    pub erased: bool,
    /// The machine on which that was, until it reports.
    pub erased_machine: Option<Box<super::Identity>>,
    pub power: Option<Box<super::PowerOrder>>,
    pub installed: Option<Installed>,
    pub report: Option<Report>,
    pub config: super::Configured,
    pub last_heard: Option<Timestamp>,
    pub offline: bool,
    /// The reason of an admin's `drain`, until `resume`.
    pub drained: Option<String>,
    pub replacement: Option<super::replacement::Replacement>,
    /// When a replacement ended before `replace` was run again.
    pub replaced_unasked: Option<Timestamp>,
    pub enrolment: Option<super::Enrolment>,
    pub examined: super::health::Examined,
    /// Its part in the last rollout that took it.
    pub turn: Option<Box<super::Turn>>,
    /// We drained it for an install that did not happen, and it will never report to us.
    pub owed_resume: bool,
}

/// By node. Records, and their parts that are usually absent, are boxed to keep thousands small.
pub type Records = std::collections::HashMap<String, Box<Record>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Declared,
    Armed,
    Booting,
    Installing,
    Rebooting,
    /// It has signed in, and its report is due.
    Checking,
    /// Its report is good, and the batch system has yet to confirm it.
    HandingOver,
    Ready,
    Unhealthy,
    Failed,
}

/// An admin's consent to one install.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arming {
    pub order: Order,
    /// The build or the installer that was the target when the admin asked.
    pub image: String,
    /// The repos as they were when the admin asked.
    #[serde(default)]
    pub snapshots: Snapshots,
    pub expires: Timestamp,
    pub attempts: u32,
    /// The admin gave `--force`.
    #[serde(default)]
    pub force: bool,
}

/// The time in which a booting node may fetch its secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub token: String,
    pub image: String,
    pub diskless: bool,
    /// The port from which the firmware asked last.
    pub mac: Option<HardwareAddress>,
    /// Delivered since the firmware last asked.
    pub kernel: bool,
    pub initrd: bool,
    /// Both were delivered at some time. A late copy of a firmware's request does not undo that.
    #[serde(default)]
    pub started: bool,
    pub active: Timestamp,
    /// The hash of the key it was given last. The old key holds until the window ends well.
    pub next_key: Option<String>,
}

/// The system that has its key, on disk or in memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    /// We did not install it, and `image` is empty.
    #[serde(default)]
    pub adopted: bool,
    pub image: String,
    #[serde(default)]
    pub snapshots: Snapshots,
    pub key_hash: String,
    pub at: Timestamp,
}

impl Installed {
    /// The hash of its image, or the id of its installer.
    pub fn source(&self) -> Option<&str> {
        (!self.adopted).then_some(&self.image)
    }
}

impl Record {
    /// For an install or a one-off boot.
    pub fn is_armed(&self) -> bool {
        self.arming.is_some() || self.once.is_some()
    }

    pub(super) fn advance(&mut self, phase: Phase, step: impl Into<String>, now: Timestamp) {
        self.phase = phase;
        self.step = step.into();
        self.timing.reached(phase, &self.step, now);
        self.since = now;
        self.reason = None;
        self.cause = None;
        self.hint = None;
        self.trail = Trail::default();
    }

    /// Keeps the last step, which tells how far the node came.
    pub(super) fn fail(&mut self, cause: Cause, reason: String, now: Timestamp) {
        self.phase = Phase::Failed;
        self.timing.stop(now);
        self.since = now;
        self.reason = Some(reason);
        self.cause = Some(cause);
        (self.arming, self.once) = (None, None);
        self.window = None;
        self.call_off_start();
    }
}

/// A clock that was set back makes nothing overdue.
pub(super) fn elapsed(since: Timestamp, now: Timestamp) -> std::time::Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}
