//! A node's life cycle: pure transitions of its [`Record`], with the time passed in.
//!
//! Only code in this folder changes a record. `transition.rs` lists every change of its phase.

mod adoption;
mod arming;
mod clock;
mod commands;
mod config;
mod diagnosis;
mod drain;
mod drain_breaker;
mod enrolment;
mod gate;
mod health;
mod hints;
mod identity;
mod installer;
mod ledger;
mod once;
mod power;
mod record;
mod replacement;
mod report;
mod rollout;
mod snapshots;
mod state;
#[cfg(test)]
mod tests;
mod timing;
mod transition;
mod window;
mod wire_event;

pub use adoption::Invitation;
pub use arming::Order;
pub use commands::{OnceProposal, Proposal};
pub use config::{ConfigState, ConfigStatus, Configured};
pub use diagnosis::{
    BootStage, BootTrace, Cause, Evidence, Hint, ManagerSays, Peers, UnknownClient,
};
pub use diagnosis::{Outlier, Parts, measures, outliers};
pub use drain_breaker::DrainBreaker;
pub use enrolment::Enrolment;
pub use gate::{Act, Gate, Refusal, Workload, off_limits};
pub use identity::Identity;
pub use ledger::{Changed, Ledger};
pub use once::{OneOff, Program};
pub use power::{PowerOrder, PowerStep, REPLACED};
pub use record::{Installed, Phase, Record, Records, Window};
pub use report::{Fields, Report};
pub use rollout::{NodeAction, RolloutProgress, RolloutStage, Version};
pub use snapshots::Snapshots;
pub use state::{State, ago};
pub use timing::{TimedStep, Timing};
pub use transition::restarted;
pub use window::{BootRequest, Delivery, Denied, NoWindow};
pub use wire_event::{Firmware, TransferOutcome, WireEvent};
