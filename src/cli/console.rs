//! `provision console`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Paths;
use crate::api::{Request, ask};
use crate::hardware;

#[derive(Args)]
pub struct Console {
    /// One node
    node: String,
}

impl Console {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let console: hardware::Console = ask(&paths.state, &Request::Console { node: self.node })?;
        console.attach(|| eprintln!("Attached. Ctrl-] leaves."))?;
        eprintln!();
        Ok(ExitCode::SUCCESS)
    }
}
