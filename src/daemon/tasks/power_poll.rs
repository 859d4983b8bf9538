//! Polls the managers of nodes that have gone quiet. It only reads, and by itself only once for
//! each silence, since a BMC may lock an account whose password is tried again and again.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use tokio::task::block_in_place;

use super::chassis_ports::ChassisPorts;
use crate::daemon::state::{Fleet, PowerReading, PowerReadings, is_quiet};
use crate::hardware::{Hardware, Power};
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{ManagerSays, Phase};

const PAUSE: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 64;

/// Asks whether quiet nodes are powered on.
pub struct PowerPoll {
    pub fleet: Arc<Fleet>,
    pub hardware: Arc<Hardware>,
    pub readings: Arc<PowerReadings>,
    pub chassis_ports: Arc<ChassisPorts>,
}

impl PowerPoll {
    pub async fn run(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PAUSE).await;
            let view = self.fleet.view();
            let cluster = &*view.cluster;
            let nodes = block_in_place(|| {
                let nodes = self.fleet.matching(cluster, is_quiet).into_iter();
                Vec::from_iter(nodes.filter(|node| {
                    let record = self.fleet.record(&node.name);
                    self.readings.fresh(node, &record).is_none()
                        && cluster.manager_of(node).is_some()
                }))
            });
            self.poll(cluster, &nodes).await;
        }
    }

    /// Polls one node now if it is awaited, so that `why` does not answer from an old reading.
    pub async fn refresh(&self, cluster: &Cluster, node: &Node) {
        let record = self.fleet.record(&node.name);
        let awaited = record.phase() == Phase::Armed || is_quiet(node, &record);
        if awaited && cluster.manager_of(node).is_some() {
            self.poll(cluster, &[node]).await;
        }
    }

    async fn poll(&self, cluster: &Cluster, nodes: &[&Node]) {
        let mut questions = Vec::new();
        for &node in nodes {
            questions.push(self.ask_manager(cluster, node));
        }
        let answers = stream::iter(questions).buffered(AT_ONCE);
        let are_on: Vec<bool> = answers.collect().await;
        let on = nodes.iter().zip(are_on).filter(|(_, on)| *on);
        let on = Vec::from_iter(on.map(|(node, _)| *node));
        self.chassis_ports.notice_closed_ports(cluster, &on).await;
    }

    /// Takes a reading, and returns whether the node is on.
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
        self.readings.set(
            &node.name,
            PowerReading {
                asked,
                says,
                was_quiet,
            },
        );
        is_on
    }
}
