//! The Slurm of a rehearsal. The lab's server starts slurmctld itself, by its `reload` command.

use std::path::Path;

use serde_json::{Value, json};

use crate::batch::LabScheduler;
use crate::inventory::Batch;

pub const LAB: LabScheduler = LabScheduler {
    substitution: "a Slurm of its own, with one queue and a throwaway munge key",
    programs: &[
        ("munged", "munge"),
        ("slurmctld", "slurmctld"),
        ("srun", "slurm-client"),
    ],
    hidden_folders: &["/etc/slurm", "/var/lib/slurm"],
    withheld_templates: &["slurm"],
    node_attributes: &["CpuBind", "Weight"],
    log_name: "slurmctld",
    inventory,
    preparation,
    job: |nodes| words(&format!("srun -N{nodes} hostname")),
};

/// A new slurmctld of 24.11 would not stop an old one that has been reconfigured.
const STOP: &str = "old=$(cat /run/slurmctld.pid 2>/dev/null) && kill $old 2>/dev/null && \
    while kill -0 $old 2>/dev/null; do sleep 0.1; done";

fn inventory(site: &Batch, home: &Path, head_name: &str) -> Value {
    json!({
        "type": "slurm",
        "manage": "all",
        "server": head_name,
        "munge_key": {"file": home.join("munge.key")},
        "reload": format!("{STOP}; slurmctld -L {}/logs/slurmctld.log", home.display()),
        "packages": {"compute": site.packages.compute, "login": site.packages.login},
        "confine": site.confine,
    })
}

fn preparation(home: &Path) -> Vec<Vec<String>> {
    let home = home.display();
    vec![
        words("install -d -o slurm /var/lib/slurm/slurmctld"),
        words("mkdir /run/munge"),
        words(&format!("mungekey --keyfile {home}/munge.key")),
        // Unless it is in the foreground, munged returns once it answers.
        words(&format!(
            "munged --force --origin=127.0.0.1 --key-file {home}/munge.key \
             --seed-file {home}/munge.seed --log-file {home}/logs/munged.log"
        )),
    ]
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}
