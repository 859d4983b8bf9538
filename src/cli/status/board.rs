//! What `status --watch` shows: the pace, the problems, and every slot as one letter.

use std::collections::{BTreeMap, HashMap};

use console::{Style, measure_text_width};
use jiff::{SignedDuration, Timestamp};

use super::groups::{groups, rows};
use super::layout::{heading, warnings};
use crate::api::{NodeStatus, Status};
use crate::lifecycle::{State, ago};
use crate::text::counted;

/// Installs older than this say nothing of the present pace.
const RECENT: SignedDuration = SignedDuration::from_mins(30);
/// Cells in a row of nodes that have no slot.
const ROW_LENGTH: usize = 16;
const MOST_SLOTS: u32 = 48;
/// The most rows that are all shown. Past this, those in which nothing happens are left out.
const MOST_ROWS: usize = 60;
const GAP: &str = "   ";

struct Row<'a> {
    label: &'a str,
    cells: Vec<Option<&'a NodeStatus>>,
}

/// The whole board, as text. With a `height`, problems give way so that the slots stay in sight.
pub fn board(status: &Status, width: usize, height: Option<usize>) -> String {
    let top = heading(status) + &pace(status) + &warnings(status, width);
    let bottom = grid(&status.nodes, width) + &legend(&status.nodes, width);
    let taken = top.lines().count() + bottom.lines().count() + 3;
    let room = height.map_or(usize::MAX, |all| all.saturating_sub(taken).max(all / 3));
    format!("{top}\n{}{bottom}", problems(status, width, room))
}

fn pace(status: &Status) -> String {
    let (nodes, now) = (status.nodes.iter(), status.time);
    let recent = |at: Timestamp| now.duration_since(at) < RECENT;
    let done =
        (nodes.clone()).filter(|n| n.state == State::Ready && n.installed.is_some_and(recent));
    let done = Vec::from_iter(done.filter_map(|node| node.since));
    let left = nodes.filter(|n| n.state.is_under_way() && n.cause.is_none());
    let left = left.count();
    if left == 0 {
        return String::new();
    }
    // The first one only starts the clock.
    let span = (done.iter().min()).map_or(0.0, |first| now.duration_since(*first).as_secs_f64());
    if done.len() < 2 || span < 1.0 {
        return format!("{left} under way; too few have finished to tell the time left\n");
    }
    let each_second = (done.len() - 1) as f64 / span;
    let wait = SignedDuration::from_secs((left as f64 / each_second).ceil() as i64);
    format!(
        "{left} under way; {:.1} finish a minute; about {} left\n",
        each_second * 60.0,
        ago(now, now.checked_add(wait).unwrap_or(Timestamp::MAX))
    )
}

fn problems(status: &Status, width: usize, room: usize) -> String {
    let mut groups = groups(&status.nodes);
    groups.retain(|group| group.cause.is_some() || group.state.is_fault());
    let mut text = rows(&groups, width, false).concat();
    if text.lines().count() > room {
        let mut rows = rows(&groups, width, true);
        if rows.len() > room {
            let rest = counted(rows.split_off(room.saturating_sub(1)).len(), "more cause");
            rows.push(format!("  and {rest}; see `provision status`\n"));
        }
        text = rows.concat();
    }
    if text.is_empty() { text } else { text + "\n" }
}

/// A node's letter, and its meaning. Capitals are faults, so that they show without colour.
fn mark(node: &NodeStatus) -> (char, &'static str) {
    let letter = match node.state {
        State::Failed => 'F',
        State::Stalled => 'S',
        State::Unhealthy => 'U',
        State::Offline => 'O',
        _ if node.cause.is_some() => return ('!', "with a problem"),
        State::Armed => 'a',
        State::Booting => 'b',
        State::Installing => 'i',
        State::Rebooting => 'r',
        State::Checking => 'c',
        State::Ready => '.',
        State::Declared => '_',
        State::Unmanaged => '~',
    };
    (letter, node.state.name())
}

fn painted(letter: char) -> String {
    let style = match letter {
        'A'..='Z' => Style::new().red().bold(),
        '!' => Style::new().yellow().bold(),
        'a'..='z' => Style::new().cyan(),
        '.' => Style::new().green(),
        _ => Style::new().dim(),
    };
    style.apply_to(letter).to_string()
}

fn legend(nodes: &[NodeStatus], width: usize) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for node in nodes {
        let (letter, name) = mark(node);
        let order = if letter == '!' {
            State::Offline
        } else {
            node.state
        };
        *counts
            .entry((order, letter == '!', letter, name))
            .or_default() += 1;
    }
    let mut lines = vec![String::new()];
    for ((_, _, letter, name), count) in counts {
        let item = format!("  {} {count} {name}", painted(letter));
        match lines.last_mut() {
            Some(line) if measure_text_width(line) + measure_text_width(&item) <= width => {
                *line += &item;
            }
            _ => lines.push(item),
        }
    }
    format!("\n{}\n", lines.join("\n"))
}

fn all_rows(nodes: &[NodeStatus]) -> Vec<Row<'_>> {
    let (mut places, mut members) = (HashMap::new(), Vec::<Vec<&NodeStatus>>::new());
    for node in nodes {
        let place = (node.rack, node.chassis.as_deref());
        let index = *places.entry(place).or_insert(members.len());
        members.resize_with(places.len(), Vec::new);
        members[index].push(node);
    }
    let mut rows = Vec::new();
    for nodes in members {
        let slot = |node: &&NodeStatus| node.slot.filter(|slot| (1..=MOST_SLOTS).contains(slot));
        let slots: Option<Vec<u32>> = nodes.iter().map(slot).collect();
        let first: &NodeStatus = nodes[0];
        match first.chassis.as_deref().zip(slots) {
            Some((label, slots)) => {
                let mut cells = vec![None; slots.iter().max().map_or(0, |&last| last as usize)];
                for (slot, node) in slots.into_iter().zip(nodes) {
                    cells[slot as usize - 1] = Some(node);
                }
                rows.push(Row { label, cells });
            }
            None => rows.extend(nodes.chunks(ROW_LENGTH).map(|nodes| Row {
                label: nodes[0].name.as_str(),
                cells: nodes.iter().copied().map(Some).collect(),
            })),
        }
    }
    rows
}

/// The slots, with as many rows side by side as fit, running down and then across.
fn grid(nodes: &[NodeStatus], width: usize) -> String {
    let mut rows = all_rows(nodes);
    let all = rows.len();
    if all > MOST_ROWS {
        let at_rest = |node: &&NodeStatus| node.cause.is_none() && node.state >= State::Ready;
        rows.retain(|row| !row.cells.iter().flatten().all(at_rest));
    }
    let labels = rows.iter().map(|row| row.label.len()).max().unwrap_or(0);
    let cells = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let across = ((width + GAP.len()).saturating_sub(2) / (labels + 1 + cells + GAP.len())).max(1);
    let down = rows.len().div_ceil(across).max(1);
    let digits: String = "1234567890".chars().cycle().take(cells).collect();
    let mut lines = vec![Vec::new(); down + 1];
    for column in rows.chunks(down) {
        lines[0].push(format!("{:labels$} {digits}", ""));
        for (line, row) in lines[1..].iter_mut().zip(column) {
            let cell = |at: usize| match row.cells.get(at) {
                Some(Some(node)) => painted(mark(node).0),
                _ => " ".to_owned(),
            };
            let letters: String = (0..cells).map(cell).collect();
            line.push(format!("{:labels$} {letters}", row.label));
        }
    }
    let lines = lines.iter().filter(|line| !line.is_empty());
    let mut text: String = lines
        .map(|line| format!("  {}\n", line.join(GAP).trim_end()))
        .collect();
    if rows.len() < all {
        let hidden = counted(all - rows.len(), "row");
        text += &format!("  not shown: {hidden} with no problem and no install under way\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A status of `count` nodes at second 600. Chassis have 14 blades.
    fn site(count: usize, state: impl Fn(usize) -> &'static str) -> Status {
        let at = |second: usize| Timestamp::from_second(second as i64).unwrap();
        let node = |n: usize| {
            json!({
                "name": format!("n{n:05}"), "address": "192.0.2.1", "snapshots": {},
                "chassis": format!("c{}", n / 14), "slot": n % 14 + 1, "state": state(n),
                "cause": (state(n) == "stalled").then_some("never_heard"),
                "since": at(n % 600), "installed": at(n % 600),
            })
        };
        let nodes = Vec::from_iter((0..count).map(node));
        let status = json!({"cluster": "c", "time": at(600), "warnings": [], "nodes": nodes});
        serde_json::from_value(status).unwrap()
    }

    #[test]
    fn the_time_left_follows_from_the_pace_and_leaves_out_stuck_nodes() {
        let status = site(200, |n| match n {
            ..101 => "ready",
            101..151 => "installing",
            _ => "stalled",
        });
        let expected = "50 under way; 10.0 finish a minute; about 5m left\n";
        assert_eq!(pace(&status), expected);
        assert!(pace(&site(3, |_| "armed")).contains("too few"));
    }

    #[test]
    fn ten_thousand_nodes_with_a_few_problems_fit_80_by_24() {
        let status = site(10_000, |n| if n % 500 == 0 { "stalled" } else { "ready" });
        let text = board(&status, 80, Some(24));
        assert!(text.lines().count() < 24, "{text}");
        assert!(text.lines().all(|line| measure_text_width(line) <= 80));
        assert!(text.contains("not shown: 695 rows"), "{text}");
    }
}
