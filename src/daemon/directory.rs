//! The LDAP service's part in a start or an apply.

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::Daemon;
use crate::inventory::{Cluster, DirectorySource};
use crate::services::ldap::{self, Directory};
use crate::trust::{HeadCertificate, ca_certificate};

impl Daemon {
    /// What to serve once `cluster` is in service. This blocks.
    pub(super) fn prepare_directory(&self, cluster: &Cluster) -> Result<Option<Arc<Directory>>> {
        let config = cluster.site.directory.as_ref();
        if !config.is_some_and(|config| matches!(config.source, DirectorySource::Upstream(_))) {
            ldap::discard_answers(&self.state_dir);
        }
        let Some(config) = config else {
            return Ok(None);
        };
        let tls = HeadCertificate::open(&self.state_dir, cluster, Timestamp::now())
            .and_then(HeadCertificate::into_config)
            .context("the head has no certificate for LDAP")?;
        self.ca
            .store(ca_certificate(&self.state_dir)?.map(Arc::new));
        let previous = self.directory.load_full();
        let (networks, state_dir) = (&cluster.site.networks, &self.state_dir);
        let directory = Directory::new(config, networks, tls, state_dir, previous.as_deref());
        Ok(Some(directory.into()))
    }
}

impl ldap::Host for Daemon {
    fn directory(&self) -> Option<Arc<Directory>> {
        self.directory.load_full()
    }
}
