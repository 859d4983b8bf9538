//! What managers last said of their nodes' BIOS settings, and when each is to be asked again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;

use super::bios_models::{Models, Values};
use super::fleet::Fleet;
use crate::bios::{BiosState, BiosStatus, Rules};
use crate::hardware::{Bios, Hardware, LoginRefused, Requester};
use crate::inventory::{Cluster, Credentials, HardwareAddress, Manager, Node, Settings};
use crate::lifecycle::{BiosChange, BiosStep, Record};
use crate::text::printable;

const AT_ONCE: usize = 64;
/// How long a reading holds without a boot. Someone may stage a value by other means.
const KEPT: Duration = Duration::from_hours(24);
/// The pause after a failure, which doubles each time.
const FIRST_RETRY: Duration = Duration::from_mins(1);
const LAST_RETRY: Duration = Duration::from_hours(1);
/// How long `plan` and `apply` wait for managers.
const PATIENCE: Duration = Duration::from_secs(20);

/// The last reading of each node.
pub struct BiosReadings {
    fleet: Arc<Fleet>,
    hardware: Arc<Hardware>,
    models: Models,
    nodes: Mutex<HashMap<String, Arc<Reading>>>,
}

/// One answer of a node's manager.
struct Reading {
    asked: Instant,
    /// Whom it is of. It is void once the inventory says otherwise.
    manager: Option<Manager>,
    credentials: Option<Credentials>,
    macs: Vec<HardwareAddress>,
    /// The boot that the node had reported from.
    boot: Option<String>,
    answer: Result<Values, Unanswered>,
    judged: Mutex<Option<Judged>>,
}

/// The last status that was worked out from a reading, after what it went by.
type Judged = (Arc<Settings>, Arc<Rules>, BiosStatus);

struct Unanswered {
    why: String,
    /// `None` for a refused login, since a BMC may lock an account that is tried again and again.
    retry: Option<Duration>,
}

fn credentials_of<'a>(cluster: &'a Cluster, node: &Node) -> Option<&'a Credentials> {
    let name = node.manager.as_ref()?.credentials.as_ref()?;
    cluster.site.credentials.get(name)
}

fn boot_of(record: &Record) -> Option<&String> {
    record.report().map(|report| &report.boot)
}

/// Whether we keep the node's BIOS as the inventory declares it.
pub fn declares_bios(node: &Node) -> bool {
    !node.settings.bios.is_empty() && !node.settings.role.is_left_alone()
}

impl BiosReadings {
    pub fn new(fleet: &Arc<Fleet>, hardware: &Arc<Hardware>) -> Self {
        Self {
            fleet: fleet.clone(),
            hardware: hardware.clone(),
            models: Models::default(),
            nodes: Mutex::default(),
        }
    }

    fn last(&self, cluster: &Cluster, node: &Node) -> Option<Arc<Reading>> {
        let reading = self.nodes.lock().get(&node.name).cloned()?;
        let is_its = (&reading.manager, &reading.macs) == (&node.manager, &node.macs)
            && reading.credentials.as_ref() == credentials_of(cluster, node);
        is_its.then_some(reading)
    }

    /// Whether its manager is to be asked although no admin does.
    pub fn is_due(&self, cluster: &Cluster, node: &Node) -> bool {
        let Some(reading) = self.last(cluster, node) else {
            return true;
        };
        let age = reading.asked.elapsed();
        match &reading.answer {
            Err(failure) => failure.retry.is_some_and(|pause| age > pause),
            Ok(values) => {
                let is_same_boot = self.fleet.read(|records| {
                    records.get(&node.name).and_then(|one| boot_of(one)) == reading.boot.as_ref()
                });
                age > KEPT || !is_same_boot || values.lacks_rules()
            }
        }
    }

    /// Whether its manager failed when it was last asked, and is being left alone.
    pub fn is_resting(&self, cluster: &Cluster, node: &Node) -> bool {
        let last = self.last(cluster, node);
        last.is_some_and(|reading| reading.answer.is_err()) && !self.is_due(cluster, node)
    }

    /// Asks the node's manager now, and keeps the answer.
    pub async fn read(&self, cluster: &Cluster, node: &Node) -> Result<Bios> {
        let asked = Instant::now();
        let boot = (self.fleet).read(|records| boot_of(records.get(&node.name)?).cloned());
        let read = async {
            let machine = self.hardware.machine(cluster, node)?;
            let bios = machine.bios().await?;
            let values = self.models.keep(&machine, &bios).await;
            anyhow::Ok((bios, values))
        };
        let (result, answer) = match read.await {
            Ok((bios, values)) => (Ok(bios), Ok(values)),
            Err(error) => {
                let last = self.last(cluster, node);
                let last = last.and_then(|last| last.answer.as_ref().err()?.retry);
                let pause = last.map_or(FIRST_RETRY, |last| (last * 2).min(LAST_RETRY));
                let why = printable(&format!("{error:#}"), 400);
                let retry = (!error.is::<LoginRefused>()).then_some(pause);
                (Err(error), Err(Unanswered { why, retry }))
            }
        };
        let mut nodes = self.nodes.lock();
        if nodes.get(&node.name).is_none_or(|last| last.asked <= asked) {
            let reading = Reading {
                asked,
                manager: node.manager.clone(),
                credentials: credentials_of(cluster, node).cloned(),
                macs: node.macs.clone(),
                boot,
                answer,
                judged: Mutex::default(),
            };
            nodes.insert(node.name.clone(), Arc::new(reading));
        }
        result
    }

    /// Asks the managers of these nodes, a few at a time.
    pub async fn read_all(&self, cluster: &Cluster, nodes: &[&Node]) {
        let mut questions = Vec::new();
        for &node in nodes {
            questions.push(self.read(cluster, node));
        }
        stream::iter(questions)
            .buffer_unordered(AT_ONCE)
            .count()
            .await;
    }

    /// Asks as many of these nodes' managers as answer soon, with one node of each declaration
    /// first. A question that is open by then goes on, since it may be fetching a registry.
    pub async fn read_for_a_while(self: &Arc<Self>, cluster: &Arc<Cluster>, nodes: &[&Node]) {
        let (mut seen, mut nodes) = (HashSet::new(), nodes.to_vec());
        nodes.sort_by_cached_key(|node| !seen.insert(&node.settings.bios));
        let names = Vec::from_iter(nodes.iter().map(|node| node.name.clone()));
        let (readings, cluster, began) = (self.clone(), cluster.clone(), Instant::now());
        let questions = stream::iter(names).for_each_concurrent(AT_ONCE, move |name| {
            let (readings, cluster) = (readings.clone(), cluster.clone());
            async move {
                if let Some(node) = cluster.node(&name).filter(|_| began.elapsed() < PATIENCE) {
                    let _ = readings.read(&cluster, node).await;
                }
            }
        });
        let task = tokio::spawn(Requester::current().scope(questions));
        let _ = tokio::time::timeout(PATIENCE, task).await;
    }

    /// Drops the readings of nodes that have left the inventory.
    pub fn forget_others(&self, cluster: &Cluster) {
        (self.nodes.lock()).retain(|name, _| cluster.node(name).is_some());
    }

    /// What its manager last said, with the rules of its model. This asks no manager.
    pub fn known(&self, cluster: &Cluster, node: &Node) -> Result<(Bios, Arc<Rules>)> {
        let reading = self.last(cluster, node);
        let reading = reading.ok_or_else(|| anyhow!("its manager has not been asked yet"))?;
        let values = (reading.answer.as_ref()).map_err(|failure| anyhow!(failure.why.clone()))?;
        Ok((values.bios(), values.rules()))
    }

    /// How the last reading stands to the node's `bios`, which may be an edited inventory's.
    pub fn judge(&self, cluster: &Cluster, node: &Node) -> BiosStatus {
        let Some(reading) = self.last(cluster, node) else {
            return BiosStatus::unknown("its manager has not been asked yet".into());
        };
        let values = match &reading.answer {
            Ok(values) => values,
            Err(Unanswered { why, retry: None }) => {
                return BiosStatus::unknown(format!("{why}; `provision bios NODES` asks again"));
            }
            Err(Unanswered { why, .. }) => return BiosStatus::unknown(why.clone()),
        };
        let (mut judged, rules) = (reading.judged.lock(), values.rules());
        judged.take_if(|(by, with, _)| {
            !Arc::ptr_eq(by, &node.settings) || !Arc::ptr_eq(with, &rules)
        });
        let judged = judged.get_or_insert_with(|| {
            let status = BiosStatus::of(&node.settings.bios, &values.bios(), &rules);
            (node.settings.clone(), rules, status)
        });
        judged.2.clone()
    }

    /// Why a kexec would not do for the node, if it would not.
    pub fn why_firmware_must_run(&self, cluster: &Cluster, node: &Node) -> Option<&'static str> {
        let status = self.judge(cluster, node);
        let record = self.fleet.record(&node.name);
        // A node that declares none is not read again after the start that takes them.
        let is_of_this_boot = |reading: Arc<Reading>| reading.boot.as_ref() == boot_of(&record);
        let holds = declares_bios(node) || self.last(cluster, node).is_some_and(is_of_this_boot);
        if record.bios_order().is_some() || holds && !status.pending.is_empty() {
            return Some("BIOS settings are pending");
        }
        (declares_bios(node) && status.state == BiosState::Unknown)
            .then_some("its manager has not said whether BIOS settings are pending")
    }

    /// What `status` shows, or `None` if the node's BIOS is not ours to keep.
    pub fn status(&self, cluster: &Cluster, node: &Node, record: &Record) -> Option<BiosStatus> {
        let left = record.bios_order().filter(|order| !order.staged.is_empty());
        let Some(left) = left.filter(|_| record.bios_step() == Some(BiosStep::Withdraw)) else {
            return declares_bios(node).then(|| self.judge(cluster, node));
        };
        let pending = Vec::from_iter(left.staged.iter().cloned());
        let names = printable(&pending.join(", "), 400);
        Some(BiosStatus {
            state: BiosState::Pending,
            reason: Some(format!(
                "a change of {names} did not finish, and is not withdrawn yet; see `provision log`"
            )),
            pending,
            ..self.judge(cluster, node)
        })
    }

    /// The change that mends the drift of the last reading, if it has any. It is an error if the
    /// manager would not take it, or the restart would change more.
    pub fn change(&self, cluster: &Cluster, node: &Node) -> Result<Option<BiosChange>> {
        let status = self.judge(cluster, node);
        if matches!(status.state, BiosState::Refused | BiosState::Unknown) {
            return Err(anyhow!(status.reason.unwrap_or_default()));
        }
        let mut change = BiosChange {
            from: Default::default(),
            to: Default::default(),
            slot: cluster.slot_of(node),
            macs: node.macs.clone(),
        };
        for drift in status.drift {
            change.from.insert(drift.name.clone(), drift.current);
            change.to.insert(drift.name, drift.declared);
        }
        if change.to.is_empty() {
            return Ok(None);
        }
        let record = self.fleet.record(&node.name);
        let ours = |name: &String| (record.bios_order()).is_some_and(|it| it.staged.contains(name));
        crate::bios::to_stage(&self.known(cluster, node)?.0, &change.to, ours)
            .map_err(anyhow::Error::msg)?;
        Ok(Some(change))
    }
}
