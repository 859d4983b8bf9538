//! Layers of keys: maps merge, scalars and lists replace, `key+` appends and `null` unsets.

use std::collections::BTreeMap;

use crate::inventory::format::{Data, Entry, Span, Value};
use crate::inventory::report::Reporter;

/// Which top-level keys of the layers take part.
pub type KeyFilter = fn(&str) -> bool;

fn by_key<'a>(layers: &[&'a Value], wanted: KeyFilter) -> BTreeMap<&'a str, Vec<&'a Entry>> {
    let mut stacks: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for entry in layers.iter().flat_map(|layer| layer.as_map()) {
        if wanted(&entry.key) {
            stacks.entry(&entry.key).or_default().push(entry);
        }
    }
    stacks
}

/// Merges layers, of which the later wins. Every scalar keeps the span it was written at.
pub fn merge(layers: &[&Value], wanted: KeyFilter, span: Span) -> Value {
    let entries = by_key(layers, wanted)
        .into_values()
        .map(|stack| merge_key(&stack));
    Value {
        span,
        data: Data::Map(entries.collect()),
    }
}

fn merge_key(stack: &[&Entry]) -> Entry {
    let is_map = |entry: &Entry| matches!(entry.value.data, Data::Map(_));
    let builds_on_earlier =
        |at: usize| stack[at].append || (is_map(stack[at]) && is_map(stack[at - 1]));
    let start = (1..stack.len())
        .rfind(|&at| !builds_on_earlier(at))
        .unwrap_or(0);
    let values = Vec::from_iter(stack[start..].iter().map(|entry| &entry.value));
    let mut merged = Entry {
        append: false,
        ..stack[stack.len() - 1].clone()
    };
    if values.iter().any(|value| value.is_invalid()) {
        merged.value.data = Data::Invalid;
    } else if is_map(&merged) {
        merged.value = merge(&values, |_| true, merged.value.span);
    } else if values.len() > 1 {
        merged.value.data = Data::List(
            values
                .iter()
                .flat_map(|list| list.as_list())
                .cloned()
                .collect(),
        );
    }
    merged
}

/// Reports the keys on which layers of equal rank disagree. Two that both append do not.
pub fn check_agreement(
    layers: &[&Value],
    wanted: KeyFilter,
    subject: &str,
    fix: &str,
    report: &mut Reporter,
) {
    for (key, stack) in by_key(layers, wanted) {
        let values = Vec::from_iter(stack.iter().map(|entry| &entry.value));
        if values
            .iter()
            .all(|value| matches!(value.data, Data::Map(_)))
        {
            check_agreement(&values, |_| true, subject, fix, report);
            continue;
        }
        let has_both = |layer: &&Value| {
            layer
                .as_map()
                .iter()
                .filter(|entry| &*entry.key == key)
                .count()
                == 2
        };
        // One layer may set a list and append to it as well.
        if stack.len() == 2 && stack[1].append && layers.iter().any(has_both) {
            continue;
        }
        let first = stack[0];
        let differs = |other: &&&Entry| {
            first.append != other.append || !(first.append || same(&first.value, &other.value))
        };
        if let Some(other) = stack.iter().find(differs) {
            report.clash(
                other.span,
                first.span,
                format!("{subject} disagree about `{key}`"),
                fix,
            );
        }
    }
}

fn same(one: &Value, other: &Value) -> bool {
    match (&one.data, &other.data) {
        (Data::Invalid, _) | (_, Data::Invalid) | (Data::Null, Data::Null) => true,
        (Data::Text(one), Data::Text(other)) => one == other,
        (Data::List(one), Data::List(other)) => {
            one.len() == other.len()
                && one
                    .iter()
                    .zip(other.iter())
                    .all(|(one, other)| same(one, other))
        }
        (Data::Map(ours), Data::Map(theirs)) => {
            let matched = |entry: &Entry| {
                theirs
                    .iter()
                    .any(|their| their.key == entry.key && same(&their.value, &entry.value))
            };
            ours.len() == theirs.len() && ours.iter().all(matched)
        }
        _ => false,
    }
}
