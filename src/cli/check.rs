//! `provision check`

use std::io::{IsTerminal, Write, stderr, stdout};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Paths;
use crate::check::{Checked, check};
use crate::inventory::{Diagnostics, Sources};
use crate::text::counted;

#[derive(Args)]
pub struct Check {
    /// Print the errors and warnings as JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let Checked { site, diagnostics } = check_files(paths);
        let (errors, warnings) = (diagnostics.errors(), diagnostics.warnings());
        let cluster = site.map(|(cluster, _)| cluster).filter(|_| errors == 0);
        if self.json {
            let nodes = cluster.as_ref().map(|cluster| cluster.nodes().len());
            let report = json!({"errors": errors, "warnings": warnings, "nodes": nodes, "diagnostics": diagnostics});
            writeln!(stdout(), "{report:#}")?;
        } else {
            let colour = stderr().is_terminal()
                && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
            write!(stderr(), "{}", diagnostics.render(colour))?;
            let warnings = counted(warnings, "warning");
            match &cluster {
                Some(cluster) => {
                    let nodes = counted(cluster.nodes().len(), "node");
                    writeln!(
                        stdout(),
                        "{}: {nodes}, no errors, {warnings}",
                        cluster.site.name
                    )?;
                }
                None => writeln!(stderr(), "{}, {warnings}", counted(errors, "error"))?,
            }
        }
        Ok(if errors == 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

/// Reads and checks the inventory. A file that cannot be read is an error like any other, so that
/// `--json` always prints JSON.
fn check_files(paths: &Paths) -> Checked {
    match Sources::read(&paths.inventory) {
        Ok(sources) => check(&sources, &paths.state),
        Err(error) => {
            let mut diagnostics = Diagnostics::default();
            diagnostics.error(format!("{error:#}"), "");
            Checked {
                site: None,
                diagnostics,
            }
        }
    }
}
