//! Images that could never be built or imported for the systems and nodes that use them.

use std::path::Path;

use crate::image::{self, Images, Recipe};
use crate::inventory::{Arch, Cluster, Diagnostics, Installer};

pub fn check(cluster: &Cluster, state_dir: &Path, diagnostics: &mut Diagnostics) {
    for name in cluster.site.images.keys() {
        let mut arches = image::arches(&cluster.site, name).into_iter();
        let error = arches.find_map(|arch| {
            let error = Recipe::new(cluster, name, arch).err();
            error.filter(|_| !is_built_elsewhere(name, arch, state_dir))
        });
        if let Some(error) = error {
            diagnostics.refusal(
                format!("the image `{name}` cannot be made: {error:#}"),
                "change the image or what uses it; a distribution's own installer serves every `arch`",
            );
        }
    }
    for (name, image) in &cluster.site.images {
        let mut installers = cluster.site.systems.values().map(|it| &it.installer);
        let is_used = installers.any(|it| matches!(it, Installer::Image(it) if it.name == *name));
        if is_used && !image.tells_its_family() {
            let name = image.import.as_ref().unwrap_or(name);
            diagnostics.refusal(
                format!("the `release` of the imported image `{name}` does not say whether it is like Debian or like Red Hat"),
                "write `debian` or `ubuntu` before it, or for Red Hat's family only its number, as in `release: '7'`",
            );
        }
    }
}

/// Whether the store has a build for POWER that `provision image` did not make.
fn is_built_elsewhere(name: &str, arch: Arch, state_dir: &Path) -> bool {
    let images = Images::new(state_dir);
    let mut builds = images.list().unwrap_or_default().into_iter();
    let is_ours = |hash: &str| images.contents(hash).is_ok_and(|it| !it.files.is_empty());
    arch.is_power() && builds.any(|it| it.name == name && it.arch == arch && !is_ours(&it.hash))
}
