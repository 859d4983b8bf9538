//! A node's life cycle: pure transitions of its [`Record`], with the time passed in.

mod adoption;
mod arming;
mod clock;
mod config;
mod diagnosis;
mod enrolment;
mod guard;
mod health;
mod installer;
mod once;
mod power;
mod record;
mod replacement;
mod report;
mod sighting;
mod snapshots;
mod state;
#[cfg(test)]
mod tests;
mod timing;
mod turn;
mod window;

pub use adoption::Invitation;
pub use arming::Order;
pub use config::{ConfigState, ConfigStatus, Configured};
pub use diagnosis::{Cause, Evidence, Hint, ManagerSays, Newcomer, Peers, Stage, Trail};
pub use diagnosis::{Oddity, Parts, measures, oddities};
pub use enrolment::Enrolment;
pub use guard::Guard;
pub use once::{OneOff, Program};
pub use record::{Installed, Phase, Record, Records, Window};
pub use report::{Fields, Report};
pub use sighting::{Firmware, Sighting, TransferOutcome};
pub use snapshots::Snapshots;
pub use state::{State, ago};
pub use timing::{TimedStep, Timing};
pub use turn::{Errand, Turn, TurnStage, Version};
pub use window::{Delivery, Denied};
