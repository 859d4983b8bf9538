//! Checks of the whole site, which `check`, `apply` and `serve` share.

mod batch_nodes;
pub mod doctor;
mod host;
mod images;
mod installers;
mod likeness;
mod loaders;
mod templates;

use std::path::Path;

use crate::batch;
use crate::inventory::{Cluster, Diagnostics, Sources, compile};
use crate::render::Templates;

pub use templates::LATE_HOOK;

/// The result of checking a site.
pub struct Checked {
    /// The site, ready to serve. `None` if there is any error but refusals.
    pub site: Option<(Cluster, Templates)>,
    pub diagnostics: Diagnostics,
}

/// Compiles the inventory, and checks it against its templates, loaders, images and batch system.
pub fn check(sources: &Sources, state_dir: &Path) -> Checked {
    let compiled = compile(sources, state_dir);
    let mut diagnostics = compiled.diagnostics;
    let templates = templates::load(sources, compiled.cluster.as_ref(), &mut diagnostics);
    let site = compiled.cluster.zip(templates);
    if let Some((cluster, templates)) = &site {
        templates::render_all(cluster, templates, &mut diagnostics);
        loaders::check(cluster, templates, state_dir, &mut diagnostics);
        images::check(cluster, state_dir, &mut diagnostics);
        installers::check(cluster, &mut diagnostics);
        if let Ok(scheduler) = batch::scheduler(cluster) {
            scheduler.check(cluster, &mut diagnostics);
        }
        batch_nodes::check(cluster, &mut diagnostics);
        host::check(cluster, &mut diagnostics);
    }
    Checked {
        site: site.filter(|_| diagnostics.can_be_served()),
        diagnostics,
    }
}
