//! What a node says about itself, and how that compares with what was declared.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::inventory::Settings;
use crate::text::{counted, printable};

const TEXT_LIMIT: usize = 300;
/// The most values that are read of one repeated field.
const ITEM_LIMIT: usize = 512;
const PART_LIMIT: usize = 64;

/// A request body of the node protocol: one `FIELD VALUE` a line.
pub struct Fields<'a>(pub &'a str);

impl Fields<'_> {
    fn all(&self, wanted: &str) -> impl Iterator<Item = &str> {
        let fields = self.0.lines().map(first_word);
        let values = fields.filter_map(move |(field, value)| (field == wanted).then_some(value));
        values.take(ITEM_LIMIT)
    }

    /// Each of the field's values, safe to show.
    pub fn texts(&self, field: &str) -> Vec<String> {
        self.all(field).map(shown).collect()
    }

    /// The field's first value, safe to show.
    pub fn text(&self, field: &str) -> Option<String> {
        let value = self.all(field).find(|value| !value.is_empty())?;
        // A failure may list all of a server's disks.
        let limit = if field == "reason" { 2000 } else { TEXT_LIMIT };
        Some(printable(value, limit))
    }
}

fn first_word(line: &str) -> (&str, &str) {
    let line = line.trim();
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (word, rest.trim_start())
}

/// Whether `path` can be a GPU's device file. It goes into the batch system's configuration.
fn is_gpu_file(path: &&str) -> bool {
    let is_number = |rest: &str| rest.len() <= 4 && rest.bytes().all(|byte| byte.is_ascii_digit());
    let stems = ["/dev/nvidia", "/dev/dri/renderD"];
    let mut numbers = stems.iter().filter_map(|stem| path.strip_prefix(stem));
    numbers.any(|rest| !rest.is_empty() && is_number(rest))
}

fn shown(text: &str) -> String {
    printable(text, TEXT_LIMIT)
}

/// What a node's agent says of its hardware and checks. It is stored, and shown by `status --json`.
/// All its text is printable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub boot: String,
    pub cpus: u32,
    /// Its sockets, and the cores of all of them, if its kernel tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sockets: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
    /// The device files of its GPUs, all of one maker.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<String>,
    /// In bytes.
    pub memory: u64,
    pub kernel: String,
    /// Each disk's size in bytes, by name.
    pub disks: BTreeMap<String, u64>,
    /// Each port's MAC, by name.
    pub nics: BTreeMap<String, String>,
    /// The product's and the board's serial numbers.
    pub serials: BTreeSet<String>,
    /// Models and firmware versions, by what they are of.
    pub parts: BTreeMap<String, String>,
    /// By check, `None` if it passed, or else what it said.
    pub checks: BTreeMap<String, Option<String>>,
    /// The probes that passed.
    pub probes: BTreeSet<String>,
    /// What each failed probe said.
    pub failed_probes: BTreeMap<String, String>,
}

impl Report {
    pub fn parse(fields: &Fields) -> Result<Self, String> {
        let text = |field| fields.text(field).ok_or(format!("`{field}` is missing"));
        let not_a_number = |field| format!("`{field}` is not a number");
        let count = |field| fields.text(field)?.parse().ok().filter(|&count| count > 0);
        let pairs = |field| fields.all(field).map(first_word);
        let memory_kib = text("memory_kib")?.parse::<u64>();
        let check = |(name, result)| {
            let failure = match first_word(result) {
                ("0", _) => None,
                (status, "") => Some(format!("exit status {}", shown(status))),
                (_, output) => Some(shown(output)),
            };
            (shown(name), failure)
        };
        Ok(Self {
            boot: text("boot")?,
            cpus: text("cpus")?.parse().map_err(|_| not_a_number("cpus"))?,
            sockets: count("sockets"),
            cores: count("cores"),
            gpus: Vec::from_iter(fields.all("gpu").filter(is_gpu_file).map(String::from)),
            memory: (memory_kib.map_err(|_| not_a_number("memory_kib"))?).saturating_mul(1024),
            kernel: text("kernel")?,
            disks: pairs("disk")
                .filter_map(|(name, size)| Some((shown(name), size.parse().ok()?)))
                .collect(),
            nics: pairs("nic")
                .map(|(name, mac)| (shown(name), shown(mac)))
                .collect(),
            serials: fields.all("serial").take(3).map(shown).collect(),
            parts: (pairs("part").take(PART_LIMIT))
                .map(|(name, value)| (printable(name, 40), printable(value, 80)))
                .collect(),
            checks: pairs("check").map(check).collect(),
            probes: pairs("probe")
                .filter(|(_, result)| first_word(result).0 == "0")
                .map(|(name, _)| shown(name))
                .collect(),
            failed_probes: (pairs("probe").map(check))
                .filter_map(|(name, failure)| Some((name, failure?)))
                .collect(),
        })
    }

    /// Timeline lines for the features that came or went since `before`.
    pub fn feature_changes(&self, before: &Self) -> Vec<String> {
        let lost = self.failed_probes.iter();
        let lost = lost.filter(|(feature, _)| before.probes.contains(*feature));
        let lost = lost.map(|(feature, why)| format!("lost the feature `{feature}`: {why}"));
        let gained = self.probes.difference(&before.probes);
        (lost.chain(gained.map(|feature| format!("gained the feature `{feature}`")))).collect()
    }

    /// The declared checks that it did not pass.
    pub fn failed_checks<'a>(&'a self, declared: &'a Settings) -> impl Iterator<Item = &'a String> {
        (declared.checks.keys()).filter(|name| self.checks.get(*name) != Some(&None))
    }

    /// Each way in which the node is less than declared, or is built otherwise.
    pub fn shortfalls(&self, declared: &Settings) -> Vec<String> {
        let mut found = Vec::new();
        if let Some(cpus) = declared.cpus.filter(|&cpus| self.cpus < cpus) {
            found.push(format!("has {} of the {cpus} CPUs declared", self.cpus));
        }
        // As slurmd does, this rounds down on a processor with two kinds of core.
        let threads = self.cores.and_then(|cores| self.cpus.checked_div(cores));
        for (has, wanted, noun, each) in [
            (self.sockets, declared.sockets, "socket", ""),
            (threads, declared.threads, "thread", " a core"),
        ] {
            if let Some((has, wanted)) = has.zip(wanted).filter(|(has, wanted)| has != wanted) {
                let has = counted(has as usize, noun);
                found.push(format!("has {has}{each}, not the {wanted} declared"));
            }
        }
        if let Some((memory, least)) = declared.memory.zip(declared.least_memory())
            && self.memory < least
        {
            found.push(format!(
                "has {} of the {} MiB of memory declared",
                self.memory >> 20,
                memory >> 20
            ));
        }
        for name in declared.checks.keys() {
            match self.checks.get(name) {
                Some(None) => {}
                // Semicolons part one shortfall from the next.
                Some(Some(output)) => found.push(format!(
                    "the check `{name}` failed: {}",
                    output.replace(';', ",")
                )),
                None => found.push(format!("the check `{name}` did not run")),
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(fields: &str) -> Report {
        let body = format!("boot b\ncpus 8\nmemory_kib 1\nkernel k\n{fields}");
        Report::parse(&Fields(&body)).unwrap()
    }

    #[test]
    fn sockets_and_threads_must_be_as_declared_if_the_node_tells() {
        let declared = Settings {
            sockets: Some(2),
            threads: Some(2),
            ..Settings::default()
        };
        let shortfalls = |fields| report(fields).shortfalls(&declared).join("; ");
        assert_eq!(shortfalls("sockets 2\ncores 4"), "");
        assert_eq!(
            shortfalls("sockets 1\ncores 8"),
            "has 1 socket, not the 2 declared; has 1 thread a core, not the 2 declared"
        );
        assert_eq!(
            shortfalls("sockets 4\ncores 2"),
            "has 4 sockets, not the 2 declared; has 4 threads a core, not the 2 declared"
        );
        assert_eq!(shortfalls(""), "");
        assert_eq!(shortfalls("sockets 0\ncores many"), "");
    }

    #[test]
    fn only_the_device_files_of_gpus_are_taken() {
        let fields = "gpu /dev/dri/renderD129\ngpu /dev/sda\ngpu /dev/nvidia0 Count=9\n\
            gpu /dev/nvidia\ngpu /dev/dri/renderD128";
        let wanted = ["/dev/dri/renderD129", "/dev/dri/renderD128"];
        assert_eq!(report(fields).gpus, wanted);
    }
}
