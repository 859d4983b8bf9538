//! Where a repo keeps its installer.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::lookup::FOLDER_TIMEOUT;
use super::runtime::runtime;
use super::snapshot::Snapshot;
use super::source_checks::CheckReason;
use super::treeinfo::{self, Treeinfo};
use super::{Mirror, path};
use crate::inventory::{Arch, Repo, RepoKind, RepoSource};

/// An installer's files, as paths inside one snapshot: for `/mirror/NAME@SNAPSHOT/PATH` (see
/// [`path::to_url`]) or for [`Mirror::local_file`].
#[derive(Clone, Debug, PartialEq)]
pub struct InstallerFiles {
    pub kernel: String,
    pub initrd: String,
    /// Those of shim, GRUB, yaboot and pxelinux that the tree has. Tell them by their file names.
    pub loaders: Vec<String>,
    /// What the initrd goes on to fetch, and must match it: Anaconda's second stage, or Debian's
    /// kernel modules.
    pub modules: Vec<String>,
}

/// The installer in a repo whose loaders are wanted.
#[derive(Clone)]
pub struct InstallerTree {
    pub repo: Repo,
    /// The snapshot's id, or `None` for the current one.
    pub snapshot: Option<String>,
    pub arch: Arch,
    pub release: Option<String>,
}

/// Each loader's path in the repo, and on this machine.
pub type Loaders = Vec<(String, PathBuf)>;

impl InstallerFiles {
    /// The files of Anaconda's tree in a folder as it is now, for a check that takes no snapshot.
    pub fn in_folder(folder: &Path, arch: Arch) -> Option<Self> {
        let mut trees = treeinfo::NAMES.iter();
        let tree = trees.find_map(|name| fs::read(folder.join(name)).ok())?;
        let mut files = anaconda(&Treeinfo::parse(&tree), arch)?;
        files.loaders.retain(|path| folder.join(path).is_file());
        Some(files)
    }
}

impl Mirror {
    /// Finds the installer from `.treeinfo` or Debian's layout, and fetches all its files, so that
    /// an upstream which has moved on is an error now and not on a node's console. Of several
    /// suites, `release` or else the first that has an installer is taken.
    pub fn installer_files(
        &self,
        repo: &Repo,
        snapshot: &Snapshot,
        arch: Arch,
        release: Option<&str>,
    ) -> Result<InstallerFiles> {
        let name = format!("{}@{}", repo.name, snapshot.id());
        let files = locate(snapshot, arch, release, |path| {
            self.local_file(repo, snapshot, path)
        })?;
        let mut files = files.with_context(|| {
            format!(
                "{name} has no installer for {}: no `.treeinfo` or Debian netboot folder names one",
                arch.rpm_name()
            )
        })?;
        let broken = &snapshot.summary.left_out.installers;
        ensure!(
            !broken.iter().any(|one| one == arch.debian_name()),
            "the installer of {name} is not whole, since upstream had no good index of its parts; `provision mirror list` says more"
        );
        let fetch = |path: &str| {
            self.local_file(repo, snapshot, path)
                .with_context(|| format!("the installer of {name} is not whole"))
        };
        // A `files` repo has no list to look in, so its upstream is asked.
        let unindexed = repo.kind == RepoKind::Files;
        files.loaders.retain(|path| {
            snapshot.lists(path) || (unindexed && matches!(fetch(path), Ok(Some(_))))
        });
        for path in [&files.kernel, &files.initrd]
            .into_iter()
            .chain(&files.loaders)
            .chain(&files.modules)
        {
            fetch(path)?.with_context(|| format!("the installer of {name} lacks {path}"))?;
        }
        Ok(files)
    }

    /// The loaders that are on the head now, and whether the tree is known to have no others. It
    /// asks nothing of the repo's source.
    pub fn loaders_at_hand(&self, tree: &InstallerTree) -> Result<(Loaders, bool)> {
        let name = &tree.repo.name;
        let Some(id) = tree.snapshot.clone().or(self.current_id(name)?) else {
            return Ok((Loaders::new(), false));
        };
        let (snapshot, mut whole) = (self.load(name, &id)?, true);
        let loaders = loaders(tree, &snapshot, |path| {
            let entry = self.entry(&snapshot, path)?;
            let may_exist =
                entry.is_some() || (tree.repo.kind == RepoKind::Files && snapshot.admits(path));
            let file = entry.map(|entry| self.artifacts.path(&entry.digest));
            let file = file.filter(|file| file.exists());
            whole &= file.is_some() || !may_exist;
            Ok(file)
        })?;
        Ok((loaders, whole))
    }

    /// Takes the first snapshot and fetches the loaders, if that is still to do.
    pub fn fetch_loaders(&self, tree: &InstallerTree) -> Result<Loaders> {
        let snapshot = self.snapshot(&tree.repo, tree.snapshot.as_deref())?;
        loaders(tree, &snapshot, |path| {
            self.local_file(&tree.repo, &snapshot, path)
        })
    }

    /// [`Self::fetch_loaders`] in the background, for the next node that asks.
    pub fn fetch_loaders_later(self: &Arc<Self>, tree: InstallerTree) {
        if !self.loader_fetches.lock().insert(tree.repo.name.clone()) {
            return;
        }
        let (mirror, name) = (self.clone(), tree.repo.name.clone());
        runtime().spawn(async move {
            let worker = mirror.clone();
            let fetched = runtime().spawn_blocking(move || worker.fetch_loaders(&tree));
            match fetched.await {
                Ok(Err(error)) => _ = mirror.report_fault(&name, &error),
                _ => mirror.fetched_a_file(&name),
            }
            mirror.loader_fetches.lock().remove(&name);
        });
    }

    /// Copies in a `dir` or an `iso` that is new or has changed. Does nothing for a `url`.
    pub fn follow_local_source(self: &Arc<Self>, repo: &Repo, client: Ipv4Addr) {
        if matches!(repo.source, RepoSource::Dir(_) | RepoSource::Iso(_))
            && !self.waits(&repo.name).hang()
        {
            let check = self.refresh(repo, client, CheckReason::Routine);
            // A failure is in the warnings.
            let _ = runtime().block_on(async { tokio::time::timeout(FOLDER_TIMEOUT, check).await });
        }
    }
}

/// Finds the installer's files in a snapshot. `file` gives a file of the snapshot as a path on this
/// machine.
fn locate(
    snapshot: &Snapshot,
    arch: Arch,
    release: Option<&str>,
    mut file: impl FnMut(&str) -> Result<Option<PathBuf>>,
) -> Result<Option<InstallerFiles>> {
    let in_tree = |path: &str| {
        format!("{}/{path}", snapshot.root(arch))
            .trim_start_matches('/')
            .to_owned()
    };
    let tree = (treeinfo::NAMES.iter()).find_map(|name| file(&in_tree(name)).transpose());
    Ok(match tree.transpose()? {
        Some(tree) => anaconda(&Treeinfo::parse(&fs::read(tree)?), arch).map(|mut files| {
            let paths = [&mut files.kernel, &mut files.initrd].into_iter();
            for path in paths.chain(&mut files.loaders).chain(&mut files.modules) {
                *path = in_tree(path);
            }
            files
        }),
        None => debian(snapshot, arch, release),
    })
}

fn loaders(
    tree: &InstallerTree,
    snapshot: &Snapshot,
    mut file: impl FnMut(&str) -> Result<Option<PathBuf>>,
) -> Result<Loaders> {
    let files = locate(snapshot, tree.arch, tree.release.as_deref(), &mut file)?;
    let mut loaders = Loaders::new();
    for path in files.into_iter().flat_map(|files| files.loaders) {
        if snapshot.lists(&path) || tree.repo.kind == RepoKind::Files {
            loaders.extend(file(&path)?.map(|local| (path, local)));
        }
    }
    Ok(loaders)
}

fn anaconda(tree: &Treeinfo, arch: Arch) -> Option<InstallerFiles> {
    let section = format!("images-{}", arch.rpm_name());
    let loaders: &[&str] = match arch {
        Arch::X86_64 => &["EFI/BOOT/BOOTX64.EFI", "EFI/BOOT/grubx64.efi"],
        Arch::Aarch64 => &["EFI/BOOT/BOOTAA64.EFI", "EFI/BOOT/grubaa64.efi"],
        Arch::Ppc64 => &["ppc/chrp/yaboot"],
        Arch::Ppc64le => &["boot/grub/powerpc-ieee1275/core.elf"],
    };
    Some(InstallerFiles {
        kernel: tree.path(&section, "kernel")?,
        initrd: tree.path(&section, "initrd")?,
        loaders: loaders.iter().map(|path| (*path).to_owned()).collect(),
        modules: tree.stage2().collect(),
    })
}

fn debian(snapshot: &Snapshot, arch: Arch, release: Option<&str>) -> Option<InstallerFiles> {
    let arch = arch.debian_name();
    let suites = snapshot.summary.suites.iter().map(String::as_str);
    let named = release.filter(|release| suites.clone().any(|suite| suite == *release));
    let mut suites = suites.filter(|suite| named.is_none_or(|named| named == *suite));
    suites.find_map(|suite| {
        let folder = format!(
            "dists/{suite}/main/installer-{arch}/current/images/netboot/debian-installer/{arch}"
        );
        let present =
            |name: &str| Some(format!("{folder}/{name}")).filter(|path| snapshot.lists(path));
        let loaders = [
            "bootnetx64.efi",
            "grubx64.efi",
            "bootnetaa64.efi",
            "grubaa64.efi",
            "pxelinux.0",
        ];
        let modules = snapshot.files.keys().filter(|file| {
            let name = path::split(file).1;
            name.contains("-modules-") && name.ends_with(&format!("_{arch}.udeb"))
        });
        Some(InstallerFiles {
            kernel: present("linux").or_else(|| present("vmlinux"))?,
            initrd: present("initrd.gz")?,
            loaders: loaders.into_iter().filter_map(present).collect(),
            modules: modules.cloned().collect(),
        })
    })
}

/// Where the tree may have loaders. No index lists them.
pub(super) fn tree_loaders(tree: &Treeinfo) -> Vec<String> {
    let installers = Arch::ALL
        .into_iter()
        .filter_map(|arch| anaconda(tree, arch));
    installers.flat_map(|files| files.loaders).collect()
}
