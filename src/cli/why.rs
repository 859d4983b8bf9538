//! `provision why`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Paths;
use super::table::wrapped;
use crate::api::{Diagnosis, ask, call};
use crate::lifecycle::ago;

const WIDTH: usize = 80;

#[derive(Args)]
pub struct Why {
    /// One node
    node: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Why {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let diagnosis = ask(&paths.state, call::Why { node: self.node })?;
        let text = match self.json {
            true => serde_json::to_string(&diagnosis)? + "\n",
            false => layout(&diagnosis, &TimeZone::system()),
        };
        write!(std::io::stdout(), "{text}")?;
        Ok(ExitCode::SUCCESS)
    }
}

fn layout(diagnosis: &Diagnosis, zone: &TimeZone) -> String {
    let row = |label: &str, text: &str| wrapped(&format!("  {label:<11}"), text, WIDTH);
    let code = diagnosis.cause.map(|cause| format!(" ({})", cause.code()));
    let (node, state) = (&diagnosis.node, diagnosis.state.name());
    let mut text = format!("{node} is {state}{}\n", code.unwrap_or_default());
    if let Some((step, since)) = diagnosis.step.as_ref().zip(diagnosis.since) {
        let age = ago(since, diagnosis.time);
        text += &row("last step", &format!("{step}, {age} ago"));
    }
    text.extend(diagnosis.expected.iter().map(|next| row("expected", next)));
    text += &row("why", &diagnosis.summary);
    let mut source = "";
    for quote in &diagnosis.evidence {
        let label = if quote.source == source {
            ""
        } else {
            &quote.source
        };
        source = &quote.source;
        let time = quote.time.map(|time| stamp(time, diagnosis.time, zone));
        let start = format!("  {label:<11}| {}", time.unwrap_or_default());
        text += &wrapped(&start, &quote.text, WIDTH);
    }
    let mut label = "try";
    if let Some(advice) = &diagnosis.advice {
        text += &row(std::mem::take(&mut label), advice);
    }
    for command in &diagnosis.commands {
        // Never wrapped, so that it can be copied.
        text += &format!("  {:<11}$ {command}\n", std::mem::take(&mut label));
    }
    text
}

/// With its date unless that is today's, so that an old line does not pass for a fresh one.
fn stamp(time: Timestamp, now: Timestamp, zone: &TimeZone) -> String {
    let [time, now] = [time, now].map(|it| it.to_zoned_datetime(zone.clone()));
    let format = match time.date() == now.date() {
        true => "%T ",
        false => "%F %T ",
    };
    time.strftime(format).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_from_another_local_day_bears_its_date() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let now = "2026-03-02T09:00:00Z".parse().unwrap();
        let stamp = |time: &str| stamp(time.parse().unwrap(), now, &zone);
        assert_eq!(stamp("2026-03-01T22:00:00Z"), "00:00:00 ");
        assert_eq!(stamp("2026-03-01T21:59:59Z"), "2026-03-01 23:59:59 ");
    }
}
