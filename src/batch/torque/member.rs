//! A node as Torque should have it, and the directives that make it so.

use std::collections::{BTreeSet, HashMap};

use super::Listing;
use crate::inventory::{Batch, Manage, Node};
use crate::lifecycle::Report;

/// pbs_server reads its list of nodes this many bytes at a time, and does not start if a line is longer.
const LINE_LIMIT: usize = 255;

/// Maui replaces a node's features only while Torque lists some, so it would keep the last one
/// that a node has lost. A node that has none gets this.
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

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    name: String,
    /// `None` until it is known, which leaves whatever Torque has.
    np: Option<u32>,
    pub properties: BTreeSet<String>,
    /// Its probes that fail.
    lacks: BTreeSet<String>,
}

/// Makes members, with the property of any reservation that has them.
pub struct Roll<'a>(HashMap<&'a str, String>);

impl<'a> Roll<'a> {
    pub fn new(batch: &'a Batch) -> Self {
        let mut reserved = HashMap::new();
        for reservation in
            (batch.policy.reservations.iter()).filter(|_| batch.manage == Manage::All)
        {
            reserved
                .extend((reservation.nodes.iter()).map(|name| (&**name, reservation.property())));
        }
        Self(reserved)
    }

    pub fn member(&self, node: &Node, report: Option<&Report>) -> Member {
        let settings = &node.settings;
        let passes = |probe: &String| report.is_some_and(|report| report.probes.contains(probe));
        let probes = settings.probes.keys().filter(|_| report.is_some()).cloned();
        let (mut properties, lacks): (BTreeSet<_>, _) = probes.partition(passes);
        properties.extend(settings.features.iter().cloned());
        properties.extend(self.0.get(&*node.name).cloned());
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
}

impl Member {
    /// Maui uses no more of a node than the cores that it first saw, until it is restarted.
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
            (problem, "use fewer or shorter features")
        })
    }

    /// `given` are the properties that we may have set before. Any others are someone else's.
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
