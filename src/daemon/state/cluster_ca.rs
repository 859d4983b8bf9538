//! The certificate that nodes are given to trust the head by.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use arc_swap::ArcSwapOption;

use crate::trust::ca_certificate;

/// The cluster CA's certificate, once a service has needed one.
#[derive(Default)]
pub struct ClusterCa(ArcSwapOption<String>);

impl ClusterCa {
    pub fn get(&self) -> Option<Arc<String>> {
        self.0.load_full()
    }

    /// Reads it from the state folder. This blocks.
    pub fn load(&self, state_dir: &Path) -> Result<()> {
        self.0.store(ca_certificate(state_dir)?.map(Arc::new));
        Ok(())
    }
}
