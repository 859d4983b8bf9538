//! `provision compare`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Paths;
use super::outcome::grouped;
use super::table::aligned;
use crate::api::{Difference, ask, call};
use crate::nodeset::fold;
use crate::text::counted;

#[derive(Args)]
pub struct Compare {
    /// The nodes, such as n07 or @rack:1; all by default. Their peers are their whole profile
    nodes: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Compare {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let request = call::Compare { nodes: self.nodes };
        let comparison = ask(&paths.state, request)?;
        let errors = comparison.errors.iter();
        for (error, nodes) in grouped(errors.map(|one| (&*one.name, one.error.clone()))) {
            eprintln!("error: {nodes}: {error}");
        }
        let mut out = std::io::stdout().lock();
        if self.json {
            writeln!(out, "{}", serde_json::to_string_pretty(&comparison)?)?;
        } else if comparison.compared == 0 {
            eprintln!(
                "Nothing to compare: that needs reports or managers of two nodes of a profile."
            );
        } else if comparison.differences.is_empty() {
            eprintln!(
                "Compared {}, and found no difference.",
                counted(comparison.compared, "node")
            );
        } else {
            let rows = comparison.differences.iter().map(row).collect();
            write!(
                out,
                "{}",
                aligned(&["NODES", "PART", "HAS", "PEERS HAVE"], rows)
            )?;
        }
        Ok(ExitCode::from(u8::from(!comparison.errors.is_empty())))
    }
}

fn row(difference: &Difference) -> Vec<String> {
    let shown = |value: &Option<String>| value.as_deref().unwrap_or("none").to_owned();
    vec![
        fold(difference.nodes.iter().map(String::as_str)),
        difference.part.clone(),
        shown(&difference.value),
        match &difference.usual {
            Some(usual) => format!("{} ({})", shown(&usual.value), counted(usual.count, "node")),
            None => "no usual value".to_owned(),
        },
    ]
}
