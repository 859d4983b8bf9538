//! All that we have learned about one node. This is a stored format: a new field needs a
//! default, and none is renamed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::bios::BiosOrder;
use super::kexec::Kexec;
use super::key::KeyChange;
use super::once::Once;
use super::order::LocalDisk;
use super::tpm::{Challenge, Tpm};
use super::{
    BootTrace, Cause, Configured, Hint, Identity, Launch, Order, Phase, PowerOrder, Report,
    RolloutProgress, Snapshots, Timing,
};
use crate::inventory::{Channel, Disk, HardwareAddress};

/// One node's record. Its fields are closed, so that it changes only through the life cycle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub(super) phase: Phase,
    /// The last step that worked, and when.
    pub(super) step: String,
    pub(super) since: Timestamp,
    /// Why it is in this phase, where that is not the usual way.
    pub(super) reason: Option<String>,
    /// The kind of that reason, where it is a fault that no report shows.
    pub(super) cause: Option<Cause>,
    /// A fault seen on the wire. Anyone could have sent it, so nothing is decided by it.
    pub(super) hint: Option<Hint>,
    /// How far its netboot has come. A renamed field is stored under the key that `serde` gives.
    #[serde(rename = "trail")]
    pub(super) trace: BootTrace,
    /// When it was last armed.
    pub(super) armed_at: Option<Timestamp>,
    pub(super) arming: Option<Box<Arming>>,
    pub(super) once: Option<Box<Once>>,
    pub(super) invitation: Option<Invitation>,
    pub(super) window: Option<Box<Window>>,
    /// The token of the window that the node closed last, so that it can repeat that request.
    pub(super) closed_token: Option<String>,
    pub(super) timing: Timing,
    /// An installer began to write the disk and did not finish.
    pub(super) erased: bool,
    /// The machine on which that was, until it reports.
    pub(super) erased_machine: Option<Box<Identity>>,
    pub(super) power: Option<Box<PowerOrder>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) bios: Option<Box<BiosOrder>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) kexec: Option<Box<Kexec>>,
    pub(super) installed: Option<Installed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tpm: Option<Box<Tpm>>,
    /// The local partitions that an install has made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) local_disk: Option<Box<LocalDisk>>,
    pub(super) report: Option<Report>,
    pub(super) launch: Option<Box<Launch>>,
    pub(super) config: Configured,
    pub(super) last_heard: Option<Timestamp>,
    pub(super) offline: bool,
    /// The reason of an admin's `drain`, until `resume`.
    pub(super) drained: Option<String>,
    pub(super) replacement: Option<Replacement>,
    /// When a replacement ended before `replace` was run again.
    pub(super) replaced_unasked: Option<Timestamp>,
    pub(super) enrolment: Option<Enrolment>,
    pub(super) noted_reason: Option<Box<NotedReason>>,
    pub(super) examined: Examined,
    /// Its part in the last rollout that took it.
    #[serde(rename = "turn")]
    pub(super) rollout_progress: Option<Box<RolloutProgress>>,
    /// It is to be resumed in the batch system although no report may come, as after an install
    /// that did not happen.
    pub(super) owed_resume: bool,
    /// The fingerprint of a munge key that it has yet to take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) munge_key_due: Option<String>,
}

/// All records, by node. They, and their parts that are usually absent, are boxed to keep thousands
/// small.
pub type Records = std::collections::HashMap<String, Box<Record>>;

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
    /// The admin agreed that a diskless node's disk is erased for its local partitions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub makes_local: bool,
}

/// A boot window: the time in which a booting node may fetch its secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub token: String,
    pub image: String,
    pub diskless: bool,
    /// The port from which the firmware asked last.
    pub mac: Option<HardwareAddress>,
    /// Whether each file was delivered since the firmware last asked.
    pub kernel: bool,
    pub initrd: bool,
    /// Both were delivered at some time. A late copy of a firmware's request does not undo that.
    #[serde(default)]
    pub started: bool,
    /// When the node last used the window.
    pub active: Timestamp,
    /// The hash of the key it was given last. The old key holds until the window ends well.
    pub next_key: Option<String>,
    /// How that key was sent.
    #[serde(default)]
    pub channel: Channel,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) challenge: Option<Challenge>,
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
    /// How that key was given to it, and so how it may sign in.
    #[serde(default)]
    pub channel: Channel,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_change: Option<Box<KeyChange>>,
    pub at: Timestamp,
}

impl Installed {
    /// The hash of its image, or the id of its installer.
    pub fn source(&self) -> Option<&str> {
        (!self.adopted).then_some(&self.image)
    }
}

/// A key that `adopt` is bringing to the node. A stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    pub key_hash: String,
    /// The key that it takes instead if its system is one that we installed.
    pub own_key_hash: String,
    /// The admin asked for its profile's configuration too.
    pub configure: bool,
}

/// What we have done to a node in a batch system that does not keep who did what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Enrolment {
    /// The inventory's `batch.server` at the time.
    pub server: Option<String>,
    /// It was not there before us, so it is ours to delete.
    pub created: bool,
    /// The properties that we may have set.
    pub properties: BTreeSet<String>,
    /// It has left the inventory, and we may have drained it for that.
    pub leaving: bool,
}

/// A node's reason in a batch system that may lose it, or keep it too long. A stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotedReason {
    /// Why it is out of service.
    Held(String),
    /// The batch system has put its own reason in place of that. `by` has the time too.
    Replaced { reason: String, by: String },
    /// What it still showed when it was back in service, with the time.
    LeftOver(String),
}

/// Its checks and probes over time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Examined {
    /// When it last reported.
    pub at: Timestamp,
    /// A digest of the commands that it was last asked to run.
    pub(super) asked: Option<u64>,
    /// Since when each check has failed.
    pub(super) failing: BTreeMap<String, Timestamp>,
    /// The [`DrainBreaker`](super::DrainBreaker) left it in service.
    pub(super) spared: bool,
}

/// A board swap that is under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replacement {
    /// The MACs of the board that goes. Empty once the node's own are known to be the new one's.
    pub(super) old: BTreeSet<HardwareAddress>,
}

impl Replacement {
    pub(super) fn is_old(&self, macs: &[HardwareAddress]) -> bool {
        !macs.is_empty() && self.old == macs.iter().copied().collect()
    }
}

impl Record {
    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn step(&self) -> &str {
        &self.step
    }

    pub fn since(&self) -> Timestamp {
        self.since
    }

    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    pub fn cause(&self) -> Option<Cause> {
        self.cause
    }

    pub fn hint(&self) -> Option<&Hint> {
        self.hint.as_ref()
    }

    pub fn armed_at(&self) -> Option<Timestamp> {
        self.armed_at
    }

    pub fn arming(&self) -> Option<&Arming> {
        self.arming.as_deref()
    }

    pub fn invitation(&self) -> Option<&Invitation> {
        self.invitation.as_ref()
    }

    pub fn window(&self) -> Option<&Window> {
        self.window.as_deref()
    }

    pub fn timing(&self) -> &Timing {
        &self.timing
    }

    pub fn erased(&self) -> bool {
        self.erased
    }

    pub fn power(&self) -> Option<&PowerOrder> {
        self.power.as_deref()
    }

    pub fn installed(&self) -> Option<&Installed> {
        self.installed.as_ref()
    }

    pub fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    pub fn last_heard(&self) -> Option<Timestamp> {
        self.last_heard
    }

    pub fn offline(&self) -> bool {
        self.offline
    }

    pub fn drained(&self) -> Option<&str> {
        self.drained.as_deref()
    }

    pub fn enrolment(&self) -> Option<&Enrolment> {
        self.enrolment.as_ref()
    }

    pub fn noted_reason(&self) -> Option<&NotedReason> {
        self.noted_reason.as_deref()
    }

    pub fn rollout_progress(&self) -> Option<&RolloutProgress> {
        self.rollout_progress.as_deref()
    }

    pub fn owed_resume(&self) -> bool {
        self.owed_resume
    }

    /// When it last reported.
    pub fn reported_at(&self) -> Timestamp {
        self.examined.at
    }

    pub fn is_being_replaced(&self) -> bool {
        self.replacement.is_some()
    }

    /// Whether it is armed, for an install or a one-off boot.
    pub fn is_armed(&self) -> bool {
        self.arming.is_some() || self.once.is_some()
    }

    /// Whether an install of `order` would have to make local partitions: none has made those, or
    /// the node says that it cannot use them.
    pub fn lacks_local_partitions(&self, order: &Order) -> bool {
        let check = (self.report.as_ref()).and_then(|report| report.checks.get(Disk::LOCAL_CHECK));
        order.local_disk().is_some_and(|wanted| {
            self.local_disk.as_deref() != Some(&wanted) || matches!(check, Some(Some(_)))
        })
    }

    /// The machine that has its system, or is being given one.
    pub fn machine(&self) -> Identity {
        match (&self.erased_machine, &self.report) {
            (Some(machine), _) => (**machine).clone(),
            (None, Some(report)) => report.identity(),
            (None, None) => Identity::default(),
        }
    }
}
