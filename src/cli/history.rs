//! `provision history`, and the recording of commands that change the state folder by themselves.

use std::collections::{HashMap, HashSet};
use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use jiff::tz::TimeZone;

use super::Paths;
use super::select::select_without_daemon;
use super::table::aligned;
use crate::api::AuditEntry;
use crate::inventory;
use crate::nodeset::expand;
use crate::store::{Action, ActionResult, History, Who};
use crate::text::{counted, printable};

#[derive(Args)]
pub struct HistoryCommand {
    /// Only the actions aimed at one of these nodes
    nodes: Option<String>,
    /// How many of the newest actions to show
    #[arg(long, value_name = "N", default_value_t = 50)]
    last: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl HistoryCommand {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        ensure!(
            paths.state.exists(),
            "there is no state folder {}; name yours with --state",
            paths.state.display()
        );
        let wanted = self.nodes.map(|nodes| names(paths, &nodes)).transpose()?;
        let (all, damaged) = History::new(&paths.state).read()?;
        let mut verdicts = HashMap::new();
        let concerns = |action: &&Action| {
            let Some(wanted) = &wanted else { return true };
            action.nodes.as_ref().is_some_and(|nodes| {
                *verdicts.entry(nodes.clone()).or_insert_with(|| {
                    expand(nodes).is_ok_and(|names| names.iter().any(|one| wanted.contains(one)))
                })
            })
        };
        let mut newest_first = all.iter().rev().filter(concerns);
        let mut actions = Vec::from_iter(newest_first.by_ref().take(self.last));
        actions.reverse();
        if damaged > 0 {
            eprintln!("warning: left out {}", counted(damaged, "damaged line"));
        }
        if self.json {
            writeln!(stdout(), "{}", serde_json::json!({"actions": actions}))?;
            return Ok(ExitCode::SUCCESS);
        }
        if newest_first.next().is_some() {
            eprintln!("There are earlier actions; a larger --last shows them.");
        }
        let rows = actions.into_iter().map(row).collect();
        write!(stdout(), "{}", aligned(&["TIME", "WHO", "ACTION"], rows))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The names that `nodes` stands for. Only a group needs the inventory, so that a node which has
/// left it can still be looked up.
fn names(paths: &Paths, nodes: &str) -> Result<HashSet<String>> {
    if !nodes.contains('@') {
        return Ok(expand(&nodes.to_lowercase())?.into_iter().collect());
    }
    let (_, cluster) = inventory::load(&paths.inventory, &paths.state)?;
    let selected = select_without_daemon(&cluster, paths, nodes)?;
    Ok(selected.iter().map(|node| node.name.clone()).collect())
}

fn row(action: &Action) -> Vec<String> {
    let mut text = action.action.clone();
    if let Some(nodes) = action.nodes.as_ref().filter(|nodes| !text.contains(*nodes)) {
        text += &format!(" ({nodes})");
    }
    text += &match (action.result, &action.detail) {
        (ActionResult::Done, _) => String::new(),
        (ActionResult::Unfinished, _) => "  [unfinished]".into(),
        (ActionResult::Failed, None) => "  [failed]".into(),
        (ActionResult::Failed, Some(why)) => format!("  [failed: {why}]"),
    };
    let time = action.time.to_zoned_datetime(TimeZone::system());
    let who = printable(&action.who.to_string(), 80);
    vec![
        time.strftime("%F %T").to_string(),
        who,
        printable(&text, 2000),
    ]
}

/// Runs `command`, and records it if it has an `entry`. A full disk must not keep `gc` from
/// running, so a failure to record is only a warning.
pub fn recorded(
    paths: &Paths,
    entry: Option<AuditEntry>,
    command: impl FnOnce() -> Result<ExitCode>,
) -> Result<ExitCode> {
    let Some(entry) = entry else {
        return command();
    };
    let history = History::new(&paths.state);
    let mut action = Action::begin(Who::this_process(), &entry.words, None);
    // The command may be the one that makes the state folder.
    let _ = history.write(&action);
    let ended = command();
    let failure = match &ended {
        Ok(code) => (*code != ExitCode::SUCCESS).then(String::new),
        Err(error) => Some(format!("{error:#}")),
    };
    action.end(failure.as_deref());
    if let Err(error) = history.write(&action)
        && paths.state.exists()
    {
        eprintln!("warning: this is not in `provision history`: {error:#}");
    }
    ended
}
