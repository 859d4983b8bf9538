//! Images that could never be built or imported for the systems and nodes that use them.

use std::path::Path;

use crate::image::{self, Images, Recipe};
use crate::inventory::{Cluster, Diagnostics, Installer};

pub fn check(cluster: &Cluster, state_dir: &Path, diagnostics: &mut Diagnostics) {
    for name in cluster.site.images.keys() {
        if let Err(error) = Recipe::new(cluster, name)
            && !is_built_elsewhere(cluster, name, state_dir)
        {
            diagnostics.refusal(
                format!("the image `{name}` cannot be made: {error:#}"),
                "change the image or what uses it; a distribution's own installer serves every `arch`, and writes rpm systems to disks",
            );
        }
    }
}

/// Whether its systems are all for another processor, and the store has their builds.
fn is_built_elsewhere(cluster: &Cluster, name: &str, state_dir: &Path) -> bool {
    let builds = Images::new(state_dir).list().unwrap_or_default();
    let systems = cluster.site.systems.values();
    let built = systems.filter_map(|system| match &system.installer {
        Installer::Image(wanted) if wanted.name == name => {
            let build = image::pick(&builds, wanted);
            Some(system.arch != Recipe::ARCH && build.is_ok_and(|it| it.arch == system.arch))
        }
        _ => None,
    });
    built.reduce(|all, one| all && one) == Some(true)
}
