//! `provision serve`

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use tracing_subscriber::EnvFilter;

use super::Paths;
use crate::daemon::{observe, serve};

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
        let filter = EnvFilter::try_from_env("PROVISION_LOG");
        tracing_subscriber::fmt()
            .with_env_filter(filter.unwrap_or_else(|_| "provision=info".into()))
            .with_writer(std::io::stderr)
            .with_ansi(std::io::stderr().is_terminal())
            .with_target(false)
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
