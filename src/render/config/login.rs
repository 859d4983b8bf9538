//! Logins to a compute node only for users who have a job there.

use super::{Configuration, File, Kind, Platform, Source};
use crate::inventory::{BatchKind, Cluster, Node};

const SSHD: &str = "/etc/pam.d/sshd";

/// The PAM module that knows whose jobs run on `node`, and its package, if it needs one.
pub(super) fn module(cluster: &Cluster, node: &Node) -> Option<(&'static str, &'static str)> {
    let batch = cluster.site.batch.as_ref()?;
    let debian = Platform::of(cluster, node) == Platform::Debian;
    (batch.policy.login_needs_job && node.runs_jobs()).then_some(match batch.kind {
        BatchKind::Slurm if debian => ("pam_slurm_adopt", "libpam-slurm-adopt"),
        BatchKind::Slurm => ("pam_slurm_adopt", "slurm-pam_slurm"),
        BatchKind::Torque => ("pam_pbssimpleauth", "torque-pam"),
    })
}

pub fn add(config: &mut Configuration, source: &Source) {
    let Some((module, _)) = module(source.cluster, source.node) else {
        return;
    };
    // Root comes first, so that a broken module does not lock the admin out. A running node lacks
    // the module until it is reinstalled, and then admits users as before.
    let rules = format!(
        "account sufficient pam_succeed_if.so quiet uid eq 0\n\
         account [success=done new_authtok_reqd=done module_unknown=1 default=ignore] {module}.so\n\
         account required pam_deny.so\n"
    );
    let others = config.files.get(SSHD).map_or("", |file| &file.text);
    let file = File::of_kind(Kind::Tail, format!("{others}{rules}"));
    config.add(SSHD, file);
}
