//! Files by content hash. A file is written under `partial/`, and gets its name only when it is
//! whole, checked and on the disk.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use parking_lot::Mutex;

use super::digest::{Digest, Hasher};
use crate::atomic;
use crate::store::Owner;

pub const CHUNK: usize = 256 << 10;
/// The space that we leave for the database, which shares the disk. On a smaller disk it is a
/// fiftieth.
const RESERVE: u64 = 1 << 30;
const KEPT_OPEN: usize = 256;

/// The store of files by checksum, which all repos share.
pub struct Artifacts {
    whole: PathBuf,
    partial: PathBuf,
    /// The marks of checked signatures: `KEYS/FILE`, by their checksums, is an empty file if those
    /// keys have signed that file.
    signed: PathBuf,
    pub owner: Owner,
    /// Files that stay open, since nodes that install together ask for the same ones.
    kept_open: Mutex<HashMap<Digest, Arc<File>>>,
}

/// A file being written, locked against other threads and processes.
pub struct Partial {
    pub file: File,
    path: PathBuf,
    owner: Owner,
    /// Whether to leave it for the next attempt.
    pub keep: bool,
}

impl Artifacts {
    pub fn new(folder: &Path, owner: Owner) -> Self {
        Self {
            whole: folder.join("artifacts"),
            partial: folder.join("partial"),
            signed: folder.join("signed"),
            owner,
            kept_open: Mutex::default(),
        }
    }

    pub fn path(&self, digest: &Digest) -> PathBuf {
        let (algorithm, hex) = (digest.algorithm(), digest.hex());
        self.whole.join(format!("{algorithm}/{}/{hex}", &hex[..2]))
    }

    pub fn size(&self, digest: &Digest) -> Option<u64> {
        fs::metadata(self.path(digest)).ok().map(|file| file.len())
    }

    pub fn open(&self, digest: &Digest) -> Result<File> {
        let path = self.path(digest);
        File::open(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// The file and its size. Others have the same descriptor, so read only at offsets.
    pub fn open_shared(&self, digest: &Digest) -> Option<(Arc<File>, u64)> {
        let unless_removed = |file: Arc<File>| {
            let about = file.metadata().ok().filter(|about| about.nlink() > 0)?;
            Some((file, about.len()))
        };
        let kept = self.kept_open.lock().get(digest).cloned();
        kept.and_then(unless_removed).or_else(|| {
            let file = Arc::new(File::open(self.path(digest)).ok()?);
            let size = file.metadata().ok()?.len();
            let mut kept = self.kept_open.lock();
            if kept.len() >= KEPT_OPEN {
                kept.clear();
            }
            kept.insert(digest.clone(), file.clone());
            Some((file, size))
        })
    }

    /// Closes the files that are kept open, since a removed one takes its space until then.
    pub fn close_shared(&self) {
        self.kept_open.lock().clear();
    }

    pub fn is_marked(&self, digest: &Digest, keys: &Digest) -> bool {
        self.signed.join(keys.hex()).join(digest.hex()).exists()
    }

    /// Records that `keys` have signed the file. A mark that cannot be written, on a full disk say,
    /// only costs another check.
    pub fn mark(&self, digest: &Digest, keys: &Digest) {
        let _owner = self.owner.act();
        let folder = self.signed.join(keys.hex());
        let _ =
            fs::create_dir_all(&folder).and_then(|()| File::create_new(folder.join(digest.hex())));
    }

    /// Opens and locks the unfinished file of this name. Waits for whoever else is writing it.
    pub fn partial(&self, name: &str) -> Result<Partial> {
        let _owner = self.owner.act();
        let path = self.partial.join(name);
        let open = || loop {
            fs::create_dir_all(&self.partial)?;
            let file = File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(&path)?;
            file.lock()?;
            // The last holder may have renamed or removed it.
            let inode = file.metadata()?.ino();
            if fs::metadata(&path).is_ok_and(|named| named.ino() == inode) {
                return io::Result::Ok(file);
            }
        };
        let file = open().with_context(|| format!("cannot write in {}", self.partial.display()))?;
        Ok(Partial {
            file,
            path,
            owner: self.owner,
            keep: false,
        })
    }

    /// Makes a temporary folder, which `gc` removes if we are killed.
    pub fn scratch(&self) -> Result<tempfile::TempDir> {
        let _owner = self.owner.act();
        fs::create_dir_all(&self.partial)?;
        Ok(tempfile::tempdir_in(&self.partial)?)
    }

    pub fn ensure_room(&self, bytes: u64) -> Result<()> {
        let _owner = self.owner.act();
        fs::create_dir_all(&self.partial)?;
        let disk = nix::sys::statvfs::statvfs(&self.partial)?;
        let free = disk.blocks_available().saturating_mul(disk.fragment_size());
        let reserve = RESERVE.min(disk.blocks().saturating_mul(disk.fragment_size()) / 50);
        ensure!(
            free.saturating_sub(reserve) >= bytes,
            "the state folder's disk is too full for {} more; free some, or run `provision mirror gc`",
            HumanBytes(bytes)
        );
        Ok(())
    }

    pub fn append(&self, partial: &Partial, bytes: &[u8]) -> Result<()> {
        self.ensure_room(bytes.len() as u64)?;
        let written = (&partial.file).write_all(bytes);
        written.with_context(|| format!("cannot write in {}", self.partial.display()))
    }

    pub fn commit(&self, mut partial: Partial, digest: &Digest) -> Result<()> {
        let _owner = self.owner.act();
        let path = self.path(digest);
        let folder = path.parent().unwrap_or(&self.whole);
        let mut commit = || {
            partial.file.sync_all()?;
            fs::create_dir_all(folder)?;
            fs::rename(&partial.path, &path)?;
            partial.keep = true;
            atomic::sync(folder)
        };
        commit().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn add(&self, mut content: impl Read) -> Result<(Digest, u64)> {
        let partial = self.partial(&format!("copy-{:016x}", getrandom::u64()?))?;
        let (mut hasher, mut size, mut buffer) = (Hasher::default(), 0, vec![0; CHUNK]);
        while let count @ 1.. = content.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
            self.append(&partial, &buffer[..count])?;
            size += count as u64;
        }
        let digest = hasher.finish();
        if self.size(&digest).is_none() {
            self.commit(partial, &digest)?;
        }
        Ok((digest, size))
    }

    /// Removes every other file, and unfinished ones that nobody is writing. Returns their sizes.
    pub fn sweep(&self, keep: &HashSet<Digest>, dry_run: bool) -> Result<Vec<u64>> {
        let _owner = self.owner.act();
        let marks: HashSet<_> = keep.iter().map(|digest| OsStr::new(digest.hex())).collect();
        for keys in children(&self.signed)?.iter().filter(|_| !dry_run) {
            for mark in children(keys)? {
                if !marks.contains(mark.file_name().unwrap_or_default()) {
                    absent_ok(fs::remove_file(mark))?;
                }
            }
        }
        let keep: HashSet<_> = keep.iter().map(|digest| self.path(digest)).collect();
        let mut paths = children(&self.partial)?;
        for algorithm in children(&self.whole)? {
            for prefix in children(&algorithm)? {
                paths.extend(children(&prefix)?);
            }
        }
        let mut sizes = Vec::new();
        for path in paths.iter().filter(|path| !keep.contains(*path)) {
            let Some(file) = absent_ok(File::open(path))? else {
                continue;
            };
            if file.try_lock().is_err() {
                continue;
            }
            let metadata = file.metadata()?;
            sizes.push(metadata.len());
            match (dry_run, metadata.is_dir()) {
                (true, _) => {}
                (false, true) => fs::remove_dir_all(path)?,
                (false, false) => drop(absent_ok(fs::remove_file(path))?),
            }
        }
        Ok(sizes)
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        if !self.keep {
            let _owner = self.owner.act();
            let _ = fs::remove_file(&self.path);
        }
        // Clients that still read it share the lock.
        let _ = self.file.unlock();
    }
}

pub fn absent_ok<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// The paths in a folder, sorted. A folder that is not there has none.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = absent_ok(fs::read_dir(folder));
    let entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    let paths = entries.into_iter().flatten().map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
