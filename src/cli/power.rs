//! `provision power`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::Paths;
use super::outcome::grouped;
use crate::api::{PowerAction, PowerResult, ask, call};

#[derive(Subcommand)]
pub enum Command {
    /// Show which nodes are on
    Status(Selection),
    /// Power on, a few at a time
    On(Selection),
    /// Cut the power, with no shutdown
    Off(PowerCut),
    /// Cut the power if it is on, and power on
    Cycle(PowerCut),
    /// Switch on the light that shows where a node is
    Identify {
        #[command(flatten)]
        selection: Selection,
        /// Switch it off
        #[arg(long)]
        off: bool,
    },
    /// Show the hardware's health, as its manager sees it
    Health(Selection),
}

#[derive(Args)]
pub struct Selection {
    /// The nodes, such as n[01-16] or @rack:1
    nodes: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct PowerCut {
    #[command(flatten)]
    selection: Selection,
    /// Also take nodes that have running jobs, whose jobs cannot be seen, or that are installing
    #[arg(long)]
    force: bool,
}

impl Command {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (action, Selection { nodes, json }, force) = match self {
            Self::Status(selection) => (PowerAction::Status, selection, false),
            Self::On(selection) => (PowerAction::On, selection, false),
            Self::Off(cut) => (PowerAction::Off, cut.selection, cut.force),
            Self::Cycle(cut) => (PowerAction::Cycle, cut.selection, cut.force),
            Self::Identify { selection, off } => {
                (PowerAction::Identify { lit: !off }, selection, false)
            }
            Self::Health(selection) => (PowerAction::Health, selection, false),
        };
        let report = ask(
            &paths.state,
            call::Power {
                nodes,
                action,
                force,
            },
        )?;
        let having = |text: fn(&PowerResult) -> Option<String>| {
            grouped(
                report
                    .nodes
                    .iter()
                    .filter_map(|node| Some((&*node.name, text(node)?))),
            )
        };
        let errors = having(|node| node.error.clone());
        for (error, nodes) in &errors {
            eprintln!("error: {nodes}: {error}");
        }
        let mut out = std::io::stdout().lock();
        if json {
            writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
        } else {
            for (result, nodes) in having(described) {
                writeln!(out, "{nodes}: {result}")?;
            }
        }
        Ok(ExitCode::from(u8::from(!errors.is_empty())))
    }
}

fn described(node: &PowerResult) -> Option<String> {
    let result = node.result.as_ref()?;
    Some(match &node.detail {
        Some(detail) => format!("{result} ({detail})"),
        None => result.clone(),
    })
}
