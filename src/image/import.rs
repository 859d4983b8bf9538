//! An image from a container archive, a tarball or a folder.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::build_root::BuildRoot;
use super::emulation::{ELF_START, arch_of_program};
use super::layer::Unpacker;
use super::recipe::{Recipe, arches, declared};
use super::store::Origin;
use super::tree::{inside, remove};
use super::{Image, Images, Secrets, container, needs};
use crate::inventory::{Arch, Cluster};

/// Makes builds of the image `name` from `source`. Of an archive for several processors, it takes the
/// images for `arch`, or else for those that the inventory needs.
pub fn import(
    cluster: &Cluster,
    name: &str,
    arch: Option<Arch>,
    images: &Images,
    source: &Path,
    secrets: Secrets,
) -> Result<Vec<Image>> {
    ensure!(
        declared(&cluster.site, name)?.imported,
        "the next build would replace it; give the image `imported: true` in the inventory"
    );
    let wanted = arch.map_or_else(|| arches(&cluster.site, name), |arch| vec![arch]);
    let source = source.canonicalize()?;
    let mut work = BuildRoot::new(images)?;
    ensure!(
        !work.path("").starts_with(&source),
        "the state folder is inside it"
    );
    let mut unpacker = Unpacker::default();
    let (unpacked, tree) = (work.path("unpacked"), work.path("tree"));
    let folder = if source.is_dir() {
        &source
    } else {
        fs::create_dir(&unpacked)?;
        ensure!(
            unpacker.unpack(File::open(&source)?, &unpacked)?,
            "it lacks the end of a tar archive, so it was cut short; make or copy it again"
        );
        &unpacked
    };
    let complete = |work: &mut BuildRoot| -> Result<Image> {
        // What a tree lacks says more than that its processor is unknown.
        let found = inside(&tree, || match arch_of_tree() {
            Some(found) => Ok(found),
            None => needs::check(false).and(Err(anyhow!(
                "its programs are for none of the processors that an `arch` can name"
            ))),
        })?;
        if let Some(arch) = arch.filter(|arch| *arch != found) {
            bail!("it is for {found}, and not for {arch}");
        } else if !wanted.contains(&found) {
            eprintln!("note: it is for {found}, and no system uses `{name}` with that `arch`");
        }
        let recipe = Recipe::new(cluster, name, found)?;
        work.set_arch(found)?;
        work.complete(&recipe, &recipe.digests(&[]).1, Origin::default(), secrets)
    };
    let Some(containers) = inside(folder, || container::layers(&wanted))? else {
        if source.is_dir() {
            let root = root_of(folder)?.join(".");
            let copy = [
                "cp",
                "--archive",
                "--one-file-system",
                "--no-preserve=context",
            ]
            .map(Path::new);
            work.run(&[&copy[..], &[&root, &tree]].concat())?;
        } else {
            fs::rename(root_of(folder)?, &tree)?;
        }
        return Ok(vec![complete(&mut work)?]);
    };
    let mut builds = Vec::new();
    for layers in containers {
        remove(&tree)?;
        fs::create_dir(&tree)?;
        for (number, layer) in (1..).zip(layers) {
            let applied = unpacker.unpack(layer, &tree);
            applied.with_context(|| format!("layer {number}"))?;
        }
        builds.push(complete(&mut work)?);
    }
    Ok(builds)
}

/// The processor of the tree's init or shell. Call it inside the tree.
fn arch_of_tree() -> Option<Arch> {
    let programs = [
        "/usr/lib/systemd/systemd",
        "/lib/systemd/systemd",
        "/bin/sh",
    ];
    let mut programs = programs.into_iter().filter(|it| Path::new(it).is_file());
    programs.find_map(|program| {
        let mut start = [0; ELF_START];
        File::open(program).ok()?.read_exact(&mut start).ok()?;
        arch_of_program(start)
    })
}

/// The system's root in `folder`. Warewulf keeps it in `rootfs`, and a tarball often has one folder
/// at its top.
fn root_of(folder: &Path) -> Result<std::path::PathBuf> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            folders.push(entry.path());
        }
    }
    Ok(match &folders[..] {
        [only] if only.join("usr").symlink_metadata().is_ok() => only.clone(),
        _ => folder.to_owned(),
    })
}
