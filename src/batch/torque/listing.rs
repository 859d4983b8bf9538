//! Reads `pbsnodes -a` and `qstat -f`. Their XML forms do not reliably escape what people typed.

use std::collections::{BTreeSet, HashMap};

use crate::batch::names::{Entry, Names};
use crate::batch::node::{Listing, OURS};
use crate::batch::{BatchNode, Condition, JobIds, Nodes};
use crate::inventory::BatchKind;
use crate::text::printable;

/// The length of a node's note, in bytes.
pub const NOTE_LIMIT: usize = 256;
/// What stands in a note between our reason and what someone else wrote. No reason of ours has it.
pub const THEN: &str = " | ";

type Fields<'a> = HashMap<&'a str, &'a str>;

/// Each unindented line, with the `key = value` lines below it.
fn records(text: &str) -> Vec<(&str, Fields<'_>)> {
    let mut records: Vec<(&str, Fields)> = Vec::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if !line.starts_with(char::is_whitespace) {
            records.push((line.trim_end(), Fields::new()));
        } else if let Some(((_, fields), (key, value))) =
            records.last_mut().zip(line.split_once(" = "))
        {
            fields.insert(key.trim(), value);
        }
    }
    records
}

/// The nodes and their jobs, from `pbsnodes -a` and from `qstat -f` of the suspended jobs.
pub fn parse(pbsnodes: &str, suspended: &str, names: &Names) -> (Nodes, JobIds) {
    let mut jobs = Vec::new();
    let mut add_job = |host: &str, id: &str| jobs.push((host.into(), printable(id.trim(), 100)));
    // Prefixes such as ssh may print a banner.
    let mut listed = records(pbsnodes);
    listed.retain(|(_, fields)| fields.contains_key("state"));
    for (name, fields) in &listed {
        // `0/41.head, 1/41.head`, and in later versions `0-1,3/41.head`.
        let slots = fields.get("jobs").copied().unwrap_or_default().split(',');
        for (_, id) in slots.filter_map(|slot| slot.split_once('/')) {
            add_job(name, id);
        }
    }
    for (title, fields) in records(&suspended.replace("\n\t", "")) {
        let slots = fields
            .get("exec_host")
            .copied()
            .unwrap_or_default()
            .split('+');
        for (host, _) in slots.filter_map(|slot| slot.split_once('/')) {
            add_job(host, title.trim_start_matches("Job Id:"));
        }
    }
    let busy = BTreeSet::from_iter(jobs.iter().map(|(host, _): &(String, _)| host.as_str()));
    let entry = |(name, fields): &(&str, Fields)| {
        let has_jobs = busy.contains(name) || fields.contains_key("jobs");
        Entry {
            node: node(name, fields, has_jobs),
            hosts: Vec::new(),
        }
    };
    names.translate(listed.iter().map(entry).collect(), &jobs)
}

fn node(name: &str, fields: &Fields, has_jobs: bool) -> BatchNode {
    let list = |key: &str| {
        let items = fields.get(key).copied().unwrap_or_default().split(',');
        Vec::from_iter(items.map(str::trim).filter(|item| !item.is_empty()))
    };
    let states = list("state");
    let has = |names: &[&str]| states.iter().any(|state| names.contains(state));
    let note = fields.get("note").copied().filter(|note| !note.is_empty());
    let (ours, theirs) = match note {
        Some(note) if note.starts_with(OURS) => match note.split_once(THEN) {
            Some((ours, theirs)) => (Some(ours), Some(theirs)),
            None => (Some(note), None),
        },
        note => (None, note),
    };
    // From version 5, this marks the time for which Torque itself keeps a new node offline.
    let is_new = has(&["MOM-list-not-sent"]);
    let drained = has(&["offline"]) && !is_new;
    let responding = !has(&["down", "state-unknown"]) && !is_new && fields.contains_key("status");
    let condition = match ours {
        Some(_) => Condition::HeldByUs,
        None if drained => Condition::HeldByOthers,
        None => Condition::InService,
    };
    // In Slurm's words, so that `status` reads the same for both.
    let state = match (drained, has_jobs) {
        (true, true) => "draining",
        (true, false) => "drained",
        _ if has(&["down"]) => "down",
        _ if !responding => "unknown",
        _ if has(&["job-exclusive", "job-sharing", "busy"]) => "allocated",
        _ if has(&["reserve"]) => "reserved",
        (_, true) => "mixed",
        _ => "idle",
    };
    BatchNode {
        state: state.into(),
        reason: ours.or(theirs).map(|reason| printable(reason, 300)),
        has_jobs,
        drained,
        responding,
        condition,
        refusal: String::new(),
        daemon: BatchKind::Torque.facts().daemon.name,
        listing: Listing {
            name: name.to_owned(),
            np: fields
                .get("np")
                .and_then(|np| np.trim().parse().ok())
                .unwrap_or(1),
            properties: list("properties").into_iter().map(String::from).collect(),
            others_note: theirs.map(String::from),
            offline: has(&["offline"]),
            // The cut may have fallen inside a character.
            reason_is_cut: note.is_some_and(|note| note.len() + 3 >= NOTE_LIMIT),
            ..Listing::default()
        },
        twins: Vec::new(),
    }
}
