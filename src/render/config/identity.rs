//! By what a node is known: its SSH certificate, and on a login node the way to Slurm.

use anyhow::Result;

use super::platform::submits_to_slurm;
use super::{Configuration, File, Kind, Source, lines};
use crate::render::Subject;

/// The private keys are among the secrets, and only an install brings those.
pub fn add_ssh(config: &mut Configuration, source: &Source, subject: &Subject) -> Result<()> {
    let ssh = subject.ssh_variables()?;
    config.add("/etc/ssh/ssh_known_hosts", File::new(ssh.known_hosts));
    if !ssh.has_keys {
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

/// A site's own `sshd_config` replaces the one in which the install named the certificates.
pub fn keep_certificates(config: &mut Configuration) {
    let paths = config.files.keys();
    let keys = paths.filter_map(|path| path.strip_suffix("-cert.pub"));
    let keys = keys.filter(|key| key.starts_with("/etc/ssh/ssh_host_"));
    let named = lines(keys.map(|key| format!("HostKey {key}\nHostCertificate {key}-cert.pub")));
    if let Some(own) = config.files.get_mut("/etc/ssh/sshd_config")
        && own.kind == Kind::Whole
        && !own.text.contains("HostCertificate")
    {
        own.text.insert_str(0, &named);
    }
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
