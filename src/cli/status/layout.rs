//! The status as text.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::api::{BatchStatus, NodeStatus, Status};
use crate::cli::table::aligned;
use crate::lifecycle::{State, ago};
use crate::nodeset::fold;
use crate::text::counted;

/// Rows for one state. Further causes share the last row, so that the summary fits a screen.
const ROWS_PER_STATE: usize = 4;
/// A longer range would push every row's text to the right, so it gets a line of its own.
const RANGE_WIDTH: usize = 24;

/// One row for each state and cause, trouble first.
pub fn summary(status: &Status) -> String {
    let mut states: BTreeMap<State, BTreeMap<String, Vec<&str>>> = BTreeMap::new();
    for node in &status.nodes {
        let causes = states.entry(node.state).or_default();
        causes.entry(cause(node)).or_default().push(&node.name);
    }
    let ready = status.nodes.iter().filter(|n| n.state == State::Ready);
    let mut text = format!(
        "{} at {}: {} of {} ready\n",
        status.cluster,
        status
            .time
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime("%T"),
        ready.count(),
        counted(status.nodes.len(), "node"),
    );
    let mut rows = Vec::new();
    for (state, causes) in states {
        let causes = largest(causes).into_iter();
        rows.extend(causes.map(|(cause, nodes)| (state, nodes.len(), fold(nodes), cause)));
    }
    let widths = rows.iter().map(|(_, _, range, _)| range.len());
    let width = widths.filter(|&w| w <= RANGE_WIDTH).max().unwrap_or(0);
    for (state, count, range, cause) in rows {
        let start = format!("  {:<10} {count:>5}  ", state.name());
        let row = match range.len() {
            ..=RANGE_WIDTH => format!("{start}{range:width$}  {cause}"),
            _ => format!("{start}{range}\n{:1$}  {cause}", "", start.len() + width),
        };
        let _ = writeln!(text, "{}", row.trim_end());
    }
    text + &warnings(status)
}

fn largest(causes: BTreeMap<String, Vec<&str>>) -> Vec<(String, Vec<&str>)> {
    let mut causes = Vec::from_iter(causes);
    causes.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
    if causes.len() > ROWS_PER_STATE {
        let rest = causes.split_off(ROWS_PER_STATE - 1);
        let text = format!("{} others; see `provision status NODES`", rest.len());
        causes.push((
            text,
            rest.into_iter().flat_map(|(_, nodes)| nodes).collect(),
        ));
    }
    causes
}

fn cause(node: &NodeStatus) -> String {
    match (&node.reason, &node.batch) {
        (Some(reason), _) => reason.clone(),
        (None, Some(batch)) if node.state == State::Ready => in_batch(batch),
        _ if node.state.is_under_way() && node.state != State::Armed => {
            node.step.clone().unwrap_or_default()
        }
        _ => String::new(),
    }
}

fn in_batch(batch: &BatchStatus) -> String {
    match &batch.reason {
        Some(reason) => format!("{} ({reason})", batch.state),
        None => batch.state.clone(),
    }
}

/// One row for each node.
pub fn table(status: &Status) -> String {
    let row = |node: &NodeStatus| {
        let mut detail = node
            .reason
            .clone()
            .or(node.step.clone())
            .unwrap_or_default();
        if let Some(attempt @ 2..) = node.attempts {
            let _ = write!(detail, " (attempt {attempt})");
        }
        let none = || "-".to_owned();
        vec![
            node.name.clone(),
            node.state.name().to_owned(),
            node.since
                .map_or_else(none, |since| ago(since, status.time)),
            node.image.clone().unwrap_or_else(none),
            node.batch.as_ref().map_or_else(none, in_batch),
            detail,
        ]
    };
    let headings = ["NODE", "STATE", "FOR", "IMAGE", "BATCH", "DETAIL"];
    aligned(&headings, status.nodes.iter().map(row).collect()) + &warnings(status)
}

fn warnings(status: &Status) -> String {
    let lines = status.warnings.iter();
    let lines: String = lines.map(|text| format!("warning: {text}\n")).collect();
    super::config::lines(status) + &lines
}
