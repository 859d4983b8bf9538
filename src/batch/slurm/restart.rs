//! Which changes a controller takes only by a restart. `scontrol reconfigure` brings it the others.

use std::collections::{BTreeMap, BTreeSet};

use super::beside::{self, GRES, SCRIPT, UNTRIED_SCRIPT};
use super::hardware::{self, Hardware};
use super::node_lines::{Attributes, by_node, joined};

/// From this release a reconfigure starts a new process, which inherits little but the sockets.
const STARTS_ANEW: (u32, u32) = (23, 11);

/// How the keys start that every version reads only at its start. An included file may hold any.
const ALWAYS: [&str; 12] = [
    "auth",
    "clustername",
    "communicationparameters",
    "credtype",
    "include",
    "slurmctldhost",
    "slurmctldpidfile",
    "slurmctldport",
    "slurmdport",
    "slurmuser",
    "statesavelocation",
    "tlstype",
];
/// The same for earlier versions, which also load a plugin only once.
const EARLIER: [&str; 8] = [
    "accountingstorage",
    "grestypes",
    "maxjobcount",
    "maxnodecount",
    "plugindir",
    "schedulerparameters",
    "selecttypeparameters",
    "slurmctldparameters",
];
/// The attributes of a node that earlier versions read again.
const READ_AGAIN: [&str; 3] = ["feature", "features", "weight"];

/// How much of its files a controller reads again.
#[derive(Clone, Copy, PartialEq)]
pub enum Reconfigure {
    InPlace,
    Anew,
}

impl Reconfigure {
    /// That of a version such as `24.11.5`.
    pub fn of(version: &str) -> Self {
        let mut numbers = version.split('.').map(|part| part.parse().unwrap_or(0));
        match numbers.next().zip(numbers.next()) >= Some(STARTS_ANEW) {
            true => Self::Anew,
            false => Self::InPlace,
        }
    }

    /// Whether it takes a controller from `old` to `new`.
    pub fn suffices(self, old: &str, new: &str) -> bool {
        // In place, it would go on with its old script, and a bad one would stop its next start.
        let script = |conf| beside::mentioned(conf, SCRIPT);
        let has_untried_script = new.contains(UNTRIED_SCRIPT) && script(old) != script(new);
        self.settings(old) == self.settings(new)
            && (self == Self::Anew
                || nodes(old) == nodes(new)
                    && beside::mentioned(old, GRES) == beside::mentioned(new, GRES)
                    && !has_untried_script)
    }

    /// The lines of `conf` that it does not read again. Only the controllers' order matters.
    fn settings(self, conf: &str) -> (Vec<String>, BTreeSet<String>) {
        let is_fixed = |word: &str| {
            let key = word.split('=').next().unwrap_or_default().to_lowercase();
            let starts = |start: &&str| key.starts_with(start);
            let is_plugin = ["type", "plugin", "plugins"]
                .iter()
                .any(|it| key.ends_with(it));
            ALWAYS.iter().any(starts)
                || self == Self::InPlace && (is_plugin || EARLIER.iter().any(starts))
        };
        let conf = joined(conf);
        let lines = conf.lines().filter_map(|line| line.split('#').next());
        let lines = lines.filter(|line| line.split_whitespace().any(is_fixed));
        let lines = BTreeSet::from_iter(lines.map(|line| line.trim().to_owned()));
        let hosts = conf.lines().filter(|it| it.starts_with("SlurmctldHost="));
        (hosts.map(String::from).collect(), lines)
    }
}

/// Each node, with what a reconfigure in place keeps of it.
fn nodes(conf: &str) -> BTreeMap<String, (Hardware, Attributes)> {
    let is_kept = |key: &str| !READ_AGAIN.contains(&key) && !hardware::KEYS.contains(&key);
    let kept = |(name, attributes): (String, std::rc::Rc<Attributes>)| {
        let mut others = (*attributes).clone();
        others.retain(|key, _| is_kept(key));
        (name, (Hardware::of(&attributes), others))
    };
    by_node(conf).into_iter().map(kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_is_restarted_only_for_what_it_does_not_read_again() {
        let old = "SlurmctldPort=1\nTaskPlugin=a\nKillWait=1\nNodeName=n[1-2] CPUs=2 RealMemory=9\n\
                   PartitionName=p Nodes=n1\n# job_submit.lua 1\n# gres.conf 1\n";
        for (from, to, earlier, later) in [
            ("KillWait=1", "KillWait=2", true, true),
            ("KillWait=1", "JobSubmitPlugins=lua", false, true),
            ("Nodes=n1", "Nodes=n2 MaxTime=5", true, true),
            ("CPUs=2", "CPUs=2 Sockets=2 Weight=3 Features=x", true, true),
            ("lua 1", "lua 2", true, true),
            ("lua 1\n", &format!("lua 2\n{UNTRIED_SCRIPT}"), false, true),
            ("conf 1", "conf 2", false, true),
            ("CPUs=2", "CPUs=2 CoresPerSocket=2", false, true),
            ("RealMemory=9", "RealMemory=8", false, true),
            ("n[1-2]", "n[1-3]", false, true),
            ("Plugin=a", "Plugin=b", false, true),
            ("Port=1", "Port=2", false, false),
            ("KillWait=1", "include more.conf", false, false),
        ] {
            let new = old.replace(from, to);
            let suffices = ["23.02.7", "23.11.0"].map(|it| Reconfigure::of(it).suffices(old, &new));
            assert_eq!(suffices, [earlier, later], "{to}");
        }
    }
}
