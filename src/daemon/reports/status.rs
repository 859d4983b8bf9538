//! What `status` shows of each node.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::warnings::Warnings;
use crate::api::{BatchStatus, NodeStatus, Status};
use crate::daemon::netboot::NodeConfigs;
use crate::daemon::state::{
    BiosReadings, Fleet, Judged, PowerReadings, Selector, Software, Transfers, UnknownClients,
};
use crate::inventory::{Cluster, Node};
use crate::lifecycle::Peers;
use crate::text::printable;

/// Puts together each node's state, reason and versions.
pub struct StatusReport {
    pub fleet: Arc<Fleet>,
    pub selector: Arc<Selector>,
    pub software: Arc<Software>,
    pub configs: Arc<NodeConfigs>,
    pub readings: Arc<PowerReadings>,
    pub unknown_clients: Arc<UnknownClients>,
    pub warnings: Arc<Warnings>,
    pub bios: Arc<BiosReadings>,
    pub transfers: Arc<Transfers>,
}

impl StatusReport {
    /// The status of a selection, or of all nodes. This blocks.
    pub fn of(&self, nodes: Option<&str>) -> Result<Status> {
        let view = self.fleet.view();
        let nodes = match nodes {
            Some(nodes) => self.selector.select(&view, nodes)?,
            None => view.cluster.nodes().iter().collect(),
        };
        let time = Timestamp::now();
        let status = self.at(&view.cluster, time);
        Ok(Status {
            cluster: view.cluster.site.name.clone(),
            time,
            warnings: self.warnings.all(&view),
            nodes: nodes.into_iter().map(status).collect(),
        })
    }

    /// Returns a function that gives any node's status at `now`.
    pub fn at(&self, cluster: &Cluster, now: Timestamp) -> impl Fn(&Node) -> NodeStatus {
        let peers = self
            .fleet
            .peers(cluster, &self.unknown_clients.netbooting(cluster));
        move |node| self.node_status(cluster, node, &peers, now)
    }

    fn node_status(
        &self,
        cluster: &Cluster,
        node: &Node,
        peers: &Peers,
        now: Timestamp,
    ) -> NodeStatus {
        let (record, seen) = self.selector.record_and_batch(node);
        let judged = Judged::new(cluster, node, &record, &seen, now);
        let reading = self.readings.fresh(node, &record);
        let progress = self.transfers.of(&node.name, &record);
        let fault = judged
            .evidence(node, &record, peers, reading.as_ref(), progress.as_ref())
            .fault();
        let (cause, text) = fault.map(|fault| (fault.cause, fault.text)).unzip();
        let (state, reason) = (judged.state, text.or(judged.reason));
        let there = seen.nodes.as_ref().and_then(|nodes| nodes.get(&node.name));
        let snapshots = self.software.snapshots_of(cluster, node, &record);
        let ours = record.installed().filter(|system| !system.adopted);
        let has_history = !record.step().is_empty();
        NodeStatus {
            config: self.configs.config_status(node, &record),
            bios: self.bios.status(cluster, node, &record),
            key: record
                .key_status(cluster, node)
                .filter(|_| record.is_managed(node)),
            transfer: progress.map(|it| it.transfer),
            tpm: record.tpm().cloned(),
            name: node.name.clone(),
            address: node.address,
            rack: node.rack,
            chassis: node.chassis.clone(),
            slot: node.slot,
            state,
            cause,
            reason,
            batch: there.map(|there| BatchStatus {
                state: printable(&there.state, 40),
                reason: there.reason.as_ref().map(|reason| printable(reason, 300)),
            }),
            step: has_history.then(|| record.step().to_owned()),
            since: has_history.then_some(record.since()),
            attempts: record.arming().map(|arming| arming.attempts),
            installed: ours.map(|system| system.at),
            image: (ours.map(|system| system.image.clone()))
                .filter(|id| !crate::boot::is_installer(id)),
            snapshots,
            report: record.report().cloned(),
        }
    }
}
