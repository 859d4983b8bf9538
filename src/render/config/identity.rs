//! By what a node is known: its SSH certificate, and on a login node the way to Slurm.

use anyhow::Result;

use super::platform::submits_to_slurm;
use super::{Configuration, File, Kind, Source, lines};
use crate::render::{Disclosure, Subject};

/// The private keys are among the secrets, and only an install brings those.
pub fn add_ssh(
    config: &mut Configuration,
    source: &Source,
    subject: &Subject,
    disclosure: Disclosure,
) -> Result<()> {
    let ssh = subject.ssh_variables()?;
    config.add("/etc/ssh/ssh_known_hosts", File::new(ssh.known_hosts));
    // A stand-in is for an admin to look at, and not for a node.
    if !ssh.has_keys && matches!(disclosure, Disclosure::Secrets { .. }) {
        return Ok(());
    }
    for key in ssh.keys {
        if let Some(certificate) = key.certificate {
            let file = File::new(lines([certificate])).restarts(source.platform.sshd());
            config.add(format!("{}-cert.pub", key.file), file);
        }
    }
    Ok(())
}

/// Slurm's commands then fetch their configuration from the controller, as slurmd does.
pub fn add_slurm_client(config: &mut Configuration, source: &Source) {
    let batch = source.cluster.site.batch.as_ref();
    let Some(batch) = batch.filter(|_| submits_to_slurm(source.cluster, source.node)) else {
        return;
    };
    let address = batch.address.unwrap_or(source.variables.network.head);
    let line = format!("SLURM_CONF_SERVER={address}:{}\n", batch.port);
    config.add("/etc/environment", File::of_kind(Kind::Tail, line));
    config.run("munge", "munge");
}
