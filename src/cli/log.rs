//! `provision log`

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::Paths;
use super::status::ask_again;
use crate::api::{LogEntry, LogSource, ask, call};
use crate::nodeset::fold;

/// How far back each poll reaches, since a line is stored a moment after the time that it bears.
const OVERLAP: SignedDuration = SignedDuration::from_secs(10);

#[derive(Args)]
pub struct Log {
    /// The nodes, such as n01 or @state:stalled
    nodes: String,
    /// What their installers sent by syslog, and not the timeline
    #[arg(long)]
    installer: bool,
    /// What their serial consoles printed, where that is logged
    #[arg(long, conflicts_with = "installer")]
    console: bool,
    /// Keep printing new lines; with --json, one object a line
    #[arg(long, short)]
    follow: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Log {
    pub fn run(mut self, paths: &Paths) -> Result<ExitCode> {
        if self.follow {
            self.fix_nodes(paths)?;
        }
        let mut asked = Timestamp::now();
        let mut entries: Vec<LogEntry> = ask(&paths.state, self.request(None))?;
        self.print(entries.iter().collect())?;
        if !self.follow {
            return Ok(ExitCode::SUCCESS);
        }
        loop {
            let since = std::mem::replace(&mut asked, Timestamp::now()).checked_sub(OVERLAP)?;
            let shown: HashSet<_> = entries.into_iter().collect();
            (entries, _) = ask_again(&paths.state, &self.request(Some(since)))?;
            let new = Vec::from_iter(entries.iter().filter(|entry| !shown.contains(*entry)));
            if !new.is_empty() {
                self.print(new)?;
            }
        }
    }

    /// Turns the selection into names, since `@state:installing` would lose each node just before
    /// its last lines.
    fn fix_nodes(&mut self, paths: &Paths) -> Result<()> {
        let nodes = Some(self.nodes.clone());
        let status = ask(&paths.state, call::Status { nodes })?;
        ensure!(!status.nodes.is_empty(), "`{}` matches no node", self.nodes);
        self.nodes = fold(status.nodes.iter().map(|node| &*node.name));
        Ok(())
    }

    fn request(&self, since: Option<Timestamp>) -> call::ReadLog {
        let source = match self.installer {
            true => LogSource::Installer,
            false if self.console => LogSource::Console,
            false => LogSource::Timeline,
        };
        let nodes = self.nodes.clone();
        call::ReadLog {
            nodes,
            source,
            since,
        }
    }

    fn print(&self, entries: Vec<&LogEntry>) -> Result<()> {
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
        Ok(out.flush()?)
    }
}
