pub mod dhcp;
mod netns;
mod process;
mod slurm;

pub use netns::Netns;
pub use process::{Background, eventually, succeed};
pub use slurm::Slurm;
