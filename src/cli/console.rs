//! `provision console`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Paths;
use crate::api::{ask_and_stay, call};
use crate::hardware;

#[derive(Args)]
pub struct Console {
    /// One node
    node: String,
}

impl Console {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let request = call::Console { node: self.node };
        match ask_and_stay(&paths.state, request)? {
            (Some(console), _) => console.attach(|| eprintln!("Attached. Ctrl-] leaves."))?,
            (None, stream) => {
                eprintln!("Attached. This console is logged, and shared. Ctrl-] leaves.");
                hardware::attach_shared(stream)?;
            }
        }
        eprintln!();
        Ok(ExitCode::SUCCESS)
    }
}
