//! `provision status`

mod config;
mod layout;
mod watch;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
pub use watch::Watch;

use super::Paths;
use crate::api::{Request, Status, ask};

#[derive(Args)]
pub struct StatusCommand {
    /// Show a table of these nodes, such as n[01-16] or @state:failed, and not the summary
    nodes: Option<String>,
    /// Keep showing changes; with --json, one object a line
    #[arg(long, short)]
    watch: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Summary,
    Table,
    Json,
}

impl Format {
    fn text(self, status: &Status) -> Result<String> {
        Ok(match self {
            Self::Summary => layout::summary(status),
            Self::Table => layout::table(status),
            Self::Json => serde_json::to_string(status)? + "\n",
        })
    }
}

impl StatusCommand {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let format = match self.nodes {
            _ if self.json => Format::Json,
            Some(_) => Format::Table,
            None => Format::Summary,
        };
        if self.watch {
            let mut watch = Watch::new(&paths.state, self.nodes, format);
            loop {
                watch.next()?;
            }
        }
        let status = ask(&paths.state, &Request::Status { nodes: self.nodes })?;
        write!(std::io::stdout(), "{}", format.text(&status)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
