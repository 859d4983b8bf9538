//! `provision apply`

use std::path::absolute;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Paths;
use crate::api::{Origin, ask, call};
use crate::nodeset::fold;
use crate::text::counted;

#[derive(Args)]
pub struct Apply {
    /// Return to the inventory that was in service before this one
    #[arg(long)]
    rollback: bool,
    /// Also make changes that cut off an installed node, or end its jobs or its install
    #[arg(long)]
    force: bool,
}

impl Apply {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let from = origin(paths, self.rollback)?;
        let force = self.force;
        let applied = ask(&paths.state, call::Apply { from, force })?;
        eprint!("{}", applied.warnings);
        let (path, nodes) = (applied.path.display(), counted(applied.nodes, "node"));
        match (self.rollback, applied.changed) {
            (true, _) => {
                eprintln!("Rolled back: {nodes}. The files in {path} are as you left them.")
            }
            (_, true) => eprintln!("Applied {path}: {nodes}."),
            (_, false) => eprintln!("{path} is already in service: {nodes}."),
        }
        for (change, names) in [
            ("added", applied.added),
            ("removed", applied.removed),
            ("disarmed", applied.disarmed),
        ] {
            if !names.is_empty() {
                eprintln!("  {change}: {}", fold(names.iter().map(String::as_str)));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Where the daemon is to take the inventory from. Without `--inventory`, it uses its own path.
pub fn origin(paths: &Paths, rollback: bool) -> Result<Origin> {
    Ok(if rollback {
        Origin::Previous
    } else if !paths.inventory_was_named {
        Origin::Files(None)
    } else {
        Origin::Files(Some(absolute(&paths.inventory)?))
    })
}
