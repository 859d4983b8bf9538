//! Which repos, suites and processors a snapshot has.

use std::collections::{BTreeMap, BTreeSet};

use super::compression::without_ending;
use super::path::{below, clean, within};
use super::treeinfo::{NAMES, Treeinfo};
use crate::inventory::{Arch, Repo, RepoLayout};

/// The little that a client must be told of a snapshot's files.
#[derive(Default)]
pub struct Shape {
    pub processors: Vec<String>,
    /// By root, the folders below it that nodes are to use.
    variants: BTreeMap<String, Vec<String>>,
    /// Debian's indexes by architecture and `SUITE/COMPONENT`, and whether their packages are listed.
    indexes: BTreeMap<String, BTreeMap<String, bool>>,
}

impl Shape {
    /// `files` has each path and whether the snapshot needs that file.
    pub fn of<'a>(
        processors: &[String],
        files: impl Iterator<Item = (&'a str, bool)>,
        read: impl Fn(&str) -> Option<Vec<u8>>,
    ) -> Self {
        let (mut shape, mut folders) = (Self::default(), BTreeSet::new());
        for (path, is_needed) in files {
            let folder = path.strip_suffix("repodata/repomd.xml");
            folders.extend(
                folder
                    .filter(|it| it.is_empty() || it.ends_with('/'))
                    .and_then(clean),
            );
            let index = path.strip_prefix("dists/").map(without_ending);
            let index =
                index.and_then(|index| index.strip_suffix("/Packages")?.rsplit_once("/binary-"));
            if let Some((source, arch)) = index {
                let sources = shape.indexes.entry(arch.to_owned()).or_default();
                *sources.entry(source.to_owned()).or_default() |= is_needed;
            }
        }
        let top = processors.is_empty().then_some("");
        for root in processors.iter().map(String::as_str).chain(top) {
            let tree = NAMES.iter().find_map(|name| read(&below(root, name).ok()?));
            let tree = Treeinfo::parse(&tree.unwrap_or_default());
            let named =
                BTreeSet::from_iter(tree.variants().filter_map(|(_, folder)| clean(folder)));
            let all = folders.iter().filter_map(|folder| within(root, folder));
            let all = Vec::from_iter(all.filter(|folder| is_plain(folder)).map(String::from));
            let mut chosen = all.clone();
            chosen.retain(|folder| folder.is_empty() || named.contains(folder));
            shape.variants.insert(
                root.to_owned(),
                if chosen.is_empty() { all } else { chosen },
            );
        }
        shape.processors = processors.to_vec();
        shape
    }

    /// Whether upstream has Debian's indexes for the processor, and the snapshot took none of them.
    pub fn passed_over(&self, arch: Arch) -> bool {
        let sources = self.indexes.get(arch.debian_name());
        sources.is_some_and(|sources| !sources.values().any(|taken| *taken))
    }

    pub fn layout(&self, repo: &Repo, arch: Arch, release: Option<&str>) -> RepoLayout {
        let mut layout = repo.expected_layout(arch, release, true);
        layout.root = match self.processors.is_empty() {
            true => String::new(),
            false => arch.rpm_name().to_owned(),
        };
        if let Some(variants) = self
            .variants
            .get(&layout.root)
            .filter(|all| !all.is_empty())
        {
            layout.variants.clone_from(variants);
        }
        let ours = [arch.debian_name(), "all"].map(|arch| self.indexes.get(arch));
        let ours = BTreeSet::from_iter(ours.into_iter().flatten().flat_map(BTreeMap::keys));
        layout.sources.retain_mut(|(suite, components)| {
            let is_its = |source: &String| within(suite, source).is_some();
            let mut there = components.clone();
            there.retain(|component| ours.contains(&format!("{suite}/{component}")));
            if !there.is_empty() {
                *components = there;
                return true;
            }
            // A repo for other processors is left out. For any other lack, apt names what is wrong.
            let for_others = self.indexes.values().flat_map(BTreeMap::keys).any(is_its)
                && !ours.iter().any(|source| is_its(source));
            !for_others && !repo.is_default_pocket(suite)
        });
        layout
    }
}

/// Whether a folder's name can stand as it is in a URL, and in the name of one of dnf's repos.
fn is_plain(folder: &str) -> bool {
    (folder.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
}
