//! Running Torque's commands against the site's server.

use anyhow::Result;

use super::member::Roll;
use crate::batch::command::{self, COMMAND_LIMIT, require_writable};
use crate::batch::names::Names;
use crate::inventory::{Batch, Cluster, TORQUE_PORT};
use crate::render::this_host;

/// One site's Torque.
#[derive(Debug)]
pub struct Torque {
    pub(super) batch: Batch,
    /// The server, as the commands take it. With none, they ask their own default.
    pub(super) server: Option<String>,
    pub(super) names: Names,
    pub(super) roll: Roll,
}

impl Torque {
    pub fn new(cluster: &Cluster, batch: &Batch) -> Self {
        let server = match (&batch.server, batch.port) {
            (server, TORQUE_PORT) => server.clone(),
            // Root is a manager only if it comes from the host's own name, and not from localhost.
            (server, port) => Some(format!(
                "{}:{port}",
                server.clone().unwrap_or_else(this_host)
            )),
        };
        Self {
            batch: batch.clone(),
            server,
            names: Names::new(cluster, batch),
            roll: Roll::new(batch),
        }
    }

    /// Runs one directive, and returns what it printed. Without `-a`, Torque 2.5 would exit 0 on
    /// failure.
    pub(super) async fn qmgr(&self, directive: &str) -> Result<String> {
        if !directive.starts_with("print ") && !directive.starts_with("list ") {
            require_writable(&self.batch)?;
        }
        let mut words = vec!["qmgr", "-a", "-c", directive];
        words.extend(self.server.as_deref());
        self.run(&words).await
    }

    pub(super) async fn qselect(&self, criterion: [&str; 2]) -> Result<String> {
        let at = self.server.as_ref().map(|server| format!("@{server}"));
        let mut words = vec!["qselect", criterion[0], criterion[1]];
        words.extend(at.iter().flat_map(|at| ["-q", at.as_str()]));
        self.run(&words).await
    }

    pub(super) async fn pbsnodes(&self, arguments: &[&str]) -> Result<String> {
        let mut words = vec!["pbsnodes"];
        words.extend(
            self.server
                .iter()
                .flat_map(|server| ["-s", server.as_str()]),
        );
        words.extend(arguments);
        self.run(&words).await
    }

    pub(super) async fn run(&self, words: &[&str]) -> Result<String> {
        let command = command::prefixed(&self.batch.prefix, words);
        command::output(command, words[0], COMMAND_LIMIT).await
    }
}
