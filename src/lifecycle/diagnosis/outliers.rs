//! In what nodes that should be alike differ.

use std::collections::{BTreeMap, BTreeSet};

use crate::lifecycle::Report;

/// What one source tells of a node, by part.
pub type Parts = BTreeMap<String, String>;

/// Sizes of memory count as equal within one part in this many, since firmware keeps a little more
/// on one machine than on the next.
const MEMORY_SLACK: u64 = 100;

/// Nodes that share an unusual value for one part.
#[derive(Debug, PartialEq)]
pub struct Outlier<'a> {
    pub part: &'a str,
    /// `None` if these nodes lack the part.
    pub value: Option<&'a str>,
    pub nodes: Vec<&'a str>,
    /// The most common value and how many have it, unless there is a tie.
    pub usual: Option<(Option<&'a str>, usize)>,
}

/// For each part, the nodes whose value is not the most common one.
pub fn outliers<'a>(peers: &'a [(&'a str, Parts)]) -> Vec<Outlier<'a>> {
    let names = BTreeSet::from_iter(peers.iter().flat_map(|(_, parts)| parts.keys()));
    let mut found = Vec::new();
    for part in names {
        let mut having = BTreeMap::<_, Vec<_>>::new();
        for (node, parts) in peers {
            let value = parts.get(part).map(String::as_str);
            having.entry(value).or_default().push(*node);
        }
        let most = having.values().map(Vec::len).max().unwrap_or_default();
        let mut commonest = having.iter().filter(|(_, nodes)| nodes.len() == most);
        let usual = commonest.next().map(|(value, _)| (*value, most));
        let usual = usual.filter(|_| commonest.next().is_none());
        having.retain(|value, _| usual.is_none_or(|usual| usual.0 != *value));
        found.extend(having.into_iter().map(|(value, nodes)| Outlier {
            part,
            value,
            nodes,
            usual,
        }));
    }
    found
}

/// What each report counts and measures. Sizes of memory within 1% of each other read the same.
pub fn measures<'a>(reports: &[(&'a str, Report)]) -> Vec<(&'a str, Parts)> {
    let mut sizes = BTreeSet::new();
    for size in BTreeSet::from_iter(reports.iter().map(|(_, report)| report.memory)) {
        if sizes
            .last()
            .is_none_or(|last| size - last > size / MEMORY_SLACK)
        {
            sizes.insert(size);
        }
    }
    let parts = |report: &Report| {
        let memory = sizes.range(..=report.memory).next_back().unwrap_or(&0);
        // Disks' names change from boot to boot.
        let mut disks = Vec::from_iter(report.disks.values().map(|bytes| bytes / 1_000_000_000));
        disks.sort();
        let alike = disks.chunk_by(|one, other| one == other);
        let disks = Vec::from_iter(alike.map(|alike| format!("{} x {} GB", alike.len(), alike[0])));
        let parts = [
            ("cpus", report.cpus.to_string()),
            ("memory", format!("{} MiB", memory >> 20)),
            ("disks", disks.join(", ")),
            ("ports", report.nics.len().to_string()),
        ];
        let parts = parts.into_iter().filter(|(_, value)| !value.is_empty());
        parts
            .map(|(part, value)| (part.to_owned(), value))
            .collect()
    };
    reports
        .iter()
        .map(|(node, report)| (*node, parts(report)))
        .collect()
}
