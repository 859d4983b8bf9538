//! The status as text.

use std::fmt::Write;

use super::groups::{groups, in_batch, rows};
use crate::api::{NodeStatus, Status};
use crate::cli::table::{aligned, wrapped};
use crate::lifecycle::{State, ago};
use crate::text::counted;

/// The width at which lines are never broken, which suits `grep`.
pub const ANY_WIDTH: usize = usize::MAX;

pub fn heading(status: &Status) -> String {
    let ready = status.nodes.iter().filter(|n| n.state == State::Ready);
    format!(
        "{} at {}: {} of {} ready\n",
        status.cluster,
        status
            .time
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime("%T"),
        ready.count(),
        counted(status.nodes.len(), "node"),
    )
}

/// One row for each state and cause, faults first.
pub fn summary(status: &Status, width: usize) -> String {
    heading(status)
        + &rows(&groups(&status.nodes), width, false).concat()
        + &warnings(status, width)
}

/// One row for each node.
pub fn table(status: &Status) -> String {
    let row = |node: &NodeStatus| {
        let mut detail = node
            .reason
            .clone()
            .or(node.step.clone())
            .unwrap_or_default();
        if let Some(transfer) = node.transfer.filter(|it| !it.is_done()) {
            let _ = write!(detail, " ({transfer})");
        }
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
    aligned(&headings, status.nodes.iter().map(row).collect()) + &warnings(status, ANY_WIDTH)
}

/// The lines about images on their way, about configurations, BIOS settings and keys that are not
/// current, and the daemon's warnings.
pub fn warnings(status: &Status, width: usize) -> String {
    let lines = status.warnings.iter();
    let lines = lines.map(|text| wrapped("warning: ", text, width));
    super::transfers::line(status, width)
        + &super::config::lines(status, width)
        + &super::bios::lines(status, width)
        + &super::keys::lines(status, width)
        + &lines.collect::<String>()
}
