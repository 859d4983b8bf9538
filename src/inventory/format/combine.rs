//! Joins the files of a folder. No file wins over another, so their order changes no value.

use std::collections::HashMap;

use crate::inventory::report::Reporter;
use crate::inventory::tree::{Data, Entry, Span, Value};

pub fn combine(documents: &[Value], report: &mut Reporter) -> Value {
    let mut maps = Vec::new();
    for document in documents {
        match document.data {
            Data::Map(_) => maps.push(document),
            Data::Null | Data::Invalid => {}
            _ => {
                report.hide(document);
                report.error(
                    document.span,
                    "this file is not a mapping of keys such as `nodes:`",
                    "keep other files out of the inventory's folder",
                );
            }
        }
    }
    let span = maps.first().map_or(Span::start_of(0), |map| map.span);
    Value {
        span,
        data: join_maps(&maps, "", report),
    }
}

/// Joins the mappings that several files have at one path. `path` is empty at the top, and
/// otherwise like `batch.`.
fn join_maps(maps: &[&Value], path: &str, report: &mut Reporter) -> Data {
    let mut groups: Vec<Vec<&Entry>> = Vec::new();
    let mut positions = HashMap::new();
    for entry in maps.iter().flat_map(|map| map.as_map()) {
        // Such keys only hold anchors.
        if path.is_empty() && (entry.key.starts_with("x-") || entry.value.is_null()) {
            continue;
        }
        let position = *positions.entry(&entry.key).or_insert(groups.len());
        match groups.get_mut(position) {
            // Overrides of the same nodes are compared later, key by key.
            Some(group) if path != "overrides." => group.push(entry),
            _ => groups.push(vec![entry]),
        }
    }
    Data::Map(
        groups
            .iter()
            .map(|group| join(group, path, report))
            .collect(),
    )
}

fn join(group: &[&Entry], path: &str, report: &mut Reporter) -> Entry {
    let mut joined = group[0].clone();
    if group.len() == 1 {
        return joined;
    }
    let name = format!("{path}{}", joined.key);
    let values = Vec::from_iter(group.iter().map(|entry| &entry.value));
    let is_section = path.is_empty() || name == "batch.queues";
    if is_section
        && values
            .iter()
            .all(|value| matches!(value.data, Data::Map(_)))
    {
        joined.value.data = join_maps(&values, &format!("{name}."), report);
    } else if is_section
        && values
            .iter()
            .all(|value| matches!(value.data, Data::List(_)))
    {
        joined.value.data = Data::List(
            values
                .iter()
                .flat_map(|value| value.as_list())
                .cloned()
                .collect(),
        );
    } else {
        for again in &group[1..] {
            if again
                .value
                .as_text()
                .is_none_or(|text| Some(text) != joined.value.as_text())
            {
                report.clash(
                    again.span,
                    joined.span,
                    format!("`{name}` is declared twice"),
                    "keep one of them; to refine a node from another file, use `overrides`",
                );
            }
        }
    }
    joined
}
