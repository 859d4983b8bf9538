//! Telling the admin what a command is about to do to nodes, and what it did.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;

use crate::api::Outcome;
use crate::nodeset::fold;

/// Prints what became of each node. It is a failure if any was refused.
pub fn report_outcome(outcome: &Outcome<(String, String)>) -> ExitCode {
    let done = outcome.done.iter();
    for (what, nodes) in grouped(done.map(|(node, what)| (&**node, what.clone()))) {
        eprintln!("{nodes}: {what}");
    }
    report_refusals(&outcome.refused);
    ExitCode::from(u8::from(!outcome.refused.is_empty()))
}

pub fn report_refusals(refused: &[(String, String)]) {
    for (why, nodes) in grouped(refused.iter().map(|(node, why)| (&**node, why.clone()))) {
        eprintln!("error: {nodes}: {why}");
    }
}

/// Each text, with the nodes that have it folded.
pub fn grouped<'a>(texts: impl Iterator<Item = (&'a str, String)>) -> Vec<(String, String)> {
    let mut groups: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (node, text) in texts {
        groups.entry(text).or_default().push(node);
    }
    let groups = groups.into_iter();
    groups.map(|(text, nodes)| (text, fold(nodes))).collect()
}

/// Asks the admin, who must answer `y`.
pub fn agreed(question: &str) -> Result<bool> {
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
