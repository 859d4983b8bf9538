//! Background tasks: a type for each, most with a `run` that loops for as long as the daemon lives.

mod batch_sync;
mod bios_orders;
mod bios_poll;
mod chassis_ports;
mod consoles;
mod kexec_watch;
mod mirror;
mod munge_switch;
mod netboot_tools;
mod power_orders;
mod power_poll;
mod rollouts;
mod switch_ports;
mod web;

pub use batch_sync::BatchSync;
pub use bios_orders::BiosOrders;
pub use bios_poll::BiosPoll;
pub use chassis_ports::{ChassisPorts, by_chassis};
pub use consoles::{ConsoleHolder, modules_host_keys};
pub use kexec_watch::KexecWatch;
pub use mirror::MirrorUpkeep;
pub use munge_switch::{MungeOrder, MungeOrders, MungeSwitch, Survey, slurm_of};
pub use netboot_tools::NetbootTools;
pub use power_orders::{PowerControl, PowerOrders};
pub use power_poll::PowerPoll;
pub use rollouts::RolloutDriver;
pub use switch_ports::SwitchPortBinder;
pub use web::WebPublisher;
