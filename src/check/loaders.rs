//! Whether each node's loader is at hand, and can take what it will be given.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::likeness::Likeness;
use crate::boot::{BootPlatform, LoaderFile, LoaderSet, Obstacle, TreeLoaders, site_file};
use crate::image::{self, Images, Part};
use crate::inventory::{Cluster, Diagnostics, Installer, Loader, RepoKind, RepoSource};
use crate::lifecycle::Delivery;
use crate::mirror::InstallerFiles;
use crate::nodeset::fold;
use crate::render::Templates;

/// What is known of one platform without asking any other machine.
struct Findings {
    loaders: LoaderSet,
    missing: Vec<Obstacle>,
    unloadable: Option<Obstacle>,
}

pub fn check(
    cluster: &Cluster,
    templates: &Templates,
    state_dir: &Path,
    diagnostics: &mut Diagnostics,
) {
    let (mut platforms, mut sound) = (HashMap::new(), HashSet::new());
    let mut warnings: BTreeMap<Obstacle, Vec<&str>> = BTreeMap::new();
    let mut errors = warnings.clone();
    for node in cluster.nodes() {
        let Some(platform) = BootPlatform::of(cluster, node) else {
            continue;
        };
        let found = platforms.entry((&platform.system.name, platform.firmware));
        let found = found.or_insert_with(|| examine(platform, state_dir));
        for obstacle in found.missing.iter().cloned() {
            warnings.entry(obstacle).or_default().push(&node.name);
        }
        // Only yaboot has limits, which alike nodes meet or miss together.
        let likeness = (platform.loader() == Loader::Yaboot).then(|| Likeness::of(cluster, node));
        let mut unreadable = None;
        if let Some(likeness) = likeness.filter(|likeness| !sound.contains(likeness)) {
            let read = || found.loaders.check_config(cluster, node, templates, None);
            let (read, is_sites) = Templates::involving_sites(read);
            sound.extend((read.is_ok() && !is_sites).then_some(likeness));
            unreadable = read.err();
        }
        for obstacle in unreadable.into_iter().chain(found.unloadable.clone()) {
            errors.entry(obstacle).or_default().push(&node.name);
        }
    }
    // Only a warning, so that an inventory can be checked away from its head.
    for (Obstacle { problem, fix }, nodes) in warnings {
        diagnostics.warning(
            format!("{problem}, so {} cannot be installed", fold(nodes)),
            fix,
        );
    }
    // A file in a tree may change under a daemon, which must still start.
    for (Obstacle { problem, fix }, nodes) in errors {
        diagnostics.refusal(format!("for {}: {problem}", fold(nodes)), fix);
    }
}

fn examine(platform: BootPlatform, state_dir: &Path) -> Findings {
    let system = platform.system;
    let repo = platform.site.repos_of(system).next();
    let tree = repo.and_then(|repo| match &repo.source {
        RepoSource::Dir(folder) => Some((folder, InstallerFiles::in_folder(folder, system.arch)?)),
        _ => None,
    });
    let mut loaders = TreeLoaders::new();
    if let Some((folder, files)) = &tree {
        loaders.extend((files.loaders.iter()).map(|path| (path.clone(), folder.join(path))));
    }
    let loaders = LoaderSet::gather(platform, &loaders);

    let unseen_tree = repo.is_some_and(|repo| !matches!(repo.source, RepoSource::Dir(_)))
        && match system.installer {
            Installer::Image(_) => repo.is_some_and(|repo| repo.kind == RepoKind::Rpm),
            Installer::Kickstart | Installer::Preseed => true,
            _ => false,
        };
    let may_come = |file: &LoaderFile| unseen_tree && file.comes_with_installers();
    let missing = loaders.missing.iter().filter(|(file, _)| !may_come(file));
    let in_tree = |file| {
        let (folder, files) = tree.as_ref()?;
        Some(folder.join(match file {
            Delivery::Kernel => &files.kernel,
            Delivery::Initrd => &files.initrd,
        }))
    };
    let part = |file| own_part(platform, state_dir, file).or_else(|| in_tree(file));
    Findings {
        missing: missing.map(|(_, obstacle)| obstacle.clone()).collect(),
        unloadable: loaders.check_files(part).err(),
        loaders,
    }
}

/// The kernel or initrd of a system's image, or the one that it names below `files`.
fn own_part(platform: BootPlatform, state_dir: &Path, file: Delivery) -> Option<PathBuf> {
    let system = platform.system;
    let (part, named) = match file {
        Delivery::Kernel => (Part::Kernel, &system.kernel),
        Delivery::Initrd => (Part::Initrd, &system.initrd),
    };
    let Installer::Image(wanted) = &system.installer else {
        return site_file(platform.site, named.as_ref()?);
    };
    let images = Images::new(state_dir);
    let builds = images.list().ok()?;
    Some(images.path(
        &image::pick_for(&builds, wanted, system.arch).ok()?.hash,
        part,
    ))
}
