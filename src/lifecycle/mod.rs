//! A node's life cycle: pure functions of its [`Record`], with the time passed in.
//!
//! The files here have the record and its parts. `transitions/` has every change to one, the
//! `gate` allows or refuses what could destroy work, and `diagnosis/` says why a node is stuck.

mod bios;
mod boot_trace;
mod cause;
mod clock;
mod config;
mod diagnosis;
mod drain_breaker;
mod gate;
mod identity;
mod kexec;
mod key;
mod launch;
mod ledger;
mod once;
mod order;
mod phase;
mod power;
mod record;
mod report;
mod rollout;
mod snapshots;
mod state;
#[cfg(test)]
mod tests;
mod timing;
mod tpm;
mod transitions;
mod wire_event;

pub use bios::{BiosChange, BiosOrder, BiosStep};
pub use boot_trace::{BootStage, BootTrace};
pub use cause::{Cause, Hint};
pub use config::{ConfigState, ConfigStatus, Configured};
pub use diagnosis::{
    Evidence, ManagerSays, Outlier, Parts, Peers, UnknownClient, measures, outliers,
};
pub use drain_breaker::DrainBreaker;
pub use gate::{Act, Gate, Refusal, Workload, off_limits};
pub use identity::{Identity, can_identify, may_be_one_machine};
pub use kexec::KexecErrand;
pub use key::{Credential, KeyStatus};
pub use launch::{Launch, LaunchResult};
pub use ledger::{Changed, Ledger};
pub use once::{OneOff, Program};
pub use order::Order;
pub use phase::Phase;
pub use power::{PowerOrder, PowerStep};
pub use record::{Enrolment, Installed, Invitation, NotedReason, Record, Records, Window};
pub use report::{Fields, Report};
pub use rollout::{NodeAction, RolloutProgress, RolloutStage, Version};
pub use snapshots::Snapshots;
pub use state::{State, ago};
pub use timing::{TimedStep, Timing};
pub use tpm::Tpm;
pub use transitions::{
    BootRequest, Delivery, Denied, LACKS_MUNGE_KEY, MOVED, NoWindow, OnceProposal, Proposal,
    REPLACED, restarted,
};
pub use wire_event::{Firmware, TransferOutcome, WireEvent};
