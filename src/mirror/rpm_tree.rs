//! Adding an Anaconda tree to a snapshot: its installer, and the repos of its variants.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::digest::Digest;
use super::draft::SnapshotDraft;
use super::path::{below, clean, resolve, to_url, within};
use super::snapshot::Entry;
use super::treeinfo::{self, NAMES, Treeinfo};
use super::upstream::may_mean_absent;
use super::{installer, rpm};
use crate::text::printable;

const VARIANTS_LIMIT: usize = 32;

/// Adds the tree at the draft's `root`, if it is one. Returns the folders whose repos it has added.
pub fn add_tree(draft: &mut SnapshotDraft) -> Result<Option<BTreeSet<String>>> {
    for name in NAMES {
        let path = below(&draft.root, name)?;
        let bytes = match draft.peek(&path) {
            Ok(Some(bytes)) => bytes,
            Ok(None) => continue,
            // Most repos are no tree, and servers have many ways to say that they lack a file.
            Err(error) if may_mean_absent(&error) => {
                draft.leave_out(error.context(path));
                continue;
            }
            Err(error) => return Err(error),
        };
        let tree = Treeinfo::parse(&bytes);
        draft.open = draft.upstream.is_some();
        add_installer(draft, &tree)?;
        let (mut added, mut changes) = (BTreeSet::new(), BTreeMap::new());
        for (at, (id, written)) in tree.variants().enumerate() {
            let folder = match at < VARIANTS_LIMIT {
                true => add_variant(draft, id, written, &mut added),
                false => Ok(None),
            };
            let id_shown = printable(id, 80);
            let folder = folder.with_context(|| format!("its variant {id_shown}"))?;
            if folder.is_none() {
                draft.leave_out(format!(
                    "the variant {id_shown} has no repo at `{}`; if nodes need its packages, declare it as a repo of its own",
                    printable(written, 200)
                ));
            }
            if folder.is_none() || folder != clean(written) {
                changes.insert(id.to_owned(), folder);
            }
        }
        draft.keep(&path, &treeinfo::edited(&bytes, &changes))?;
        return Ok(Some(added));
    }
    Ok(None)
}

/// Adds a variant's repo, and returns its folder in the tree. One that upstream has beside the tree
/// gets a folder named for it, as on a DVD.
fn add_variant(
    draft: &mut SnapshotDraft,
    id: &str,
    written: &str,
    added: &mut BTreeSet<String>,
) -> Result<Option<String>> {
    let (mut inside, root) = (resolve("", written), draft.root.clone());
    if let (None, Some(upstream)) = (&inside, &draft.upstream) {
        let origin = format!("./{}/", to_url(written.trim_end_matches('/')));
        let is_name = id
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        inside = upstream.inside(&root, &origin);
        if inside.is_none() && is_name && !id.is_empty() && !written.contains("://") {
            let folder = below(&root, id)?;
            if draft
                .files
                .keys()
                .any(|path| within(&folder, path).is_some())
            {
                return Ok(None);
            }
            draft.outside.push((folder, origin));
            inside = Some(id.to_owned());
        }
    }
    let Some(inside) = inside else {
        return Ok(None);
    };
    let folder = below(&root, &inside)?;
    if !added.contains(&folder) && !rpm::add_repo(draft, &folder)? {
        draft.outside.retain(|(other, _)| *other != folder);
        return Ok(None);
    }
    added.insert(folder);
    Ok(Some(inside))
}

fn add_installer(draft: &mut SnapshotDraft, tree: &Treeinfo) -> Result<()> {
    let boot_files = tree
        .under("images-")
        .filter(|(key, _)| matches!(*key, "kernel" | "initrd"));
    let needed: Vec<_> = boot_files
        .filter_map(|(_, path)| clean(path))
        .chain(tree.stage2())
        .chain(installer::tree_loaders(tree))
        .filter_map(|path| below(&draft.root, &path).ok())
        .collect();
    for (path, checksum) in tree.under("checksums") {
        // `repomd.xml` is read by itself, and is often made again after the tree.
        let path = below(&draft.root, path)
            .ok()
            .filter(|path| !path.contains("repodata/"));
        if let (Some(path), Ok(digest)) = (path, Digest::try_from(checksum.to_owned())) {
            let optional = !needed.contains(&path);
            let entry = Entry {
                optional,
                ..Entry::new(digest, None)
            };
            if !draft.list(path.clone(), entry)? && !optional {
                draft.absent.push(path);
            }
        }
    }
    for path in needed {
        if !draft.files.contains_key(&path) {
            draft.fetch_unlisted(&path)?;
        }
    }
    Ok(())
}
