pub mod blade;
pub mod dhcp;
pub mod head;
mod netns;
mod process;
pub mod senders;
mod slurm;
mod tftp;

pub use netns::Netns;
pub use process::{Background, CAPPED, eventually, succeed};
pub use slurm::Slurm;
pub use tftp::{TftpClient, tftp_fetch};

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
