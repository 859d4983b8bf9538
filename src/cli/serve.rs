//! `provision serve`

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Args;
use nix::unistd::{Gid, Uid, User};
use tracing_subscriber::EnvFilter;

use super::Paths;
use crate::daemon::{observe, serve};
use crate::store::Owner;

#[derive(Args)]
pub struct Serve {
    /// Start from the files, as after `apply --force`, and not from the last applied inventory
    #[arg(long)]
    apply: bool,
    /// Answer nothing, and report where the files would give other answers than those on the wire
    #[arg(long, conflicts_with = "apply")]
    observe: bool,
}

impl Serve {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        if let Some((user, group)) = Owner::of(&paths.state).other().filter(|_| !self.observe) {
            return start_again_as(user, group);
        }
        if !self.observe {
            crate::backup::refuse_half_restored(&paths.state)?;
        }
        let filter = EnvFilter::try_from_env("PROVISION_LOG");
        tracing_subscriber::fmt()
            .with_env_filter(filter.unwrap_or_else(|_| "provision=info".into()))
            .with_writer(std::io::stderr)
            .with_ansi(std::io::stderr().is_terminal())
            .with_target(false)
            // Its complaint would panic when the log's disk is full.
            .log_internal_errors(false)
            .init();
        let runtime = tokio::runtime::Runtime::new()?;
        let served = match self.observe {
            true => runtime.block_on(observe(&paths.inventory, &paths.state)),
            false => runtime.block_on(serve(&paths.inventory, &paths.state, self.apply)),
        };
        runtime.shutdown_background();
        served.map(|()| ExitCode::SUCCESS)
    }
}

/// Runs this command again as the state folder's owner. What a daemon wrote as root, the one that
/// the service manager starts next could not use.
fn start_again_as(user: Uid, group: Gid) -> Result<ExitCode> {
    let mut setpriv = Command::new("setpriv");
    setpriv.args([format!("--reuid={user}"), format!("--regid={group}")]);
    match User::from_uid(user)? {
        Some(account) => setpriv.arg("--init-groups").env("HOME", account.dir),
        None => setpriv.arg("--clear-groups"),
    };
    setpriv
        .args(["--inh-caps", "--ambient-caps"].map(|set| format!("{set}=-all,+net_bind_service")));
    setpriv.arg(std::env::current_exe()?);
    Err(setpriv.args(std::env::args_os().skip(1)).exec())
        .context("cannot run setpriv, which is part of util-linux")
}
