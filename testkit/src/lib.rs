//! What the system tests, the VM tests and the benchmark share: network namespaces, clients, real
//! servers that end with the test, and simulators. It knows the product only from outside.

pub mod age;
mod capture;
pub mod dhcp;
pub mod directories;
mod file_server;
mod first_image;
pub mod head;
mod impostor;
mod machine;
mod netns;
mod process;
pub mod room;
pub mod simulators;
pub mod slapd;
mod slurm;
mod tftp;

pub use capture::Capture;
pub use file_server::FileServer;
pub use impostor::Impostor;
pub use machine::Machine;
pub use netns::Netns;
pub use process::{Background, CAPPED, eventually, succeed};
pub use slurm::{Slurm, SlurmVersion, Unlike};
pub use tftp::{TftpClient, tftp_fetch};

/// Asserts that `text` contains `part`.
#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

#[expect(deprecated, reason = "it is the product's")]
fn tls_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
