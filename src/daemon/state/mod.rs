//! Shared state: the inventory in service, the nodes' records, and what else several parts know.
//! Nothing here runs by itself.

mod batch;
mod bios_models;
mod bios_readings;
mod cluster_ca;
mod digests;
mod fleet;
mod inventory_files;
mod jobs;
mod munge_keys;
mod power_readings;
mod rollouts;
mod selector;
mod software;
mod transfers;
mod unknown_clients;
mod view;

pub use batch::{BatchState, Seen, batch_files, hands_over};
pub use bios_readings::{BiosReadings, declares_bios};
pub use cluster_ca::ClusterCa;
pub use fleet::{Failure, Fleet, HeldView, Rebinding};
pub use inventory_files::InventoryFiles;
pub use jobs::{JobPoll, Jobs};
pub use munge_keys::MungeKeys;
pub use power_readings::{PowerReading, PowerReadings, is_quiet};
pub use rollouts::{Rollouts, chosen};
pub use selector::{Judged, Selector};
pub use software::{Rescuer, Rescuers, Software, Supply};
pub use transfers::Transfers;
pub use unknown_clients::{UnknownClients, awaiting, awaiting_manager};
pub use view::View;
