//! The steps that `install` and `boot --once` share: show, confirm, arm and start.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::Paths;
use super::outcome::{agreed, grouped, report_refusals};
use crate::api::{Call, Outcome, ask, call};
use crate::nodeset::fold;
use crate::text::counted;

/// What is proposed for one node.
pub struct Effect<'a> {
    pub node: &'a str,
    pub text: String,
    /// Its manager is to start it.
    pub powered: bool,
}

/// What the admin has been shown, and may now agree to.
pub struct Shown {
    count: usize,
    powered: BTreeSet<String>,
}

/// Prints the effects, with the nodes of each folded.
pub fn show(effects: Vec<Effect>) -> Shown {
    for (text, nodes) in grouped(effects.iter().map(|one| (one.node, one.text.clone()))) {
        eprintln!("{nodes}: {text}");
    }
    let powered = effects.iter().filter(|one| one.powered);
    let powered = BTreeSet::from_iter(powered.map(|one| one.node.to_owned()));
    if !powered.is_empty() {
        let nodes = fold(powered.iter().map(String::as_str));
        eprintln!("{nodes}: set to netboot, and power on or POWER-CYCLE now");
    }
    let count = effects.len();
    Shown { count, powered }
}

impl Shown {
    /// Fails unless the admin agrees, or has given `--yes`.
    pub fn confirm(&self, yes: bool) -> Result<()> {
        ensure!(
            yes || agreed(&format!("Arm {}?", counted(self.count, "node")))?,
            "nothing was armed; answer `y`, or add --yes"
        );
        Ok(())
    }

    /// Arms the nodes, and waits for managers to start them. One that the admin is to start by
    /// hand counts as done.
    pub fn arm(
        self,
        paths: &Paths,
        arm: impl Call<Reply = Outcome<String>>,
        command: &str,
    ) -> Result<Outcome<String>> {
        let armed = ask(&paths.state, arm)?;
        report_refusals(&armed.refused);
        let (names, by_hand): (Vec<_>, Vec<_>) =
            (armed.done.into_iter()).partition(|name| self.powered.contains(name));
        if !by_hand.is_empty() {
            let nodes = folded(&by_hand);
            eprintln!(
                "Armed {nodes}. Power on or reset, with the network first in the boot order."
            );
        }
        let mut started = Outcome::default();
        if !names.is_empty() {
            eprintln!("Armed {}. Setting netboot and powering on.", folded(&names));
            started = ask(&paths.state, call::AwaitStart { names })?;
        }
        report_refusals(&started.refused);
        if !started.refused.is_empty() {
            eprintln!(
                "A node that did not start stays armed: run `{command}` again, or reset it by hand."
            );
        }
        if !started.done.is_empty() {
            eprintln!("Started {}.", folded(&started.done));
        }
        started.done.extend(by_hand);
        started.refused.extend(armed.refused);
        Ok(started)
    }
}

fn folded(names: &[String]) -> String {
    fold(names.iter().map(String::as_str))
}
