//! How a rehearsal runs a batch system of its own.

use std::path::Path;

use crate::inventory::Batch;

/// A private controller for a rehearsal. `home` is the lab's own folder.
pub struct LabScheduler {
    /// The line that tells the admin of it.
    pub substitution: &'static str,
    /// The programs that it needs, each with its Debian package.
    pub programs: &'static [(&'static str, &'static str)],
    /// The machine's folders over which the lab puts empty ones.
    pub hidden_folders: &'static [&'static str],
    /// The site's templates that stay out of the lab, since they may name real servers.
    pub withheld_templates: &'static [&'static str],
    /// The `batch_attributes` that come along. Others may describe real hardware, or name real hosts.
    pub node_attributes: &'static [&'static str],
    /// The controller's log is `logs/NAME.log` in `home`.
    pub log_name: &'static str,
    /// The `batch` section of the lab's inventory, with what it keeps of the site's.
    pub inventory: fn(site: &Batch, home: &Path, head_name: &str) -> serde_json::Value,
    /// The commands that run before the lab's server starts.
    pub preparation: fn(home: &Path) -> Vec<Vec<String>>,
    /// The command that runs `hostname` as a job on so many nodes.
    pub job: fn(nodes: usize) -> Vec<String>,
}
