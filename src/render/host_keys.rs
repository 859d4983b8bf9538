//! Which of the cluster's SSH keys and certificates one node gets.

use anyhow::Result;
use ssh_key::PublicKey;

use super::ssh::{HostKey, PrivateHostKey, SshVariables};
use super::subject::MASK;
use super::{Disclosure, Subject};
use crate::trust::{has_old_ssh, host_names, key_kind};

const NOT_YET_MADE: &str = "NOT-YET-MADE";

impl Subject<'_> {
    pub(super) fn ssh_variables(&self) -> Result<SshVariables> {
        let (cluster, node) = (self.cluster, self.node);
        let old = has_old_ssh(cluster, node);
        let mut keys = Vec::new();
        if let Some(ssh) = self.ssh {
            let names = host_names(cluster, node);
            for key in ssh.keys.public(&node.name) {
                let Some(file) = self.key_file(&key) else {
                    continue;
                };
                let certificate = (!old).then(|| ssh.keys.certify(&key, &names)).transpose()?;
                keys.push(HostKey {
                    file,
                    public: key.to_openssh()?,
                    certificate: certificate.map(|made| made.unwrap_or(NOT_YET_MADE.into())),
                });
            }
        }
        let has_keys = !keys.is_empty();
        if !has_keys {
            keys.push(HostKey {
                file: file(if old { "rsa" } else { "ed25519" }),
                public: NOT_YET_MADE.into(),
                certificate: (!old).then(|| NOT_YET_MADE.into()),
            });
        }
        let known_hosts = self.ssh.map(|ssh| ssh.known_hosts.text(ssh.keys));
        Ok(SshVariables {
            keys,
            has_keys,
            known_hosts: known_hosts.unwrap_or(format!("{NOT_YET_MADE}\n")),
        })
    }

    /// The private halves of `public`. This reads the disk.
    pub(super) fn private_host_keys(
        &self,
        public: &SshVariables,
        disclosure: Disclosure,
    ) -> Result<Vec<PrivateHostKey>> {
        let pairs = match (self.ssh, disclosure) {
            (Some(ssh), Disclosure::Secrets { .. }) => ssh.keys.pairs(&self.node.name)?,
            _ => Vec::new(),
        };
        let private = |key: &HostKey| {
            let pair = pairs.iter().find(|pair| pair.public == key.public);
            PrivateHostKey {
                file: key.file.clone(),
                text: pair.map_or(MASK, |pair| pair.private.trim_end()).into(),
            }
        };
        Ok(public.keys.iter().map(private).collect())
    }

    /// Where the node keeps `key`. `None` for one that its sshd cannot use.
    fn key_file(&self, key: &PublicKey) -> Option<String> {
        let usable = |kind: &&str| *kind == "rsa" || !has_old_ssh(self.cluster, self.node);
        key_kind(key).filter(usable).map(file)
    }
}

fn file(kind: &str) -> String {
    format!("/etc/ssh/ssh_host_{kind}_key")
}
