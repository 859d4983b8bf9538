//! A rollout as text, once or as it goes.

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::api::{RolloutStatus, ask, call};
use crate::cli::Paths;
use crate::cli::table::aligned;
use crate::lifecycle::RolloutStage;
use crate::nodeset::fold;
use crate::rollout::RolloutState;

const PAUSE: Duration = Duration::from_secs(1);
/// How many pauses the daemon may be away for, as during a restart.
const MOST_MISSES: u32 = 120;

/// A rollout's heading, and a table of its nodes by stage.
pub fn text(rollout: &RolloutStatus) -> String {
    let (id, state, max) = (rollout.id, rollout.state.name(), rollout.max);
    let mut what = rollout.method.name().to_owned();
    if !rollout.targets.is_empty() {
        what += &format!(" to {}", rollout.targets.join(", "));
    }
    what.extend(rollout.undoes.map(|id| format!(", undoing rollout {id}")));
    let reason = rollout.reason.as_ref().map(|why| format!(": {why}"));
    let reason = reason.unwrap_or_default();

    let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for node in &rollout.nodes {
        let key = (node.stage, node.reason.clone().unwrap_or_default());
        groups.entry(key).or_default().push(&node.name);
    }
    let row = |((stage, reason), names): ((RolloutStage, String), Vec<&str>)| {
        let count = names.len().to_string();
        vec![stage.name().to_owned(), count, fold(names), reason]
    };
    let rows = groups.into_iter().map(row).collect();
    let table = aligned(&["STAGE", "COUNT", "NODES", "REASON"], rows);
    let advice = match rollout.state {
        RolloutState::Halted => {
            "Next: `provision rollout resume` to try again, `resume --skip`, `rollback` or `cancel`.\n"
        }
        _ => "",
    };
    format!("rollout {id} ({what}, at most {max} at a time) is {state}{reason}\n{table}{advice}")
}

/// The nodes whose change has begun, folded, if there are any.
pub fn being_changed(rollout: &RolloutStatus) -> Option<String> {
    let nodes = rollout.nodes.iter();
    let nodes = nodes.filter(|node| node.stage == RolloutStage::Changing);
    Some(fold(nodes.map(|node| &*node.name))).filter(|nodes| !nodes.is_empty())
}

/// Prints a rollout at each change, until it stops running. Returns whether every node was done.
pub fn until_stopped(paths: &Paths, mut rollout: RolloutStatus) -> Result<bool> {
    let (mut shown, mut missed) = (String::new(), 0);
    loop {
        let now = text(&rollout);
        if now != shown {
            writeln!(stdout(), "{now}")?;
            shown = now;
        }
        if rollout.state != RolloutState::Running {
            let all_done = rollout
                .nodes
                .iter()
                .all(|node| node.stage == RolloutStage::Done);
            return Ok(all_done && rollout.state == RolloutState::Done);
        }
        std::thread::sleep(PAUSE);
        match ask(&paths.state, call::ListRollouts {}) {
            Ok(all) => {
                let same = all.into_iter().find(|one| one.id == rollout.id);
                rollout = same.context("the daemon no longer knows this rollout")?;
                missed = 0;
            }
            Err(_) if missed < MOST_MISSES => missed += 1,
            Err(error) => return Err(error),
        }
    }
}
