//! The hardware that nodes report, as the batch system's files need it.

use crate::lifecycle::Report;

/// What a node has reported.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    pub cpus: Option<u32>,
    /// Its sockets, and the cores of all of them.
    pub sockets: Option<u32>,
    pub cores: Option<u32>,
    /// The device files of its GPUs.
    pub gpus: Vec<String>,
    /// Its memory, in bytes.
    pub memory: Option<u64>,
    /// The probes that succeeded.
    pub probed: Vec<String>,
}

impl From<&Report> for Measured {
    fn from(report: &Report) -> Self {
        Self {
            cpus: Some(report.cpus),
            sockets: report.sockets,
            cores: report.cores,
            gpus: report.gpus.clone(),
            memory: Some(report.memory),
            probed: report.probes.iter().cloned().collect(),
        }
    }
}
