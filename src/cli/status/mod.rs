//! `provision status`

mod board;
mod config;
mod groups;
mod layout;
mod watch;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
pub use watch::{Watch, ask_again};

use super::Paths;
use crate::api::{Status, ask, call};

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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Summary,
    Board,
    Table,
    Json,
}

impl Format {
    fn text(self, status: &Status) -> Result<String> {
        let size = console::Term::stdout().size_checked();
        let (height, width) = size
            .map(|(rows, columns)| (rows.into(), columns.into()))
            .unzip();
        Ok(match self {
            Self::Summary => layout::summary(status, width.unwrap_or(layout::ANY_WIDTH)),
            Self::Board => board::board(status, width.unwrap_or(80), height),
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
