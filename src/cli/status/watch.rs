//! A status that keeps itself current: redrawn in place on a terminal, and printed again at each
//! change in a pipe.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use console::{Term, measure_text_width};

use super::format::Format;
use crate::api::{Call, Status, ask, call};
use crate::swarm::Transfer;

const PAUSE: Duration = Duration::from_secs(1);
/// How many pauses a daemon that has answered before may be away for, as during a restart.
const MOST_MISSES: u32 = 120;

/// Pauses, and asks a daemon that has answered before. Also returns whether it was away meanwhile.
pub fn ask_again<C: Call + Clone>(state_dir: &Path, call: &C) -> Result<(C::Reply, bool)> {
    for missed in 0..MOST_MISSES {
        std::thread::sleep(PAUSE);
        match ask(state_dir, call.clone()) {
            Ok(answer) => return Ok((answer, missed > 0)),
            Err(error) if missed == 0 => eprintln!("waiting: {error:#}"),
            Err(_) => {}
        }
    }
    Ok((ask(state_dir, call.clone())?, true))
}

/// Polls the daemon for the status, and shows it.
pub struct Watch {
    state_dir: PathBuf,
    request: call::Status,
    format: Format,
    /// What was shown last, without the clock.
    shown: Option<String>,
    lines: usize,
}

impl Watch {
    pub fn summary(state_dir: &Path, nodes: Option<String>) -> Self {
        Self::new(state_dir, nodes, Format::Summary)
    }

    pub(super) fn new(state_dir: &Path, nodes: Option<String>, format: Format) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
            request: call::Status { nodes },
            format,
            shown: None,
            lines: 0,
        }
    }

    /// Waits a moment, then shows and returns the status.
    pub fn next(&mut self) -> Result<Status> {
        let status = self.fetch()?;
        let content = match self.format {
            // The summary shows less than a node has, and its clock is on its first line.
            Format::Summary => self.format.text(&status)?.lines().skip(1).collect(),
            Format::Board => {
                let nodes = status.nodes.iter();
                let all: Transfer = nodes.clone().filter_map(|node| node.transfer).sum();
                let tenths = all.received / (all.size / 10).max(1);
                let nodes = nodes
                    .map(|node| (&node.name, node.state, node.cause.and(node.reason.as_ref())));
                serde_json::to_string(&(&status.warnings, tenths, Vec::from_iter(nodes)))?
            }
            _ => serde_json::to_string(&(&status.warnings, &status.nodes))?,
        };
        let changed = self.shown.replace(content.clone()) != Some(content);
        let mut terminal = Term::stdout();
        if terminal.is_term() && self.format != Format::Json {
            self.redraw(&self.format.text(&status)?)?;
        } else if changed {
            let gap = if self.format == Format::Json {
                ""
            } else {
                "\n"
            };
            write!(terminal, "{}{gap}", self.format.text(&status)?)?;
        }
        Ok(status)
    }

    fn fetch(&mut self) -> Result<Status> {
        if self.shown.is_none() {
            return ask(&self.state_dir, self.request.clone());
        }
        let (status, was_away) = ask_again(&self.state_dir, &self.request)?;
        if was_away {
            self.lines = 0;
        }
        Ok(status)
    }

    /// Replaces what was drawn last. Only what fits is drawn, since what has scrolled away cannot
    /// be erased.
    fn redraw(&mut self, text: &str) -> Result<()> {
        // One write, so that it does not flicker.
        let terminal = Term::buffered_stdout();
        let (rows, columns) = terminal.size();
        let (rows, columns) = (usize::from(rows).max(3), usize::from(columns).max(1));
        let mut lines = Vec::new();
        for line in text.lines() {
            if measure_text_width(line) <= columns {
                lines.push(line.to_owned());
            } else {
                let characters = Vec::from_iter(console::strip_ansi_codes(line).chars());
                lines.extend(characters.chunks(columns).map(String::from_iter));
            }
        }
        if lines.len() >= rows {
            let hidden = lines.split_off(rows - 2).len();
            lines.push(format!("… and {hidden} more lines"));
        }
        terminal.clear_last_lines(self.lines)?;
        self.lines = lines.len();
        terminal.write_line(&lines.join("\n"))?;
        Ok(terminal.flush()?)
    }
}
