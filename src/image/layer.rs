//! Unpacking a tar archive over a tree, as one layer of a container image.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tar::{Archive, Entry};

use super::acl;
use super::tree::{inside, remove};

const MOST_BYTES: u64 = 128 << 30;
const MOST_FILES: u64 = 4_000_000;
const XZ_MEMORY_KIB: u32 = 256 << 10;

/// What the archives of one import have unpacked to so far.
#[derive(Default)]
pub struct Unpacker {
    bytes: u64,
    files: u64,
}

impl Unpacker {
    /// Unpacks `file` over `tree`, and returns whether the archive has its end mark, which some
    /// makers of layers leave out.
    pub fn unpack(&mut self, file: File, tree: &Path) -> Result<bool> {
        inside(tree, || {
            let mut archive = Archive::new(decompressed(file)?);
            archive.set_preserve_permissions(true);
            archive.set_preserve_ownerships(true);
            let mut written = HashSet::new();
            for entry in archive.entries()? {
                let mut entry = entry.map_err(damaged)?;
                self.bytes = self.bytes.saturating_add(entry.size());
                self.files += 1;
                ensure!(
                    self.bytes <= MOST_BYTES && self.files <= MOST_FILES,
                    "it unpacks to more than 128 GiB or 4 million files"
                );
                let path = rooted(&entry.path()?)?;
                apply(&mut entry, &path, &mut written)
                    .with_context(|| format!("cannot unpack {path:?}"))?;
            }
            // The compression's checksum comes last.
            let mut rest = archive.into_inner().take(1 << 30);
            // The mark is two blocks of zeros, and only the first has been read.
            Ok(io::copy(&mut rest, &mut io::sink()).map_err(damaged)? > 0)
        })
    }
}

fn damaged(error: io::Error) -> anyhow::Error {
    let why = crate::text::printable(&error.to_string(), 80);
    anyhow!("it is damaged, or is not a tar archive ({why})")
}

/// Decompresses by the first bytes, since layers have no names to tell their compression by.
fn decompressed(file: File) -> Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(1 << 16, file);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(lzma_rust2::XzReader::new_mem_limit(
            file,
            true,
            XZ_MEMORY_KIB,
        )),
        [b'B', b'Z', b'h', ..] => bail!("bzip2 cannot be read; run `bunzip2` on it first"),
        _ => Box::new(file),
    })
}

fn rooted(path: &Path) -> Result<PathBuf> {
    ensure!(
        !path.components().any(|part| part == Component::ParentDir),
        "the path {path:?} has `..` in it"
    );
    Ok(Path::new("/").join(path).components().collect())
}

/// Applies one entry. `written` has this layer's own paths, which its whiteouts do not hide.
fn apply(entry: &mut Entry<impl Read>, path: &Path, written: &mut HashSet<PathBuf>) -> Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Ok(());
    };
    let kind = entry.header().entry_type();
    // A node's /dev is the kernel's own.
    let special = kind.is_block_special() || kind.is_character_special() || kind.is_fifo();
    if special || kind.is_pax_global_extensions() {
        return Ok(());
    }
    written.extend(folder.ancestors().map(Path::to_owned));
    match name.as_bytes().strip_prefix(b".wh.") {
        Some(b".wh..opq") => return hide(folder, written),
        Some(b"" | b"." | b"..") => bail!("it is a whiteout that names no file"),
        Some(hidden) => return hide(&folder.join(OsStr::from_bytes(hidden)), written),
        None => written.insert(path.to_owned()),
    };
    fs::create_dir_all(folder)?;
    if !(kind.is_dir() && is_folder(path)) {
        remove(path)?;
    }
    if kind.is_hard_link() {
        let target = rooted(&entry.link_name()?.unwrap_or_default())?;
        return fs::hard_link(&target, path).with_context(|| format!("it links to {target:?}"));
    }
    let attributes = attributes(entry, path)?;
    entry.unpack(path)?;
    for (name, value) in attributes {
        let set = rustix::fs::lsetxattr(path, &name, &value, rustix::fs::XattrFlags::empty());
        set.with_context(|| format!("cannot give it the attribute {name:?}"))?;
    }
    Ok(())
}

/// The extended attributes that belong to the file, and not to the machine that archived it.
fn attributes(entry: &mut Entry<impl Read>, path: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let mut kept = Vec::new();
    if acl::is_set_at_boot(path) {
        return Ok(kept);
    }
    let refusal = || {
        anyhow!(
            "it has an ACL, holes or an attribute that only a folder can bring; unpack the archive with \
             `tar -xp --numeric-owner --acls --xattrs --xattrs-include='*'`, or mount the container image, and import that folder"
        )
    };
    for extension in entry.pax_extensions()?.into_iter().flatten() {
        // The library cannot read a value that has a newline in it.
        let extension = extension.map_err(|_| refusal())?;
        let key = extension.key()?;
        let unread = [
            "SCHILY.acl.",
            "SCHILY.xattr.system.posix_acl",
            "GNU.sparse.",
        ];
        if unread.iter().any(|start| key.starts_with(start)) {
            return Err(refusal());
        }
        if let Some(name) = key.strip_prefix("SCHILY.xattr.")
            && (name == "security.capability" || name.starts_with("user."))
        {
            kept.push((name.to_owned(), extension.value_bytes().to_vec()));
        }
    }
    Ok(kept)
}

/// Removes what lower layers have at `path` and below it.
fn hide(path: &Path, written: &HashSet<PathBuf>) -> Result<()> {
    if !written.contains(path) {
        remove(path)?;
    } else if is_folder(path) {
        for entry in fs::read_dir(path)? {
            hide(&entry?.path(), written)?;
        }
    }
    Ok(())
}

fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}
