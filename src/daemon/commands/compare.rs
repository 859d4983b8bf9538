//! `compare`: hardware and firmware that differ among the nodes of a profile.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;

use super::handler::Handler;
use crate::api::{Comparison, Difference, NodeError, Usual, call};
use crate::daemon::state::{Fleet, Selector};
use crate::hardware::Hardware;
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Outlier, Parts, measures, outliers};

/// Compares what nodes reported, and what their managers say of them.
pub struct Comparer {
    pub fleet: Arc<Fleet>,
    pub selector: Arc<Selector>,
    pub hardware: Arc<Hardware>,
}

impl Handler<call::Compare> for Comparer {
    async fn handle(&self, call: call::Compare) -> Result<Comparison> {
        let view = self.fleet.view();
        let cluster = &*view.cluster;
        let selected = match &call.nodes {
            Some(nodes) => self.selector.select_some(&view, nodes)?,
            None => cluster.nodes().iter().collect(),
        };
        let profiles = HashSet::<_>::from_iter(selected.iter().map(|node| &node.profile));
        let selected = HashSet::<_>::from_iter(selected.iter().map(|node| node.name.as_str()));
        let mut peers = Vec::from_iter(cluster.nodes());
        peers.retain(|node| profiles.contains(&node.profile));
        let mut questions = Vec::new();
        for &node in &peers {
            questions.push(self.ask_for_parts(cluster, node));
        }

        let (mut by_profile, mut errors) = (BTreeMap::<_, (Vec<_>, Vec<_>)>::new(), Vec::new());
        for (node, answer) in peers.iter().zip(join_all(questions).await) {
            let (name, (reports, told)) =
                (&*node.name, by_profile.entry(&node.profile).or_default());
            reports.extend(
                self.fleet
                    .record(name)
                    .report()
                    .map(|report| (name, report.clone())),
            );
            match answer {
                Ok(parts) => told.push((name, parts)),
                Err(error) if selected.contains(name) => errors.push(NodeError {
                    name: name.to_owned(),
                    error: format!("{error:#}"),
                }),
                Err(_) => {}
            }
        }
        let (mut differences, mut compared) = (Vec::new(), HashSet::new());
        for (profile, (reports, told)) in by_profile {
            let reported = reports
                .iter()
                .map(|(name, report)| (*name, report.parts.clone()));
            for mut source in [measures(&reports), reported.collect(), told] {
                // A source that says nothing of a node does not say that it lacks anything.
                source.retain(|(_, parts)| !parts.is_empty());
                let names = source.iter().map(|(name, _)| *name);
                compared.extend(names.filter(|name| source.len() > 1 && selected.contains(name)));
                let found = outliers(&source).into_iter();
                differences.extend(found.filter_map(|one| difference(one, profile, &selected)));
            }
        }
        Ok(Comparison {
            differences,
            compared: compared.len(),
            errors,
        })
    }
}

impl Comparer {
    async fn ask_for_parts(&self, cluster: &Cluster, node: &Node) -> Result<Parts> {
        if cluster.manager_of(node).is_none() {
            return Ok(Parts::new());
        }
        let versions = self.hardware.machine(cluster, node)?.versions().await?;
        let parts = [
            ("model", versions.model),
            ("firmware", versions.firmware),
            ("manager_firmware", versions.manager_firmware),
        ];
        let known = |(part, value): (&str, Option<String>)| Some((part.to_owned(), value?));
        Ok(parts.into_iter().filter_map(known).collect())
    }
}

fn difference(
    outlier: Outlier,
    profile: &Option<String>,
    selected: &HashSet<&str>,
) -> Option<Difference> {
    let nodes = outlier
        .nodes
        .into_iter()
        .filter(|name| selected.contains(name));
    let nodes = Vec::from_iter(nodes.map(String::from));
    (!nodes.is_empty()).then(|| Difference {
        nodes,
        profile: profile.clone(),
        part: outlier.part.to_owned(),
        value: outlier.value.map(String::from),
        usual: outlier.usual.map(|(value, count)| Usual {
            value: value.map(String::from),
            count,
        }),
    })
}
