//! Building an image from packages, with mmdebstrap or dnf.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use super::recipe::Recipe;
use super::sources::{Sources, apt_settings};
use super::store::Origin;
use super::workshop::Workshop;
use super::{Image, Images, Secrets, Supply, pick};
use crate::inventory::{Cluster, ImageRef};

/// For NICs and storage controllers. Debian keeps it in a component that not every head has.
const FIRMWARE: [&str; 5] = [
    "firmware-bnx2",
    "firmware-bnx2x",
    "firmware-misc-nonfree",
    "firmware-qlogic",
    "firmware-realtek",
];

/// The newest build of the image if it has what the inventory asks for, from the snapshots in
/// `supply`, and otherwise a new one. An imported image is never built.
pub fn ensure_built(
    cluster: &Cluster,
    name: &str,
    images: &Images,
    supply: &Supply,
    force: bool,
    secrets: Secrets,
) -> Result<Image> {
    let recipe = Recipe::new(cluster, name)?;
    let (digest, snapshots) = (recipe.digest(), supply.snapshots());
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
    let mut work = Workshop::new(images)?;
    // The build that we waited for may have been this one.
    if let Some(image) = newest()?.filter(fits) {
        return Ok(image);
    }
    let tool = if recipe.rpm { "dnf" } else { "mmdebstrap" };
    let found = Command::new(tool).arg("--version").output();
    found.with_context(|| format!("cannot run {tool}; run `apt-get install {tool}`"))?;

    eprintln!("building the image {name}, which takes a few minutes");
    if let Some(edited) = newest()?.filter(|image| image.parent.is_some()) {
        let hash = edited.hash;
        eprintln!("  note: it will not have what was changed by hand in {name}@{hash}");
    }
    let share = work.new_share()?;
    supply.write(&recipe.release, &share, &share)?;
    if recipe.rpm {
        let mut words = vec!["sh", "dnf.sh", &recipe.release];
        words.extend(recipe.packages.iter().map(String::as_str));
        work.run(&words)?;
    } else {
        bootstrap(&mut work, &recipe, supply)?;
    }
    let origin = Origin {
        snapshots,
        ..Origin::default()
    };
    work.complete(&recipe, &digest, origin, secrets)
}

fn bootstrap(work: &mut Workshop, recipe: &Recipe, supply: &Supply) -> Result<()> {
    let has_firmware = if supply.0.is_empty() {
        let sources = Sources::of_head(&recipe.release)?;
        work.proxied = true;
        fs::write(work.path("share/sources.list"), sources.for_build())?;
        fs::write(work.path("node-sources.list"), sources.for_nodes())?;
        fs::write(work.path("apt.conf"), apt_settings()?)?;
        sources.have_firmware()
    } else {
        // An install points the node at the head.
        fs::write(work.path("node-sources.list"), "")?;
        fs::write(work.path("apt.conf"), "Acquire::Retries \"3\";\n")?;
        supply.has_firmware()
    };
    let mut packages: Vec<_> = recipe.packages.iter().map(String::as_str).collect();
    if has_firmware {
        packages.extend(FIRMWARE);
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
        let (cluster, supply) = (cluster("cpus: 4", ""), Supply::default());
        let reused = ensure_built(&cluster, "base", &images, &supply, false, Secrets::Refuse);
        assert_eq!(reused.unwrap(), built);
    }
}
