//! Asking managers about nodes that have gone quiet. It only reads, and by itself only once for
//! each silence, since a BMC may lock an account whose password is tried again and again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::Daemon;
use crate::hardware::Power;
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Cause, ManagerSays, Phase, Record, State};

const PAUSE: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 64;

/// By node, when its manager was asked, what it said, and whether the node was quiet by then.
#[derive(Default)]
pub struct Looks(Mutex<HashMap<String, (Timestamp, ManagerSays, bool)>>);

impl Looks {
    /// Unless the node has been heard since, or has only since become overdue.
    pub fn at(&self, node: &Node, record: &Record) -> Option<(Timestamp, ManagerSays)> {
        let (at, says, was_quiet) = self.0.lock().get(&node.name).cloned()?;
        let is_fresh = at >= record.since && Some(at) >= record.last_heard;
        (is_fresh && (was_quiet || !is_quiet(node, record))).then_some((at, says))
    }

    /// Its power has changed.
    pub fn forget(&self, name: &str) {
        self.0.lock().remove(name);
    }
}

impl Daemon {
    pub(super) async fn look_into_silences(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PAUSE).await;
            let view = self.fleet.view();
            let cluster = &*view.cluster;
            let nodes = block_in_place(|| {
                let nodes = self.fleet.matching(cluster, is_quiet).into_iter();
                Vec::from_iter(nodes.filter(|node| {
                    let record = self.fleet.record(&node.name);
                    self.looks.at(node, &record).is_none() && cluster.manager_of(node).is_some()
                }))
            });
            self.look_at(cluster, &nodes).await;
        }
    }

    /// For `why`, which should not answer from an old look.
    pub(super) async fn look_again(&self, name: &str) -> Result<()> {
        let view = self.fleet.view();
        let node = self.select_one(&view, name)?;
        let record = self.fleet.record(&node.name);
        let awaited = record.phase == Phase::Armed || is_quiet(node, &record);
        if awaited && view.cluster.manager_of(node).is_some() {
            self.look_at(&view.cluster, &[node]).await;
        }
        Ok(())
    }

    async fn look_at(&self, cluster: &Cluster, nodes: &[&Node]) {
        let mut questions = Vec::new();
        for &node in nodes {
            questions.push(self.ask_manager(cluster, node));
        }
        let answers = stream::iter(questions).buffered(AT_ONCE);
        let are_on: Vec<bool> = answers.collect().await;
        let on = nodes.iter().zip(are_on).filter(|(_, on)| *on);
        let on = Vec::from_iter(on.map(|(node, _)| *node));
        self.notice_closed_ports(cluster, &on).await;
    }

    /// Returns whether it is on.
    async fn ask_manager(&self, cluster: &Cluster, node: &Node) -> bool {
        let asked = Timestamp::now();
        let was_quiet = is_quiet(node, &self.fleet.record(&node.name));
        let power = async { self.hardware.machine(cluster, node)?.power().await };
        let says = match power.await {
            Ok(Power::Off) => ManagerSays::Off,
            Ok(Power::On | Power::Between) => ManagerSays::On,
            Err(error) => ManagerSays::Nothing(format!("{error:#}")),
        };
        let is_on = says == ManagerSays::On;
        (self.looks.0.lock()).insert(node.name.clone(), (asked, says, was_quiet));
        is_on
    }
}

fn is_quiet(node: &Node, record: &Record) -> bool {
    record.cause == Some(Cause::NotStarted)
        || match record.state(node, Timestamp::now()).0 {
            State::Stalled => record.phase != Phase::HandingOver,
            state => state == State::Offline,
        }
}
