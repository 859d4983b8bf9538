//! A node as Torque should have it, and the directives that make it so.

use std::collections::BTreeSet;

use super::Listing;
use crate::inventory::Node;
use crate::lifecycle::Report;

/// pbs_server reads its list of nodes this many bytes at a time, and does not start if a line is longer.
const LINE_LIMIT: usize = 255;

/// One change to one node, which is named as Torque spells it.
#[derive(Clone, Debug, PartialEq)]
pub enum Directive {
    Create { node: String, np: u32 },
    Set { node: String, change: String },
    Delete { node: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    name: String,
    /// `None` leaves whatever Torque has.
    np: Option<u32>,
    pub properties: BTreeSet<String>,
    /// Its probes that fail.
    lacks: BTreeSet<String>,
}

impl Member {
    pub fn new(node: &Node, report: Option<&Report>) -> Self {
        let settings = &node.settings;
        let passes = |probe: &String| report.is_some_and(|report| report.probes.contains(probe));
        let probes = settings.probes.keys().filter(|_| report.is_some()).cloned();
        let (mut properties, lacks): (BTreeSet<_>, _) = probes.partition(passes);
        properties.extend(settings.features.iter().cloned());
        Self {
            name: node.name.clone(),
            np: settings
                .cpus
                .or(report.map(|report| report.cpus))
                .map(|np| np.max(1)),
            properties,
            lacks,
        }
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
            (None, np) => Some(Directive::Create {
                node: name.clone(),
                np: np.unwrap_or(1),
            }),
            (Some(there), Some(np)) if there.np != np => Some(set(format!("np = {np}"))),
            _ => None,
        });
        let is_ours =
            |property: &&String| given.contains(*property) || self.lacks.contains(*property);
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
