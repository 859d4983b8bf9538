//! Unpacking a tar archive over a tree, as one layer of a container image.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tar::{Archive, Entry};

use super::accounts::Account;
use super::acl;
use super::pax::{self, Records};
use super::tree::{inside, remove};

const MOST_BYTES: u64 = 128 << 30;
const MOST_FILES: u64 = 4_000_000;
const XZ_MEMORY_KIB: u32 = 256 << 10;
const LARGEST_HEADERS: usize = 4 << 20;
/// Each kind of ACL's attribute, and the record that has it as text.
const ACLS: [(&str, &str); 2] = [
    (acl::ACCESS, "SCHILY.acl.access"),
    (acl::DEFAULT, "SCHILY.acl.default"),
];

/// A reader that keeps what passes while `kept` is `Some`.
struct Tap<'a, R> {
    inner: R,
    kept: &'a RefCell<Option<Vec<u8>>>,
}

impl<R: Read> Read for Tap<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if let Some(kept) = &mut *self.kept.borrow_mut() {
            if kept.len() > LARGEST_HEADERS {
                return Err(io::Error::other("a header is larger than 4 MiB"));
            }
            kept.extend_from_slice(&buffer[..count]);
        }
        Ok(count)
    }
}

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
            let (inner, kept) = (decompressed(file)?, &RefCell::new(Some(Vec::new())));
            let mut archive = Archive::new(Tap { inner, kept });
            archive.set_preserve_permissions(true);
            archive.set_preserve_ownerships(true);
            let (mut written, mut acls) = (HashSet::new(), BTreeMap::new());
            for entry in archive.entries()? {
                let mut entry = entry.map_err(damaged)?;
                self.bytes = self.bytes.saturating_add(entry.size());
                self.files += 1;
                ensure!(
                    self.bytes <= MOST_BYTES && self.files <= MOST_FILES,
                    "it unpacks to more than 128 GiB or 4 million files"
                );
                let path = rooted(&entry.path()?)?;
                let applied = pax::records(&kept.take().unwrap_or_default()).and_then(|records| {
                    apply(&mut entry, &path, &records, &mut written).map(|()| records)
                });
                let mut records = applied.with_context(|| format!("cannot unpack {path:?}"))?;
                records
                    .retain(|key, _| key.contains("posix_acl") || key.starts_with("SCHILY.acl."));
                acls.remove(&path);
                if !records.is_empty() && !acl::is_set_at_boot(&path) {
                    acls.insert(path, records);
                }
                io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
                kept.replace(Some(Vec::new()));
            }
            kept.take();
            // Last, since they may name users, and a folder's would pass to the files in it.
            for (path, records) in acls
                .iter()
                .filter(|(path, _)| path.exists() && !path.is_symlink())
            {
                set_acls(path, records).with_context(|| format!("cannot unpack {path:?}"))?;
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
fn apply(
    entry: &mut Entry<impl Read>,
    path: &Path,
    records: &Records,
    written: &mut HashSet<PathBuf>,
) -> Result<()> {
    check_reading(entry, records)?;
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
    // A file must not take the default ACL that a lower layer gave its folder.
    let default = acl::take_default(folder);
    entry.unpack(path)?;
    if let Some(default) = default {
        set_attribute(folder, acl::DEFAULT, &default)?;
    }
    set_attributes(path, records)
}

/// Fails if the library has taken anything about the entry otherwise than its records say.
fn check_reading(entry: &Entry<impl Read>, records: &Records) -> Result<()> {
    let number = |number: io::Result<u64>| number.ok().map(|it| it.to_string().into_bytes());
    let read = [
        ("path", Some(entry.path_bytes().into_owned())),
        ("linkpath", entry.link_name_bytes().map(Cow::into_owned)),
        ("size", number(Ok(entry.size()))),
        ("uid", number(entry.header().uid())),
        ("gid", number(entry.header().gid())),
    ];
    let differs = |(key, value): &(&str, Option<Vec<u8>>)| {
        records.contains_key(*key) && records.get(*key) != value.as_ref()
    };
    ensure!(
        !read.iter().any(differs) && !records.keys().any(|key| key.starts_with("GNU.sparse.")),
        "it has holes or a header that cannot be read; unpack the archive with \
         `tar -xp --numeric-owner --acls --xattrs --xattrs-include='*'`, or mount the container image, and import that folder"
    );
    Ok(())
}

/// Sets the extended attributes that belong to the file, and not to the machine that archived it.
fn set_attributes(path: &Path, records: &Records) -> Result<()> {
    for (key, value) in records {
        if let Some(name) = key.strip_prefix("SCHILY.xattr.")
            && (name == "security.capability" || name.starts_with("user."))
        {
            set_attribute(path, name, value)?;
        }
    }
    Ok(())
}

fn set_attribute(path: &Path, name: &str, value: &[u8]) -> Result<()> {
    let set = rustix::fs::lsetxattr(path, name, value, rustix::fs::XattrFlags::empty());
    set.with_context(|| format!("cannot give it the attribute {name:?}"))
}

/// Gives a file the ACLs in its records.
fn set_acls(path: &Path, records: &Records) -> Result<()> {
    // A tarball may have the system in a folder at its top.
    let top = PathBuf::from_iter(path.components().take(2));
    let root = if Path::new("/usr").exists() {
        Path::new("/")
    } else {
        &top
    };
    let id_of = |name: &str, is_group| match is_group {
        true => Account::Group.id_below(root, name),
        false => Account::User.id_below(root, name),
    };
    for (name, as_text) in ACLS {
        let text = records.get(as_text).filter(|text| !text.is_empty());
        if let Some(value) = records.get(&format!("SCHILY.xattr.{name}")) {
            set_attribute(path, name, value)?;
        } else if let Some(text) = text {
            set_attribute(
                path,
                name,
                &pax::acl(&String::from_utf8_lossy(text), id_of)?,
            )?;
        }
    }
    Ok(())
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
