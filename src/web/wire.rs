//! What `/api/v1/` and hooks send. Fields may be added, and none is renamed or removed. The
//! comments here are the descriptions in the OpenAPI document.

use std::borrow::Cow;
use std::net::Ipv4Addr;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;

use crate::inventory::STATES;
use crate::lifecycle::State;
use crate::swarm::Transfer;

/// The cluster at one moment.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Overview {
    pub cluster: String,
    #[schemars(with = "Time")]
    pub time: Timestamp,
    /// Trouble that is not one node's.
    pub warnings: Vec<String>,
    /// In natural order of their names.
    pub nodes: Vec<Arc<NodeSummary>>,
}

#[derive(PartialEq, Serialize, JsonSchema)]
pub struct NodeSummary {
    pub name: String,
    pub address: Ipv4Addr,
    pub rack: Option<u32>,
    pub chassis: Option<String>,
    pub slot: Option<u32>,
    pub profile: Option<String>,
    pub state: State,
    /// A stable code for what is wrong with it.
    pub cause: Option<String>,
    /// That cause in words, which are the same for every node that has it.
    pub problem: Option<&'static str>,
    /// Why it is in this state, in words that may change from release to release.
    pub reason: Option<String>,
    /// The last step that worked.
    pub step: Option<String>,
    /// When it took that step, or failed.
    #[schemars(with = "Option<Time>")]
    pub since: Option<Timestamp>,
    pub batch: Option<BatchView>,
    /// How its running system stands to the inventory. Null until it has reported that.
    pub config: Option<ConfigView>,
    /// How far its image has arrived. Null unless it is in a netboot that has begun to fetch one.
    pub transfer: Option<Transfer>,
}

#[derive(PartialEq, Serialize, JsonSchema)]
pub struct ConfigView {
    /// `current`, `behind`, `held`, `failed`, or what it needs: `reboot` or `reinstall`.
    pub state: String,
    pub reason: Option<String>,
}

/// What the batch system says of a node, in its own words.
#[derive(PartialEq, Serialize, JsonSchema)]
pub struct BatchView {
    pub state: String,
    pub reason: Option<String>,
}

/// What differs from the event before it.
#[derive(Serialize, JsonSchema)]
pub struct Update {
    #[schemars(with = "Time")]
    pub time: Timestamp,
    /// All of them, and not only new ones.
    pub warnings: Vec<String>,
    /// The nodes of which anything has changed.
    pub nodes: Vec<Arc<NodeSummary>>,
    pub changes: Vec<StateChange>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct StateChange {
    /// When it was noticed.
    #[schemars(with = "Time")]
    pub time: Timestamp,
    pub node: String,
    pub from: State,
    pub to: State,
    pub cause: Option<String>,
    pub reason: Option<String>,
}

/// Nodes that have entered one state.
#[derive(Serialize, JsonSchema)]
pub struct HookCall {
    pub cluster: String,
    pub state: State,
    /// Folded into a range, such as `n[01-16]`.
    pub nodes: String,
    /// One line for people. It holds no text that came from a node.
    pub text: String,
    pub changes: Vec<StateChange>,
}

#[derive(Serialize, JsonSchema)]
pub struct NodeDetail {
    #[serde(flatten)]
    pub summary: NodeSummary,
    pub macs: Vec<String>,
    pub system: Option<String>,
    /// The build that it runs.
    pub image: Option<String>,
    #[schemars(with = "Option<Time>")]
    pub installed: Option<Timestamp>,
    /// Installer starts since it was armed.
    pub attempts: Option<u32>,
    /// As it last reported.
    pub cpus: Option<u32>,
    /// In bytes, as it last reported.
    pub memory: Option<u64>,
    pub kernel: Option<String>,
    /// Of its last install, or its last boot if it is diskless.
    pub steps: Vec<Step>,
}

#[derive(Serialize, JsonSchema)]
pub struct Step {
    pub name: String,
    #[schemars(with = "Time")]
    pub began: Timestamp,
    /// Null while it lasts.
    pub seconds: Option<f64>,
}

/// What `provision why` says.
#[derive(Serialize, JsonSchema)]
pub struct Why {
    pub state: State,
    /// Null while nothing is wrong or overdue.
    pub cause: Option<String>,
    /// The cause in words, or else how things stand.
    pub summary: String,
    /// The last step that worked.
    pub step: Option<String>,
    #[schemars(with = "Option<Time>")]
    pub since: Option<Timestamp>,
    /// What should follow that step.
    pub expected: Option<String>,
    pub advice: Option<String>,
    /// To try, the most telling first.
    pub commands: Vec<String>,
    pub evidence: Vec<Evidence>,
}

#[derive(Serialize, JsonSchema)]
pub struct Evidence {
    /// Such as `timeline`, `installer`, `manager`, `dhcp` or `batch`.
    pub source: String,
    #[schemars(with = "Option<Time>")]
    pub time: Option<Timestamp>,
    pub text: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Log {
    /// The oldest first.
    pub entries: Vec<LogLine>,
}

#[derive(Serialize, JsonSchema)]
pub struct LogLine {
    #[schemars(with = "Time")]
    pub time: Timestamp,
    pub text: String,
}

/// Each node's last install, if it ended with the node ready.
#[derive(Default, Serialize, JsonSchema)]
pub struct InstallTimes {
    pub systems: Vec<SystemTimes>,
}

#[derive(Serialize, JsonSchema)]
pub struct SystemTimes {
    pub system: String,
    pub total: Spread,
    /// In the order that nodes take them.
    pub steps: Vec<StepTimes>,
}

#[derive(Serialize, JsonSchema)]
pub struct StepTimes {
    pub name: String,
    #[serde(flatten)]
    pub spread: Spread,
}

/// Times in seconds.
#[derive(Serialize, JsonSchema)]
pub struct Spread {
    /// How many were measured.
    pub nodes: usize,
    pub median: f64,
    /// Nine in ten took no longer.
    pub p90: f64,
    pub max: f64,
    /// The node that took `max`.
    pub slowest: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Rollouts {
    /// The oldest first.
    pub rollouts: Vec<Rollout>,
}

#[derive(Serialize, JsonSchema)]
pub struct Rollout {
    pub id: u32,
    /// `reboot`, `update`, `reinstall` or `bios`.
    pub method: &'static str,
    /// `running`, `paused`, `halted`, `cancelled` or `done`.
    pub state: &'static str,
    /// Why it is halted or cancelled, or what keeps it from going on.
    pub reason: Option<String>,
    /// The most nodes that it has out of service at once.
    pub max: usize,
    /// Each `IMAGE@HASH`, `REPO@SNAPSHOT` or `SETTING=VALUE` that it leads to.
    pub targets: Vec<String>,
    /// The rollout that it rolls back.
    pub undoes: Option<u32>,
    #[schemars(with = "Time")]
    pub started: Timestamp,
    #[schemars(with = "Option<Time>")]
    pub ended: Option<Timestamp>,
    /// Each of its nodes is in one.
    pub groups: Vec<RolloutGroup>,
}

#[derive(Serialize, JsonSchema)]
pub struct RolloutGroup {
    /// `waiting`, `draining`, `changing`, `checking`, `resuming`, `done`, `failed` or `skipped`.
    pub stage: &'static str,
    pub reason: Option<String>,
    pub count: usize,
    /// Folded into a range.
    pub nodes: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Failure {
    /// The cause and the fix, for people.
    pub error: String,
}

/// Stands in for `Timestamp`, which has no schema.
pub struct Time;

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

impl JsonSchema for State {
    fn schema_name() -> Cow<'static, str> {
        "State".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": STATES})
    }
}
