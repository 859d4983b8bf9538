//! Diffs of rendered files, folded over the nodes that share them. A node's own name and
//! addresses are first replaced by words that stand for them.

use std::collections::BTreeMap;
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::api::FileDiff;
use crate::inventory::Node;
use crate::text::printable;

/// The most different diffs that are shown of one file. The nodes past this are only named.
const MOST_VARIANTS: usize = 20;
const MOST_LINES: usize = 400;
const LINE_LENGTH: usize = 1000;
/// The time spent on one diff. After this it is still right, but may not be the shortest.
const EFFORT: Duration = Duration::from_secs(1);
const GAP: &str = "@@";

/// The diffs so far, by file.
#[derive(Default)]
pub struct Diffs(BTreeMap<String, Variants>);

#[derive(Default)]
struct Variants {
    shown: Vec<Variant>,
    others: Vec<String>,
}

struct Variant {
    nodes: Vec<String>,
    /// The diff with the first node's own values.
    literal: Vec<String>,
    /// The diff with words in their place.
    general: Vec<String>,
}

impl Diffs {
    /// Adds one node's diff of `file`. Each pair is before and after the edit.
    pub fn add(&mut self, file: &str, [old, new]: [&Node; 2], texts: [&str; 2]) {
        if texts[0] == texts[1] {
            return;
        }
        let literal = diff(texts[0], texts[1]);
        let (now, mut before) = (own_values(new), own_values(old));
        for (word, _) in before.iter_mut().filter(|value| !now.contains(value)) {
            word.insert_str(0, "old ");
        }
        let generalised =
            |line: &String| generalise(line, if line.starts_with('-') { &before } else { &now });
        let general = Vec::from_iter(literal.iter().map(generalised));

        let variants = self.0.entry(file.to_owned()).or_default();
        let same = |variant: &Variant| changes(&variant.general).eq(changes(&general));
        match variants.shown.iter().position(same) {
            Some(at) => {
                let variant = &mut variants.shown[at];
                variant.nodes.push(new.name.clone());
                // Only lines that are true of every node may be shown around the change.
                if variant.general != general {
                    variant.general.retain(|line| !line.starts_with(' '));
                }
            }
            None if variants.shown.len() < MOST_VARIANTS => {
                let nodes = vec![new.name.clone()];
                variants.shown.push(Variant {
                    nodes,
                    literal,
                    general,
                });
            }
            None => variants.others.push(new.name.clone()),
        }
    }

    pub fn finish(self) -> Vec<FileDiff> {
        let mut diffs = Vec::new();
        for (file, Variants { shown, others }) in self.0 {
            for Variant {
                nodes,
                literal,
                general,
            } in shown
            {
                let lines = if nodes.len() == 1 { literal } else { general };
                diffs.push(file_diff(&file, nodes, lines));
            }
            if !others.is_empty() {
                let advice = format!("{GAP} in yet other ways; name fewer nodes to see them");
                diffs.push(file_diff(&file, others, vec![advice]));
            }
        }
        diffs
    }
}

/// A diff for the admin: cut to length, and safe to print.
pub fn file_diff(file: &str, nodes: Vec<String>, mut lines: Vec<String>) -> FileDiff {
    if let more @ 1.. = lines.len().saturating_sub(MOST_LINES) {
        lines.truncate(MOST_LINES);
        lines.push(format!(
            "{GAP} and {more} more lines, which `provision render` shows"
        ));
    }
    let safe = |line: &String| printable(&line.replace('\t', "    "), LINE_LENGTH);
    FileDiff {
        file: printable(file, LINE_LENGTH),
        nodes,
        lines: lines.iter().map(safe).collect(),
    }
}

/// The lines of a diff, with no line numbers, which differ from node to node.
pub fn diff(old: &str, new: &str) -> Vec<String> {
    let diff = TextDiff::configure().timeout(EFFORT).diff_lines(old, new);
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(1) {
        if !lines.is_empty() {
            lines.push(GAP.to_owned());
        }
        for change in hunk.iter().flat_map(|step| diff.iter_changes(step)) {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            lines.push(format!("{sign}{}", change.value().trim_end_matches('\n')));
        }
    }
    lines
}

fn changes(lines: &[String]) -> impl Iterator<Item = &String> {
    lines.iter().filter(|line| line.starts_with(['+', '-']))
}

/// A node's name, addresses and MACs, each after the word that stands for it.
fn own_values(node: &Node) -> Vec<(String, String)> {
    let mut values = vec![("address".to_owned(), node.address.to_string())];
    for (number, mac) in (1..).zip(&node.macs) {
        let word = if number == 1 {
            "mac".into()
        } else {
            format!("mac {number}")
        };
        values.push((word.clone(), mac.to_string().replace(':', "-")));
        values.push((word, mac.to_string()));
    }
    for port in &node.interfaces {
        let word = |what| format!("{} {what}", port.name);
        values.extend(
            port.address
                .map(|address| (word("address"), address.to_string())),
        );
        values.extend(port.mac.map(|mac| (word("mac"), mac.to_string())));
    }
    values.push(("name".into(), node.name.clone()));
    values
}

/// Replaces each of a node's own values with its word. `n1` is not in `n10`, nor `10.0.0.1` in
/// `10.0.0.12`.
fn generalise(line: &str, values: &[(String, String)]) -> String {
    let (mut general, mut rest) = (String::new(), line);
    while let Some(next) = rest.chars().next() {
        let at_start = !general.ends_with(char::is_alphanumeric);
        let found = values
            .iter()
            .filter(|_| at_start)
            .find_map(|(word, value)| {
                let after = rest.strip_prefix(value.as_str())?;
                (!after.starts_with(char::is_alphanumeric)).then_some((word, after))
            });
        match found {
            Some((word, after)) => {
                general += &format!("{{{word}}}");
                rest = after;
            }
            None => {
                general.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
    }
    general
}
