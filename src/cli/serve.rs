//! `provision serve`

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use tracing_subscriber::EnvFilter;

use super::Paths;

#[derive(Args)]
pub struct Serve {
    /// Start from the files, as after `apply --force`, and not from the last applied inventory
    #[arg(long)]
    apply: bool,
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
        let served = runtime.block_on(crate::daemon::serve(
            &paths.inventory,
            &paths.state,
            self.apply,
        ));
        runtime.shutdown_background();
        served.map(|()| ExitCode::SUCCESS)
    }
}
