//! A node as Torque should have it, and the directives that make it so.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::batch::is_scheduled;
use crate::batch::node::Listing;
use crate::inventory::{Batch, Cluster, Diagnostics, Manage, Node};
use crate::lifecycle::Report;
use crate::nodeset::fold;

/// The longest line in pbs_server's list of nodes, in bytes. It does not start if one is longer.
const LINE_LIMIT: usize = 255;

/// The property of a node that has no other. Maui replaces a node's features only while Torque
/// lists some, so it would keep the last one that a node has lost.
const NO_FEATURES: &str = "no_features";

/// One change to one node, which is named as Torque spells it.
#[derive(Clone, Debug, PartialEq)]
pub enum Directive {
    Create { node: String, np: u32 },
    Set { node: String, change: String },
    Delete { node: String },
}

impl Directive {
    pub fn creates(&self) -> bool {
        matches!(self, Self::Create { .. })
    }
}

/// A node with the cores and properties that Torque should have for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    name: String,
    /// Its cores. `None` until they are known, which leaves whatever Torque has.
    np: Option<u32>,
    pub properties: BTreeSet<String>,
    /// Its probes that fail.
    lacks: BTreeSet<String>,
}

/// Makes members, with the properties of the reservation and the queues that name them.
#[derive(Debug)]
pub struct Roll(HashMap<String, Vec<String>>);

impl Roll {
    pub fn new(batch: &Batch) -> Self {
        let mut named = HashMap::<_, Vec<_>>::new();
        if batch.manage == Manage::All {
            for reservation in &batch.policy.reservations {
                for name in &reservation.nodes {
                    (named.entry(name.clone()).or_default()).push(reservation.property());
                }
            }
            for queue in &batch.queues {
                for name in queue.nodes.iter().flatten() {
                    (named.entry(name.clone()).or_default()).extend(queue.property());
                }
            }
        }
        Self(named)
    }

    pub fn member(&self, node: &Node, report: Option<&Report>) -> Member {
        let settings = &node.settings;
        let passes = |probe: &String| report.is_some_and(|report| report.probes.contains(probe));
        let probes = settings.probes.keys().filter(|_| report.is_some()).cloned();
        let (mut properties, lacks): (BTreeSet<_>, _) = probes.partition(passes);
        properties.extend(settings.features.iter().cloned());
        properties.extend(self.0.get(&*node.name).into_iter().flatten().cloned());
        if properties.is_empty() {
            properties.insert(NO_FEATURES.into());
        }
        Member {
            name: node.name.clone(),
            np: settings
                .cpus
                .or(report.map(|report| report.cpus))
                .map(|np| np.max(1)),
            properties,
            lacks,
        }
    }

    /// Refuses the nodes that Torque would accept now, and that would keep its server from
    /// starting again.
    pub fn check(&self, cluster: &Cluster, diagnostics: &mut Diagnostics) {
        let mut flaws: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for node in cluster.nodes().iter().filter(|node| is_scheduled(node)) {
            let mut member = self.member(node, None);
            member
                .properties
                .extend(node.settings.probes.keys().cloned());
            if let Some(flaw) = member.flaw(None) {
                flaws.entry(flaw).or_default().push(&node.name);
            }
        }
        for ((problem, fix), names) in flaws {
            diagnostics.refusal(format!("{}: {problem}", fold(names)), fix);
        }
    }
}

impl Member {
    /// Whether it has more cores than Torque lists. Maui uses only those that it first saw, until
    /// it is restarted.
    pub fn outgrows(&self, there: &Listing) -> bool {
        self.np.is_some_and(|np| np > there.np)
    }

    /// Why Torque must not be told of it, and the fix: qmgr would accept this, and the server
    /// never start again.
    pub fn flaw(&self, there: Option<&Listing>) -> Option<(String, &'static str)> {
        let is_odd = |word: &&String| !word.starts_with(|c: char| c.is_ascii_alphabetic());
        if is_odd(&&self.name) {
            return Some((
                "Torque takes only nodes that start with a letter".into(),
                "rename them",
            ));
        }
        if let Some(word) = self.properties.iter().find(is_odd) {
            let problem =
                format!("Torque takes only features that start with a letter, unlike `{word}`");
            return Some((problem, "rename the feature"));
        }
        let mut all = BTreeSet::from_iter(&self.properties);
        all.extend(there.iter().flat_map(|there| &there.properties));
        let name = there.map_or(&self.name, |there| &there.name);
        let length = format!("{name} np={}\n", self.np.unwrap_or(1)).len()
            + all.iter().map(|word| word.len() + 1).sum::<usize>();
        (length > LINE_LIMIT).then(|| {
            let problem = format!("Torque takes only {LINE_LIMIT} bytes of name and properties");
            (
                problem,
                "use fewer or shorter features, or fewer queues that name them",
            )
        })
    }

    /// The directives that make `there` this member. `given` are the properties that we may have
    /// set before; any others are someone else's.
    pub fn directives(&self, there: Option<&Listing>, given: &BTreeSet<String>) -> Vec<Directive> {
        let none = BTreeSet::new();
        let (name, has) = there.map_or((&self.name, &none), |there| {
            (&there.name, &there.properties)
        });
        let set = |change| Directive::Set {
            node: name.clone(),
            change,
        };
        let mut directives = Vec::from_iter(match (there, self.np) {
            // Maui would hold it to a guess; see `outgrows`.
            (None, None) => return Vec::new(),
            (None, Some(np)) => Some(Directive::Create {
                node: name.clone(),
                np,
            }),
            (Some(there), Some(np)) if there.np != np => Some(set(format!("np = {np}"))),
            _ => None,
        });
        let is_ours = |property: &&String| {
            given.contains(*property) || self.lacks.contains(*property) || *property == NO_FEATURES
        };
        for (operator, properties) in [
            (
                "-=",
                Vec::from_iter(has.difference(&self.properties).filter(is_ours).cloned()),
            ),
            (
                "+=",
                Vec::from_iter(self.properties.difference(has).cloned()),
            ),
        ] {
            if !properties.is_empty() {
                let list = properties.join(",");
                directives.push(set(format!("properties {operator} \"{list}\"")));
            }
        }
        directives
    }
}
