//! `provision import`

use std::io::{Write, stdout};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use ipnet::Ipv4Net;

use super::Paths;
use crate::import::{Format, ImportOptions, import};
use crate::inventory::{Sources, compile};
use crate::text::counted;

#[derive(Args)]
pub struct Import {
    format: Format,
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// This machine's address on the nodes' network
    #[arg(long, value_name = "ADDRESS")]
    head: Option<Ipv4Addr>,
    /// The nodes' DNS domain, where the files have none or another
    #[arg(long)]
    domain: Option<String>,
    /// A subnet of the nodes, where the files have none or another; may be repeated
    #[arg(long)]
    subnet: Vec<Ipv4Net>,
}

impl Import {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let given = ImportOptions {
            head: self.head,
            domain: self.domain,
            subnets: self.subnet,
        };
        let imported = import(self.format, &self.files, &given)?;
        write!(stdout(), "{}", imported.yaml)?;
        for note in &imported.notes {
            eprintln!("note: {note}");
        }
        for why in &imported.lost {
            eprintln!("error: {why}");
        }
        let compiled = compile(&Sources::from_text(&imported.yaml), &paths.state);
        let errors = compiled.diagnostics.without_warnings().render(false);
        ensure!(
            errors.is_empty(),
            "the result needs mending by hand\n\n{}",
            errors.trim_end()
        );
        let nodes = counted(imported.nodes, "node");
        let gaps = match imported.lost.len() {
            0 => String::new(),
            errors => format!(", with {} above", counted(errors, "error")),
        };
        eprintln!(
            "Imported {nodes}{gaps}. Give each that runs no jobs its `role`, then run `provision check`."
        );
        Ok(match imported.lost.is_empty() {
            true => ExitCode::SUCCESS,
            false => ExitCode::FAILURE,
        })
    }
}
