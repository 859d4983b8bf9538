//! One inventory, with all that is derived from it. It is replaced whole.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::check::check;
use crate::inventory::{Cluster, Sources};
use crate::render::Templates;
use crate::services::dns::Zone;

pub struct View {
    pub sources: Sources,
    pub cluster: Arc<Cluster>,
    pub templates: Templates,
    pub zone: Arc<Zone>,
}

impl View {
    /// Also returns the warnings, rendered. This blocks.
    pub fn new(sources: Sources, state_dir: &Path) -> Result<(Self, String)> {
        let checked = check(&sources, state_dir);
        let diagnostics = checked.diagnostics.render(false);
        let Some((cluster, templates)) = checked.site else {
            bail!("the inventory has errors\n\n{}", diagnostics.trim_end());
        };
        let view = Self {
            sources,
            zone: Arc::new(Zone::new(&cluster)),
            cluster: Arc::new(cluster),
            templates,
        };
        Ok((view, diagnostics))
    }
}
