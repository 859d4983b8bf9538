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
    for (name, image) in &cluster.site.images {
        let mut installers = cluster.site.systems.values().map(|it| &it.installer);
        let is_used = installers.any(|it| matches!(it, Installer::Image(it) if it.name == *name));
        if is_used && !image.tells_its_family() {
            diagnostics.refusal(
                format!("the `release` of the imported image `{name}` does not say whether it is like Debian or like Red Hat"),
                "write `debian` or `ubuntu` before it, or for Red Hat's family only its number, as in `release: '7'`",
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
