//! A node's SSH certificates, and the list by which it knows other nodes.

use anyhow::Result;

use super::{Configuration, File, Kind, Source, lines};
use crate::render::Subject;

/// Adds the known hosts and the certificates. The private keys are among the secrets, which only an
/// install brings.
pub fn add_ssh(config: &mut Configuration, source: &Source, subject: &Subject) -> Result<()> {
    let ssh = subject.ssh_variables()?;
    config.add("/etc/ssh/ssh_known_hosts", File::new(ssh.known_hosts));
    if !ssh.has_keys {
        return Ok(());
    }
    for key in ssh.keys {
        if let Some(certificate) = key.certificate {
            let file = File::new(lines([certificate])).restarts(source.family.sshd);
            config.add(format!("{}-cert.pub", key.file), file);
        }
    }
    Ok(())
}

/// Names the certificates in a site's own `sshd_config`, which replaces the one that did.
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
