//! Building an image from packages, with mmdebstrap or dnf.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use super::apt_sources::{AptSources, apt_settings};
use super::build_root::BuildRoot;
use super::recipe::Recipe;
use super::store::Origin;
use super::{BuildRepos, Image, Images, Secrets, pick};
use crate::inventory::{Cluster, ImageRef, PackageFormat};

/// The newest build of the image if it has what the inventory asks for, from the snapshots in
/// `repos`, and otherwise a new one. An imported image is never built.
pub fn ensure_built(
    cluster: &Cluster,
    name: &str,
    images: &Images,
    repos: &BuildRepos,
    force: bool,
    secrets: Secrets,
) -> Result<Image> {
    let recipe = Recipe::new(cluster, name)?;
    let (digest, snapshots) = (recipe.digest(), repos.snapshots());
    let wanted = ImageRef {
        name: name.to_owned(),
        pin: None,
    };
    let newest = || -> Result<Option<Image>> { Ok(pick(&images.list()?, &wanted).ok().cloned()) };
    if recipe.imported {
        return newest()?.with_context(|| {
            format!("it is `imported`; run `provision image import {name} SOURCE`")
        });
    }
    let fits = |image: &Image| !force && image.recipe == digest && image.snapshots == snapshots;
    if let Some(image) = newest()?.filter(fits) {
        return Ok(image);
    }
    let mut work = BuildRoot::new(images)?;
    // The build that we waited for may have been this one.
    if let Some(image) = newest()?.filter(fits) {
        return Ok(image);
    }
    let (tool, install): (_, Bootstrap) = match recipe.facts.family.format {
        PackageFormat::Deb => ("mmdebstrap", with_mmdebstrap),
        PackageFormat::Rpm => ("dnf", with_dnf),
    };
    let found = Command::new(tool).arg("--version").output();
    found.with_context(|| format!("cannot run {tool}; run `apt-get install {tool}`"))?;

    eprintln!("building the image {name}, which takes a few minutes");
    if let Some(edited) = newest()?.filter(|image| image.parent.is_some()) {
        let hash = edited.hash;
        eprintln!("  note: it will not have what was changed by hand in {name}@{hash}");
    }
    let share = work.new_share()?;
    repos.write(&recipe.release, Recipe::ARCH, &share, &share)?;
    install(&mut work, &recipe, repos)?;
    let origin = Origin {
        snapshots,
        ..Origin::default()
    };
    work.complete(&recipe, &digest, origin, secrets)
}

/// Installs a recipe's packages into an empty tree.
type Bootstrap = fn(&mut BuildRoot, &Recipe, &BuildRepos) -> Result<()>;

fn with_dnf(work: &mut BuildRoot, recipe: &Recipe, _: &BuildRepos) -> Result<()> {
    let mut words = vec!["sh", "dnf.sh", &recipe.release];
    words.extend(recipe.packages.iter().map(String::as_str));
    work.run(&words)
}

fn with_mmdebstrap(work: &mut BuildRoot, recipe: &Recipe, repos: &BuildRepos) -> Result<()> {
    let has_firmware = if repos.0.is_empty() {
        let sources = AptSources::of_head(&recipe.release)?;
        work.proxied = true;
        fs::write(work.path("share/sources.list"), sources.for_build())?;
        fs::write(work.path("node-sources.list"), sources.for_nodes())?;
        fs::write(work.path("apt.conf"), apt_settings()?)?;
        sources.have_firmware()
    } else {
        // An install points the node at the head.
        fs::write(work.path("node-sources.list"), "")?;
        fs::write(work.path("apt.conf"), "Acquire::Retries \"3\";\n")?;
        repos.has_firmware()
    };
    let mut packages: Vec<_> = recipe.packages.iter().map(String::as_str).collect();
    if has_firmware {
        packages.extend(recipe.facts.firmware.split_whitespace());
    } else {
        eprintln!(
            "  note: its sources lack non-free-firmware, which some Broadcom and QLogic cards need"
        );
    }
    work.run(&["sh", "bootstrap.sh", &recipe.release, &packages.join(",")])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::NewImage;
    use crate::image::recipe::tests::cluster;
    use crate::inventory::Arch;

    #[test]
    fn a_build_is_reused_until_the_inventory_needs_other_packages() {
        let state = tempfile::tempdir().unwrap();
        let (images, file) = (Images::new(state.path()), state.path().join("file"));
        fs::write(&file, "").unwrap();
        let digest = |settings| {
            Recipe::new(&cluster(settings, ""), "base")
                .unwrap()
                .digest()
        };
        let new = NewImage {
            name: "base",
            arch: Arch::X86_64,
            recipe: &digest("cpus: 2"),
            unpacked_size: 0,
            kernel: &file,
            initrd: &file,
            root: &file,
        };
        let built = images.add(&new).unwrap();
        assert_eq!(digest("cpus: 4"), built.recipe);
        assert_ne!(digest("packages: [htop]"), built.recipe);
        let (cluster, repos) = (cluster("cpus: 4", ""), BuildRepos::default());
        let reused = ensure_built(&cluster, "base", &images, &repos, false, Secrets::Refuse);
        assert_eq!(reused.unwrap(), built);
    }
}
