//! Adding an Anaconda tree's installer to a snapshot.

use anyhow::Result;

use super::digest::Digest;
use super::draft::SnapshotDraft;
use super::installer;
use super::path::clean;
use super::snapshot::Entry;
use super::treeinfo::{NAMES, Treeinfo};

/// Adds the tree's installer, if it is one.
pub fn add_tree(draft: &mut SnapshotDraft) -> Result<Option<Treeinfo>> {
    let mut found = NAMES
        .iter()
        .filter_map(|name| Some(draft.peek(name).transpose()?.map(|bytes| (name, bytes))));
    let Some((name, bytes)) = found.next().transpose()? else {
        return Ok(None);
    };
    let tree = Treeinfo::parse(&bytes);
    draft.keep(name, &bytes)?;
    draft.open = draft.upstream.is_some();

    let boot_files = tree
        .under("images-")
        .filter(|(key, _)| matches!(*key, "kernel" | "initrd"));
    let needed: Vec<_> = boot_files
        .filter_map(|(_, path)| clean(path))
        .chain(tree.stage2())
        .chain(installer::tree_loaders(&tree))
        .collect();
    for (path, checksum) in tree.under("checksums") {
        // `repomd.xml` is read by itself, and is often made again after the tree.
        let path = clean(path).filter(|path| !path.contains("repodata/"));
        if let (Some(path), Ok(digest)) = (path, Digest::try_from(checksum.to_owned())) {
            let optional = !needed.contains(&path);
            draft.list(
                path,
                Entry {
                    optional,
                    ..Entry::new(digest, None)
                },
            )?;
        }
    }
    for path in needed {
        if !draft.files.contains_key(&path) {
            draft.fetch_unlisted(&path)?;
        }
    }
    Ok(Some(tree))
}
