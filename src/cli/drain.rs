//! `provision drain` and `provision resume`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Paths;
use super::outcome::report_outcome;
use crate::api::{ask, call};

const REASON_LIMIT: usize = 200;

#[derive(Args)]
pub struct Drain {
    /// The nodes, such as n[01-16] or @rack:1
    nodes: String,
    /// Why; the batch system and `status` show it
    #[arg(long, value_parser = reason)]
    reason: String,
}

#[derive(Args)]
pub struct Resume {
    /// The nodes, such as n[01-16] or @rack:1
    nodes: String,
    /// Why; `log` shows it
    #[arg(long, value_parser = reason)]
    reason: Option<String>,
}

impl Drain {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let Self { nodes, reason } = self;
        Ok(report_outcome(&ask(
            &paths.state,
            call::Drain { nodes, reason },
        )?))
    }
}

impl Resume {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let Self { nodes, reason } = self;
        Ok(report_outcome(&ask(
            &paths.state,
            call::Resume { nodes, reason },
        )?))
    }
}

fn reason(text: &str) -> Result<String, String> {
    match text.trim().chars().count() {
        1..=REASON_LIMIT => Ok(text.to_owned()),
        _ => Err(format!("a reason has 1 to {REASON_LIMIT} characters")),
    }
}
