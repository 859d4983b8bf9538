//! From what is known of a node to the one most likely cause of its fault. No I/O and no clock.

mod advice;
mod evidence;
mod outliers;
mod peers;
mod stoppage;
mod unknown_client;

pub use evidence::{Evidence, ManagerSays};
pub use outliers::{Outlier, Parts, measures, outliers};
pub use peers::Peers;
pub use unknown_client::UnknownClient;
