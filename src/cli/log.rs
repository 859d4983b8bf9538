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
    /// What their installers sent by syslog, and not the timeline
    #[arg(long)]
    installer: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Log {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let request = match self.installer {
            true => Request::InstallerLog { nodes: self.nodes },
            false => Request::Log { nodes: self.nodes },
        };
        let entries: Vec<LogEntry> = ask(&paths.state, &request)?;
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
