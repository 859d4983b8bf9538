//! What Slurm is told of each node, with equal nodes on one line.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::cores::{Topology, topology};
use crate::batch::slurm::hostlist::{self, follows, range};
use crate::batch::{Measured, is_scheduled};
use crate::inventory::{Cluster, Gpus, Node, Policy};

const NVIDIA_DEVICE: &str = "/dev/nvidia";
const AMD_DEVICE: &str = "/dev/dri/renderD";
const FIRST_AMD_DEVICE: u32 = 128;

/// Equal nodes whose names and addresses count up together, so that Slurm pairs them rightly.
#[derive(Serialize)]
pub struct Group<'a> {
    pub names: String,
    addresses: String,
    #[serde(flatten)]
    pub resources: Resources<'a>,
    #[serde(skip)]
    pub members: Vec<&'a Node>,
}

#[derive(PartialEq, Serialize)]
pub struct Resources<'a> {
    pub cpus: u32,
    #[serde(flatten)]
    topology: Option<Topology>,
    pub memory_mib: u64,
    pub gpus: Option<u32>,
    #[serde(flatten)]
    devices: Option<GpuDevices<'a>>,
    /// Its GPUs and any other generic resources, as `Gres` takes them.
    pub gres: Vec<String>,
    pub features: BTreeSet<String>,
    /// Its `batch_attributes`, without `Gres`.
    attributes: BTreeMap<&'a str, &'a str>,
    vars: &'a BTreeMap<String, String>,
    /// The position of the reservation that always holds them.
    #[serde(skip)]
    pub owner: Option<usize>,
    /// The memory that jobs can have for each CPU, once both are known.
    #[serde(skip)]
    pub mib_per_cpu: Option<u64>,
}

#[derive(PartialEq, Serialize)]
struct GpuDevices<'a> {
    gpu_type: Option<&'a str>,
    /// `nvidia` or `amd`.
    gpu_vendor: &'static str,
    gpu_files: String,
}

pub fn groups<'a>(
    cluster: &'a Cluster,
    policy: &Policy,
    measured: &dyn Fn(&Node) -> Measured,
) -> Vec<Group<'a>> {
    let owners = policy.owners();
    let mut runs: Vec<(Vec<&Node>, Resources)> = Vec::new();
    for node in cluster.nodes().iter().filter(|node| is_scheduled(node)) {
        let resources = resources(node, measured(node), owners.get(&*node.name).copied());
        let precedes = |last: &&Node| {
            follows(&last.name, &node.name)
                && follows(&last.address.to_string(), &node.address.to_string())
        };
        match runs.last_mut() {
            Some((run, same)) if *same == resources && run.last().is_some_and(precedes) => {
                run.push(node)
            }
            _ => runs.push((vec![node], resources)),
        }
    }
    let group = |(members, resources): (Vec<&'a Node>, _)| {
        let (first, last) = (members[0], members[members.len() - 1]);
        Group {
            names: range(&first.name, &last.name),
            addresses: range(&first.address.to_string(), &last.address.to_string()),
            resources,
            members,
        }
    };
    runs.into_iter().map(group).collect()
}

pub fn resources(node: &Node, measured: Measured, owner: Option<usize>) -> Resources<'_> {
    let settings = &node.settings;
    let cpus = settings.cpus.or(measured.cpus).map(|cpus| cpus.max(1));
    let memory = settings.least_memory().or(measured.memory.map(steady));
    let memory_mib = memory.map(|bytes| bytes >> 20);
    let attributes = settings.batch_attributes.iter();
    let mut attributes = BTreeMap::from_iter(attributes.map(|(key, value)| (&**key, &**value)));
    let attribute = |name: &str| {
        let mut all = settings.batch_attributes.iter();
        all.find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
    };
    attributes.retain(|key, _| !key.eq_ignore_ascii_case("gres"));
    let gpus = settings.gpus.as_ref();
    let gres = gpus.map(|Gpus { kind, count }| match kind {
        Some(kind) => format!("gpu:{kind}:{count}"),
        None => format!("gpu:{count}"),
    });
    let others = attribute("gres").into_iter().flat_map(|it| it.split(','));
    let for_system = attribute("memspeclimit").and_then(|mib| mib.parse().ok());
    // Slurm ignores a limit that would leave nothing.
    let for_jobs = memory_mib.map(|mib| mib - for_system.filter(|&it| it < mib).unwrap_or(0));
    let probed = measured.probed.iter();
    let probed = probed.filter(|feature| settings.probes.contains_key(*feature));
    Resources {
        cpus: cpus.unwrap_or(1),
        topology: topology(settings, &measured),
        memory_mib: memory_mib.unwrap_or(0).max(1),
        gpus: gpus.map(|gpus| gpus.count),
        devices: gpus.map(|gpus| devices(gpus, &measured.gpus)),
        gres: gres.into_iter().chain(others.map(String::from)).collect(),
        features: settings.features.iter().chain(probed).cloned().collect(),
        attributes,
        vars: &settings.vars,
        owner,
        mib_per_cpu: (for_jobs.zip(cpus)).map(|(mib, cpus)| (mib / u64::from(cpus)).max(1)),
    }
}

/// The device files that the node has reported or, while those are too few, the usual ones.
fn devices<'a>(gpus: &'a Gpus, reported: &[String]) -> GpuDevices<'a> {
    let is_amd = match reported.first() {
        Some(file) => file.starts_with(AMD_DEVICE),
        // Until the node has reported, a name such as mi300x is all that tells.
        None => gpus.kind.as_ref().is_some_and(|kind| {
            let model = kind.to_lowercase();
            (model.strip_prefix("mi")).is_some_and(|rest| rest.starts_with(char::is_numeric))
        }),
    };
    let (gpu_vendor, stem, first) = match is_amd {
        true => ("amd", AMD_DEVICE, FIRST_AMD_DEVICE),
        false => ("nvidia", NVIDIA_DEVICE, 0),
    };
    let usual = Vec::from_iter((first..first + gpus.count).map(|n| format!("{stem}{n}")));
    let files = reported.get(..usual.len()).unwrap_or(&usual);
    GpuDevices {
        gpu_type: gpus.kind.as_deref(),
        gpu_vendor,
        gpu_files: hostlist::fold(files.iter().map(String::as_str)),
    }
}

/// A little under `reported`, cut to five binary digits, so that a new kernel or firmware neither
/// makes the node fall short nor, as a rule, changes the file.
fn steady(reported: u64) -> u64 {
    let bytes = reported - reported / 50;
    let dropped = bytes.max(1).ilog2().saturating_sub(4);
    bytes >> dropped << dropped
}
