//! Running Slurm's commands, with our configuration and none of the admin's preferences.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::batch::command::{self, COMMAND_LIMIT};
use crate::batch::names::Names;
use crate::inventory::{Batch, Cluster, Manage};

const USUAL_CONF: &str = "/etc/slurm/slurm.conf";
/// How the variables start by which an admin's shell would filter, redirect or reword our answers.
const PREFERENCES: [&str; 5] = [
    "SQUEUE_",
    "SCONTROL_",
    "SLURM_CLUSTERS",
    "SLURM_TIME_FORMAT",
    "TZ",
];

/// One site's Slurm.
#[derive(Debug)]
pub struct Slurm {
    pub(super) batch: Batch,
    /// The file that the controller starts from: ours, or the site's own that includes ours.
    pub(super) slurm_conf: PathBuf,
    pub(super) names: Names,
}

impl Slurm {
    pub fn new(cluster: &Cluster, batch: &Batch) -> Self {
        let slurm_conf = match batch.manage {
            Manage::All => batch.config.clone(),
            Manage::Nodes | Manage::Observe => batch.config.with_file_name("slurm.conf"),
        };
        Self {
            batch: batch.clone(),
            slurm_conf,
            names: Names::new(cluster, batch),
        }
    }

    /// Runs one of Slurm's commands behind the site's prefix, and returns what it printed.
    pub(super) async fn run(&self, words: &[&str]) -> Result<String> {
        let (prefix, conf) = (&self.batch.prefix, &self.slurm_conf);
        // Slurm's commands would wait a minute for the file to appear.
        ensure!(
            self.batch.manage != Manage::All || conf.exists(),
            "{} has not been written yet",
            conf.display()
        );
        ensure!(
            !prefix.is_empty() || conf.exists(),
            "{} does not exist; set `batch.config`, or `manage: all` to have it written",
            conf.display()
        );
        // sudo and ssh drop the environment. With the usual path, a sudo rule need not allow `env`.
        let variable = format!("SLURM_CONF={}", conf.display());
        let line = match prefix.is_empty() || conf == Path::new(USUAL_CONF) {
            true => words.to_vec(),
            false => [&["env", &variable], words].concat(),
        };
        let mut command = command::prefixed(prefix, &line);
        command.env("SLURM_CONF", conf);
        for (name, _) in std::env::vars_os() {
            let is = |start: &&str| name.as_encoded_bytes().starts_with(start.as_bytes());
            if PREFERENCES.iter().any(is) {
                command.env_remove(name);
            }
        }
        command::output(command, words[0], COMMAND_LIMIT).await
    }

    /// What `scontrol show` prints of `what`, a line for each.
    pub(super) async fn show(&self, what: &str) -> Result<String> {
        let words = ["scontrol", "--all", "--oneliner", "show", what];
        self.run(&words).await
    }

    /// Runs a command on the controller's host that takes no rights, so no sudo rule need allow it.
    pub(super) async fn run_unprivileged(&self, words: &[&str], input: &str) -> Result<String> {
        let prefix = &self.batch.prefix;
        let is_sudo = prefix.first().is_some_and(|word| word.ends_with("sudo"));
        let prefix = match is_sudo && !command::is_remote(prefix) {
            true => &[][..],
            false => prefix,
        };
        let command = command::prefixed(prefix, words);
        command::feed(command, input, words[0], COMMAND_LIMIT).await
    }
}
