//! The lines of `status` about nodes whose configuration is not current.

use std::collections::BTreeMap;

use crate::api::Status;
use crate::cli::table::wrapped;
use crate::lifecycle::{ConfigState, ConfigStatus};
use crate::nodeset::fold;

/// The most groups with a line of their own. Further ones share a line, so that the summary fits a
/// screen.
const ROWS: usize = 6;

pub fn lines(status: &Status, width: usize) -> String {
    let mut groups: BTreeMap<&ConfigStatus, Vec<&str>> = BTreeMap::new();
    for node in &status.nodes {
        if let Some(config) = (node.config.as_ref()).filter(|c| c.state != ConfigState::Current) {
            groups.entry(config).or_default().push(&node.name);
        }
    }
    let line = |text: String| wrapped("config: ", &text, width);
    let mut groups = groups.into_iter();
    let shown = groups.by_ref().take(ROWS);
    let mut text: String = shown
        .map(|(config, nodes)| line(format!("{} {config}", fold(nodes))))
        .collect();
    let rest = Vec::from_iter(groups.flat_map(|(_, nodes)| nodes));
    if !rest.is_empty() {
        text += &line(format!(
            "{} not current; see `provision status NODES`",
            fold(rest)
        ));
    }
    text
}
