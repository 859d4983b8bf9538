//! Admin commands: a type for each, which implements `Handler` for its requests. `router.rs` lists
//! them.

mod adopt;
mod apply;
mod arming;
mod audit;
mod boot_once;
mod chassis;
mod compare;
mod console;
mod discover;
mod disruptive;
mod doctor;
mod drain;
mod handler;
mod inspect;
mod install;
mod managers;
mod plan;
mod power;
mod queues;
mod rollout;
mod router;
mod snapshots;
mod web;

pub use adopt::Adoptions;
pub use apply::Applier;
pub use arming::Arming;
pub use audit::Audit;
pub use boot_once::OneOffBoots;
pub use chassis::ChassisSetup;
pub use compare::Comparer;
pub use console::Consoles;
pub use discover::{Discoverer, Replacements};
pub use doctor::Doctor;
pub use drain::Drains;
pub use inspect::Inspect;
pub use install::Installs;
pub use managers::ManagerSetup;
pub use plan::Planner;
pub use power::PowerSwitch;
pub use queues::Queues;
pub use rollout::{Proposer, RolloutCommands};
pub use router::Router;
pub use snapshots::SnapshotMoves;
pub use web::WebLinks;
