//! `provision status`

mod bios;
mod board;
mod config;
mod format;
mod groups;
mod keys;
mod layout;
mod transfers;
mod watch;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
pub use watch::{Watch, ask_again};

use self::format::Format;
use super::Paths;
use crate::api::{ask, call};

#[derive(Args)]
pub struct StatusCommand {
    /// Show a table of these nodes, such as n[01-16] or @state:failed, and not the summary
    nodes: Option<String>,
    /// Keep showing the problems, the pace and every slot; with --json, one object a line
    #[arg(long, short)]
    watch: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl StatusCommand {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let format = match self.nodes {
            _ if self.json => Format::Json,
            Some(_) => Format::Table,
            None if self.watch => Format::Board,
            None => Format::Summary,
        };
        if self.watch {
            let mut watch = Watch::new(&paths.state, self.nodes, format);
            loop {
                watch.next()?;
            }
        }
        let status = ask(&paths.state, call::Status { nodes: self.nodes })?;
        write!(std::io::stdout(), "{}", format.text(&status)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
