//! Nodes that share a state and a cause, as rows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use console::truncate_str;

use crate::api::{BatchStatus, NodeStatus};
use crate::cli::table::wrapped;
use crate::lifecycle::{Cause, State};
use crate::nodeset::fold;

/// Rows for one state's nodes that have no fault. The rest share the last row, so that the summary
/// fits a screen.
const ROWS_PER_STATE: usize = 4;
/// The width of the column of node ranges. A longer range would push every row's text to the right,
/// so it gets a line of its own.
const RANGE_WIDTH: usize = 24;

/// Nodes that share a state, and a cause or a text.
pub struct Group<'a> {
    pub state: State,
    pub cause: Option<Cause>,
    text: String,
    nodes: Vec<&'a str>,
}

/// Groups the nodes: faults first, and within a state the largest first.
pub fn groups(nodes: &[NodeStatus]) -> Vec<Group<'_>> {
    let mut faults: BTreeMap<(State, Cause), (BTreeSet<_>, Vec<_>)> = BTreeMap::new();
    let mut sound: BTreeMap<State, BTreeMap<String, Vec<&str>>> = BTreeMap::new();
    for node in nodes {
        let names = match node.cause {
            Some(cause) => {
                let (texts, names) = faults.entry((node.state, cause)).or_default();
                texts.insert(detail(node));
                names
            }
            None => (sound.entry(node.state).or_default())
                .entry(detail(node))
                .or_default(),
        };
        names.push(&node.name);
    }
    let mut groups = Vec::new();
    for ((state, cause), (texts, nodes)) in faults {
        let text = match texts.len() {
            1 => texts.into_iter().collect(),
            _ => format!("{}; the details differ", cause.title()),
        };
        groups.push(Group {
            state,
            cause: Some(cause),
            text,
            nodes,
        });
    }
    groups.sort_by_key(|group| (group.state, Reverse(group.nodes.len())));
    for (state, texts) in sound {
        groups.extend(largest(texts).into_iter().map(|(text, nodes)| Group {
            state,
            cause: None,
            text,
            nodes,
        }));
    }
    groups
}

fn largest(texts: BTreeMap<String, Vec<&str>>) -> Vec<(String, Vec<&str>)> {
    let mut texts = Vec::from_iter(texts);
    texts.sort_by_key(|(_, nodes)| Reverse(nodes.len()));
    if texts.len() > ROWS_PER_STATE {
        let rest = texts.split_off(ROWS_PER_STATE - 1);
        let text = format!("{} others; see `provision status NODES`", rest.len());
        let nodes = rest.into_iter().flat_map(|(_, nodes)| nodes);
        texts.push((text, nodes.collect()));
    }
    texts
}

fn detail(node: &NodeStatus) -> String {
    match (&node.reason, &node.batch) {
        (Some(reason), _) => reason.clone(),
        (None, Some(batch)) if node.state == State::Ready => in_batch(batch),
        _ if node.state.is_under_way() && node.state != State::Armed => {
            node.step.clone().unwrap_or_default()
        }
        _ => String::new(),
    }
}

/// A node's state in the batch system, with any reason.
pub fn in_batch(batch: &BatchStatus) -> String {
    match &batch.reason {
        Some(reason) => format!("{} ({reason})", batch.state),
        None => batch.state.clone(),
    }
}

/// For each group, its lines of at most `width` columns. With `brief`, it is cut to one.
pub fn rows(groups: &[Group], width: usize, brief: bool) -> Vec<String> {
    let ranges = Vec::from_iter(groups.iter().map(|one| fold(one.nodes.iter().copied())));
    let short = ranges.iter().map(String::len).filter(|&w| w <= RANGE_WIDTH);
    let column = short.max().unwrap_or(0);
    let row = |(group, range): (&Group, &String)| {
        let start = format!("  {:<10} {:>5}  ", group.state.name(), group.nodes.len());
        if brief {
            let range = truncate_str(range, RANGE_WIDTH, "…");
            let row = format!("{start}{range:column$}  {}", group.text);
            return truncate_str(&row, width, "…").into_owned() + "\n";
        }
        if range.len() <= RANGE_WIDTH {
            return wrapped(&format!("{start}{range:column$}  "), &group.text, width);
        }
        let range = truncate_str(range, width.saturating_sub(start.len()).max(1), "…");
        let text = wrapped(&" ".repeat(start.len() + column + 2), &group.text, width);
        format!("{start}{range}\n{}", text.trim_start_matches('\n'))
    };
    groups.iter().zip(&ranges).map(row).collect()
}
