//! `provision log`

use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use jiff::tz::TimeZone;

use super::Paths;
use crate::api::{LogEntry, Request, ask};

#[derive(Args)]
pub struct Log {
    /// The nodes, such as n01 or @state:stalled
    nodes: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Log {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let entries: Vec<LogEntry> = ask(&paths.state, &Request::Log { nodes: self.nodes })?;
        let mut out = BufWriter::new(std::io::stdout().lock());
        if self.json {
            writeln!(out, "{}", serde_json::json!({"entries": entries}))?;
        } else {
            let zone = TimeZone::system();
            for LogEntry { time, node, text } in entries {
                let time = time.to_zoned_datetime(zone.clone());
                writeln!(out, "{}  {node}  {text}", time.strftime("%F %T"))?;
            }
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
