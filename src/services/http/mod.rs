//! HTTP and HTTPS for nodes: boot scripts, files, images and the node protocol. Nothing here is for admins.

mod challenges;
mod connection;
mod download;
mod handler;
pub mod mirror;
mod protocol;
mod routes;
mod sendfile;
mod server;
pub mod swarm;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use rustls::ServerConfig;
pub use server::Server;

use super::tftp;
use crate::inventory::Channel;
use crate::lifecycle::{Delivery, Fields};
use crate::trust::SignedRequest;

/// Why a request was not served. The text goes to the node, so it holds nothing private.
#[derive(Debug)]
pub enum Refusal {
    NotFound,
    BadRequest(String),
    Forbidden(String),
    /// Our fault, and worth another try. The cause is in the log and in `status`.
    Unavailable,
}

impl From<tftp::Refusal> for Refusal {
    fn from(refusal: tftp::Refusal) -> Self {
        match refusal {
            tftp::Refusal::NotFound => Self::NotFound,
            tftp::Refusal::Failed(_) => Self::Unavailable,
        }
    }
}

/// The text for a node, or the reason for none.
pub type Answer = Result<String, Refusal>;

/// Who sent a request of the node protocol, and how.
pub struct Caller {
    pub address: Ipv4Addr,
    pub channel: Channel,
    /// On the signed channel, the hash of the key that signed it.
    pub signer: Option<String>,
}

/// What a node may ask for or report inside its boot window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowRequest {
    /// Whether it is to show its TPM.
    TpmWanted,
    Tpm,
    Script,
    Progress,
    Log,
    Erase,
    Config,
    /// Whether there is a configuration, which is not sent.
    ConfigCheck,
    Secrets,
    /// Whether it is to start the new system by kexec.
    Kexec,
    Done,
    Failed,
}

/// A file for a distribution's own installer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstallerFile {
    Answers,
    Hooks,
}

/// What HTTP asks of the daemon, and reports to it.
#[async_trait]
pub trait Host: Send + Sync + 'static {
    /// The certificate of the cluster's CA.
    fn ca(&self) -> Option<Arc<String>>;

    fn tls(&self) -> Option<Arc<ServerConfig>>;

    /// Makes an answer into that of the signed channel. May block.
    fn seal(&self, request: &SignedRequest, answer: String) -> Result<Vec<u8>, Refusal>;

    fn ipxe_script(&self, client: Ipv4Addr) -> Answer;

    /// What TFTP has under this name, for UEFI HTTP boot. May block.
    fn boot_file(&self, client: Ipv4Addr, path: &str) -> Result<tftp::Content, Refusal>;

    /// Finds a file of the site's `files` folder. May block.
    fn site_file(&self, path: &str) -> Option<PathBuf>;

    /// A file that a loader might have asked for is not here.
    fn not_found(&self, client: Ipv4Addr, path: &str);

    fn image_file(&self, hash: &str, part: &str) -> Option<PathBuf>;

    /// Reports that a kernel or initrd is delivered. Its last bytes go out when this returns.
    async fn delivered(&self, client: Ipv4Addr, hash: &str, file: Delivery);

    /// The answer file of a distribution's own installer, or the hooks that it calls. These are
    /// asked for from any port.
    async fn installer_file(&self, client: Ipv4Addr, token: &str, file: InstallerFile) -> Answer;

    /// Answers a request in a boot window. This is called only for those from a privileged port.
    async fn window(
        &self,
        caller: &Caller,
        token: &str,
        request: WindowRequest,
        fields: Fields<'_>,
    ) -> Answer;

    /// It must block only inside `stall::aside`, as must [`Self::report`] and a window's `progress`.
    async fn hello(&self, caller: &Caller, fields: Fields<'_>) -> Answer;

    async fn report(&self, caller: &Caller, fields: Fields<'_>) -> Answer;

    async fn next_key(&self, caller: &Caller, fields: Fields<'_>) -> Answer;
}
