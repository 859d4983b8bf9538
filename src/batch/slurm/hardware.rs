//! The part of a node's entry that its jobs are laid out on. Slurm aborts them if it changes.

use std::collections::{BTreeSet, HashMap};

use super::beside::{self, GRES};
use super::node_lines::{Attributes, NodeLine, by_node, is_one_of, joined};
use super::records::setting;
use crate::batch::file;

/// The keys from which Slurm makes a [`Hardware`].
pub const KEYS: [&str; 8] = [
    "cpus",
    "procs",
    "boards",
    "sockets",
    "socketsperboard",
    "corespersocket",
    "threadspercore",
    "gres",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Hardware {
    cpus: u32,
    sockets: u32,
    cores: u32,
    threads: u32,
    gres: String,
}

impl Hardware {
    /// What Slurm makes of a node's attributes. With `CPUs` alone, each is a socket.
    pub fn of(attributes: &Attributes) -> Self {
        let number = |key: &str| attributes.get(key)?.parse::<u32>().ok().filter(|&n| n > 0);
        let [boards, cores, threads] =
            ["boards", "corespersocket", "threadspercore"].map(|key| number(key).unwrap_or(1));
        let (cpus, per_socket) = (
            number("cpus").or(number("procs")),
            cores.saturating_mul(threads),
        );
        let inferred = cpus.filter(|cpus| cpus.is_multiple_of(per_socket));
        let sockets = (number("socketsperboard").map(|each| each.saturating_mul(boards)))
            .or(number("sockets"))
            .or(inferred.map(|cpus| cpus / per_socket))
            .unwrap_or(boards);
        Self {
            cpus: cpus.unwrap_or(sockets.saturating_mul(per_socket)),
            sockets,
            cores,
            threads,
            gres: attributes.get("gres").cloned().unwrap_or_default(),
        }
    }

    /// Reads a line of `scontrol --oneliner show nodes`, and gives the node's name too.
    fn shown(line: &str) -> Option<(String, Self)> {
        // What people typed comes later.
        let field = |key| line.split(' ').find_map(|word| word.strip_prefix(key));
        let number = |key| field(key)?.parse().ok();
        // Brackets hold the sockets that a resource is near, or `null`.
        let outside = field("Gres=")?.split(['(', ')']).step_by(2);
        let hardware = Self {
            cpus: number("CPUTot=")?,
            sockets: number("Sockets=")?,
            cores: number("CoresPerSocket=")?,
            threads: number("ThreadsPerCore=")?,
            gres: outside.collect(),
        };
        Some((field("NodeName=")?.to_owned(), hardware))
    }

    fn words(&self) -> String {
        let (cpus, sockets, cores, threads) = (self.cpus, self.sockets, self.cores, self.threads);
        let words = format!(
            "CPUs={cpus} Sockets={sockets} CoresPerSocket={cores} ThreadsPerCore={threads}"
        );
        match self.gres.as_str() {
            "" => words,
            gres => format!("{words} Gres={gres}"),
        }
    }
}

/// Our part of slurm.conf, and gres.conf if that is ours, each with its header.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeFiles {
    pub conf: String,
    pub gres: Option<String>,
}

/// The nodes' hardware as the controller has it.
#[derive(Default)]
pub struct InService {
    nodes: HashMap<String, Hardware>,
    files: NodeFiles,
}

impl InService {
    /// What the controller has if it runs with `files`.
    pub fn from_files(files: NodeFiles) -> Self {
        let nodes = declared(&files.conf).collect();
        Self { nodes, files }
    }

    /// Whether it knows every node of `conf`.
    pub fn covers(&self, conf: &str) -> bool {
        declared(conf).all(|(name, _)| self.nodes.contains_key(&name))
    }

    /// Takes the controller's own word, from `scontrol --oneliner show nodes`, for all nodes or
    /// only for those that it does not know yet.
    pub fn learn(&mut self, shown: &str, of_all: bool) {
        for (name, hardware) in shown.lines().filter_map(Hardware::shown) {
            if of_all || !self.nodes.contains_key(&name) {
                self.nodes.insert(name, hardware);
            }
        }
    }

    /// The nodes to which `new` gives other hardware or other devices.
    pub fn changed_by(&self, new: &NodeFiles) -> BTreeSet<String> {
        let [had, has] = [&self.files, new].map(|files| devices(files.gres.as_deref()));
        let differs = |(name, hardware): &(String, Hardware)| {
            let moved = had.get(name).is_some_and(|old| has.get(name) != Some(old));
            (self.nodes.get(name)).is_some_and(|old| old != hardware || moved)
        };
        declared(&new.conf).filter(differs).map(|it| it.0).collect()
    }

    /// `new`, except that `held` keep the hardware and the devices that they have.
    pub fn hold(&self, new: &NodeFiles, held: &BTreeSet<String>) -> NodeFiles {
        let gres = self.held_gres(new, held);
        let types = self.gres_types(new);
        let mut conf = String::new();
        for line in joined(file::body(&new.conf)).lines() {
            let is_held = |nodes: &NodeLine| nodes.names().iter().any(|it| held.contains(it));
            if let Some(nodes) = NodeLine::parse(line).filter(is_held) {
                let others = nodes.words.iter().filter(|word| !is_one_of(word, &KEYS));
                let others = Vec::from_iter(others.copied()).join(" ");
                conf += &nodes.rewrite(|name| {
                    Some(match self.nodes.get(name).filter(|_| held.contains(name)) {
                        Some(hardware) => format!("{} {others}", hardware.words()),
                        None => nodes.words.join(" "),
                    })
                });
            } else if beside::mentioned(line, GRES).is_none()
                && (types.is_none() || line.contains(' ') || !is_one_of(line, &["grestypes"]))
            {
                conf.extend([line, "\n"]);
            }
        }
        conf.extend(types.map(|types| format!("GresTypes={types}\n")));
        conf.extend(gres.as_ref().map(|text| beside::mention(GRES, text)));
        let conf = file::seal(&conf);
        NodeFiles { conf, gres }
    }

    fn held_gres(&self, new: &NodeFiles, held: &BTreeSet<String>) -> Option<String> {
        let had = devices(self.files.gres.as_deref());
        // One whose devices we never named has them from a file that is gone, and ours must do.
        let is_held = |name: &str| {
            let has_none = self.nodes.get(name).is_some_and(|it| it.gres.is_empty());
            held.contains(name) && (has_none || had.contains_key(name))
        };
        let mut text = String::new();
        for (files, keeps_held) in [(new, false), (&self.files, true)] {
            for line in joined(file::body(files.gres.as_deref().unwrap_or_default())).lines() {
                match NodeLine::parse(line) {
                    Some(nodes) => {
                        let words = nodes.words.join(" ");
                        text += &nodes
                            .rewrite(|name| (is_held(name) == keeps_held).then(|| words.clone()));
                    }
                    None if !keeps_held => text.extend([line, "\n"]),
                    None => {}
                }
            }
        }
        (new.gres.is_some() || !text.is_empty()).then(|| file::seal(&text))
    }

    /// The value of `GresTypes`, if `new` drops a type that a held node may still have.
    fn gres_types(&self, new: &NodeFiles) -> Option<String> {
        let [old, new] = [&self.files, new].map(|files| {
            let types = setting(&files.conf, "grestypes").into_iter();
            BTreeSet::from_iter(types.flat_map(|list| list.split(',')))
        });
        (!old.is_subset(&new)).then(|| Vec::from_iter(&old | &new).join(","))
    }
}

fn declared(conf: &str) -> impl Iterator<Item = (String, Hardware)> + use<> {
    let nodes = by_node(conf).into_iter();
    nodes.map(|(name, attributes)| (name, Hardware::of(&attributes)))
}

/// By node, what its lines in gres.conf say.
fn devices(gres: Option<&str>) -> HashMap<String, BTreeSet<String>> {
    let mut nodes: HashMap<_, BTreeSet<_>> = HashMap::new();
    let text = joined(gres.unwrap_or_default());
    for line in text.lines().filter_map(NodeLine::parse) {
        for name in line.names() {
            (nodes.entry(name.clone()).or_default()).insert(line.words.join(" "));
        }
    }
    nodes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(conf: &str, gres: Option<&str>) -> NodeFiles {
        let (conf, gres) = (file::seal(conf), gres.map(file::seal));
        NodeFiles { conf, gres }
    }

    fn names(list: &[&str]) -> BTreeSet<String> {
        list.iter().map(|name| name.to_string()).collect()
    }

    #[test]
    fn another_spelling_of_the_same_hardware_is_no_change() {
        let old = InService::from_files(files("NodeName=n[1-3] CPUs=4", None));
        let new = "NodeName=n1 sockets=4 Features=x\nNodeName=DEFAULT CoresPerSocket=2\n\
                   NodeName=n2 CPUs=4\nNodeName=n3 Boards=2 SocketsPerBoard=2 \\\nCoresPerSocket=1";
        assert_eq!(old.changed_by(&files(new, None)), names(&["n2"]));
    }

    #[test]
    fn a_held_node_keeps_its_hardware_and_address_and_takes_all_else() {
        let old = InService::from_files(files("NodeName=n[1-3] CPUs=2", None));
        let new =
            "NodeName=n[1-3] NodeAddr=10.0.0.[7-9] CPUs=2 Sockets=1 CoresPerSocket=2 Weight=5";
        let held = old.hold(&files(new, None), &names(&["n2"]));
        assert_eq!(
            file::body(&held.conf),
            "NodeName=n1,n3 NodeAddr=10.0.0.7,10.0.0.9 CPUs=2 Sockets=1 CoresPerSocket=2 Weight=5\n\
             NodeName=n2 NodeAddr=10.0.0.8 CPUs=2 Sockets=2 CoresPerSocket=1 ThreadsPerCore=1 Weight=5\n"
        );
        assert_eq!(old.changed_by(&held), names(&["n1", "n3"]));
    }

    #[test]
    fn a_held_node_keeps_gpus_that_leave_the_inventory_or_move() {
        let conf = "GresTypes=gpu\nNodeName=g[1-2] Gres=gpu:1";
        let old = files(conf, Some("NodeName=g[1-2] Name=gpu File=/dev/a"));
        let old = InService::from_files(old);
        let moved = files(conf, Some("NodeName=g[1-2] Name=gpu File=/dev/b"));
        for new in [moved, files("NodeName=g[1-2]", None)] {
            assert_eq!(old.changed_by(&new), names(&["g1", "g2"]));
            let held = old.hold(&new, &names(&["g1"]));
            assert_eq!(old.changed_by(&held), names(&["g2"]));
            assert_eq!(setting(&held.conf, "grestypes"), Some("gpu"));
            assert!(held.gres.unwrap().ends_with("=g1 Name=gpu File=/dev/a\n"));
        }
    }
}
