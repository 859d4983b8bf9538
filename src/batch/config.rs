//! The batch system's configuration, computed from the inventory and what nodes have reported.

mod slurm;
mod torque;

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::inventory::{BatchKind, Cluster, Node, Role};
use crate::lifecycle::Report;
use crate::render::Templates;

/// The files that slurm.conf may need in its folder.
pub const BESIDE_SLURM_CONF: [&str; 2] = ["job_submit.lua", "gres.conf"];
/// Tells our reservations in Slurm from an admin's.
pub const RESERVATION_PREFIX: &str = "provision-";

/// What a node has reported.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    pub cpus: Option<u32>,
    /// In bytes.
    pub memory: Option<u64>,
    /// The probes that succeeded.
    pub probed: Vec<String>,
}

impl From<&Report> for Measured {
    fn from(report: &Report) -> Self {
        Self {
            cpus: Some(report.cpus),
            memory: Some(report.memory),
            probed: report.probes.iter().cloned().collect(),
        }
    }
}

/// Whether we tell the batch system of `node`.
pub fn is_scheduled(node: &Node) -> bool {
    node.runs_jobs()
}

/// Also a node that another tool boots, and that the site's own configuration names.
pub fn may_run_jobs(node: &Node) -> bool {
    node.settings.role == Role::Compute
}

pub struct File {
    pub name: String,
    /// `None` for commands, which are run and not stored.
    pub path: Option<PathBuf>,
    pub text: String,
}

impl File {
    fn at(path: PathBuf, text: String) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (name, path) = (name.into_owned(), Some(path.clone()));
        Self { name, path, text }
    }
}

/// All that the batch system is given. The first says what the queues are.
pub fn render(
    cluster: &Cluster,
    templates: &Templates,
    measured: &dyn Fn(&Node) -> Measured,
) -> Result<Vec<File>> {
    let batch = cluster.site.batch.as_ref();
    let batch = batch.context("the inventory has no `batch` section")?;
    match batch.kind {
        BatchKind::Slurm => slurm::render(cluster, batch, templates, measured),
        BatchKind::Torque => torque::render(cluster, batch, templates),
    }
}
