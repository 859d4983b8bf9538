//! The files of a `dir` or an `iso`. They are copied in, so that a snapshot outlives them.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use hadris_iso::read::{DirEntry, IsoImage};

use super::artifacts::{Artifacts, absent_ok};
use super::digest::Digest;
use super::path::{below, split};
use super::snapshot::{Entry, FILES_LIMIT, Files};

const SECTOR: u64 = 2048;

/// The files that a folder or a disc has at one moment.
pub struct Listing {
    /// Where each file is, by its path in the repo.
    files: BTreeMap<String, Source>,
    empty_folders: Vec<String>,
}

#[derive(Clone)]
struct Source {
    file: PathBuf,
    /// Offsets and lengths in `file`.
    pieces: Vec<(u64, u64)>,
    stamp: String,
}

fn stamp(file: &Metadata) -> String {
    format!(
        "{}-{}.{}-{}.{}",
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec()
    )
}

/// Whether a file is left out. Hidden files are a tool's (`.git`, rsync's unfinished copies), apart
/// from those of installers.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') && !matches!(name, ".treeinfo" | ".discinfo" | ".disk")
}

/// What a listing of `folder` would now give as the stamp of `path`, and when that last changed.
pub fn stamp_of(folder: &Path, path: &str) -> Option<(String, SystemTime)> {
    let file = fs::metadata(folder.join(path)).ok()?;
    let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    (file.is_file() && !path.split('/').any(is_hidden))
        .then(|| (stamp(&file), UNIX_EPOCH + changed))
}

/// The folders of a `dir` with their stamps, which change when a file is added, removed or renamed.
/// Checking them is far cheaper than a listing.
pub struct Outline(Vec<(PathBuf, Option<String>)>);

impl Outline {
    pub fn of(top: &Path) -> Self {
        let (mut stamps, mut folders) = (Vec::new(), vec![top.to_owned()]);
        while let Some(folder) = folders.pop() {
            stamps.push((folder.clone(), Self::stamp(&folder)));
            for child in fs::read_dir(folder)
                .into_iter()
                .flatten()
                .map_while(Result::ok)
            {
                let is_folder = child.file_type().is_ok_and(|kind| kind.is_dir());
                if is_folder && !is_hidden(&child.file_name().to_string_lossy()) {
                    folders.push(child.path());
                }
            }
        }
        Self(stamps)
    }

    pub fn holds(&self) -> bool {
        (self.0.iter()).all(|(folder, stamp)| Self::stamp(folder) == *stamp)
    }

    fn stamp(folder: &Path) -> Option<String> {
        fs::metadata(folder).ok().as_ref().map(stamp)
    }
}

impl Listing {
    pub fn of_folder(top: &Path) -> Result<Self> {
        let cannot_read = |path: &Path| format!("cannot read {}", path.display());
        let top = top.canonicalize().with_context(|| cannot_read(top))?;
        let (mut files, mut folders) = (BTreeMap::new(), vec![String::new()]);
        let mut empty_folders = Vec::new();
        while let Some(folder) = folders.pop() {
            let (place, before) = (top.join(&folder), (files.len(), folders.len()));
            for child in fs::read_dir(&place).with_context(|| cannot_read(&place))? {
                let child = child?;
                let name = child.file_name();
                let name = name.to_str().filter(|name| !is_hidden(name));
                let Some(path) = name.and_then(|name| below(&folder, name).ok()) else {
                    continue;
                };
                let kind = child.file_type()?;
                if kind.is_dir() {
                    folders.push(path);
                    continue;
                }
                let file = match kind.is_symlink().then(|| child.path().canonicalize()) {
                    None => child.path(),
                    Some(Ok(file)) => file,
                    Some(Err(error)) if leads_nowhere(&error) => continue,
                    Some(Err(error)) => return Err(error).context(cannot_read(&child.path())),
                };
                // Every user on every node can read what we serve.
                ensure!(
                    file.starts_with(&top),
                    "{} is a link that leads out of the repo; copy the file in",
                    child.path().display()
                );
                let metadata = absent_ok(fs::symlink_metadata(&file));
                let Some(metadata) = metadata.with_context(|| cannot_read(&file))? else {
                    continue;
                };
                if metadata.is_file() {
                    files.insert(
                        path,
                        Source {
                            file,
                            pieces: vec![(0, metadata.len())],
                            stamp: stamp(&metadata),
                        },
                    );
                }
                ensure!(
                    files.len() < FILES_LIMIT,
                    "it has more than {FILES_LIMIT} files"
                );
            }
            if before == (files.len(), folders.len()) {
                empty_folders.push(if folder.is_empty() {
                    folder
                } else {
                    folder + "/"
                });
            }
        }
        Ok(Self {
            files,
            empty_folders,
        })
    }

    /// The folders that hold nothing, each as the start of the paths below it.
    pub fn empty_folders(&self) -> &[String] {
        &self.empty_folders
    }

    pub fn of_disc(iso: &Path) -> Result<Self> {
        Self::read_disc(iso)
            .with_context(|| format!("cannot read {} as an ISO 9660 image", iso.display()))
    }

    fn read_disc(iso: &Path) -> Result<Self> {
        let unreadable = |error| anyhow!("{error}");
        let disc = File::open(iso)?;
        let metadata = disc.metadata()?;
        let image = IsoImage::open(disc).map_err(unreadable)?;
        let root = image
            .root_dirs()
            .try_best_choice()
            .context("it has no root folder")?;
        let joliet = matches!(
            root.entry_type(),
            hadris_iso::file::EntryType::Joliet { .. }
        );
        let (mut files, mut links, mut visited) = (BTreeMap::new(), Vec::new(), HashSet::new());
        let mut folders = vec![(String::new(), root.dir_ref())];
        while let Some((folder, place)) = folders.pop() {
            if !visited.insert(place.extent.0) {
                continue;
            }
            for entry in image.open_dir(place).read_entries().map_err(unreadable)? {
                let name = disc_name(&entry, joliet);
                let Some(path) = below(&folder, &name)
                    .ok()
                    .filter(|_| !entry.is_special() && !name.contains('/'))
                else {
                    continue;
                };
                if let Some(target) = entry
                    .rrip
                    .as_ref()
                    .and_then(|rrip| rrip.symlink_target.clone())
                {
                    links.push((path, target));
                } else if entry.is_directory() {
                    folders.push((path, entry.as_dir_ref(&image).map_err(unreadable)?));
                } else {
                    let pieces = entry
                        .extents()
                        .map(|extent| (extent.sector.0 as u64 * SECTOR, u64::from(extent.length)));
                    let pieces: Vec<_> = pieces.filter(|(_, length)| *length > 0).collect();
                    let inside = pieces
                        .iter()
                        .all(|(offset, length)| offset + length <= metadata.len());
                    ensure!(
                        inside,
                        "it ends before {path} does; was its download cut short?"
                    );
                    files.insert(
                        path,
                        Source {
                            file: iso.to_owned(),
                            pieces,
                            stamp: stamp(&metadata),
                        },
                    );
                }
                ensure!(
                    files.len() + links.len() + folders.len() < FILES_LIMIT,
                    "it has more than {FILES_LIMIT} files"
                );
            }
        }
        for (path, target) in links {
            let source = follow(&path, &target).and_then(|target| files.get(&target).cloned());
            files.extend(source.map(|source| (path, source)));
        }
        Ok(Self {
            files,
            empty_folders: Vec::new(),
        })
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// The start of a file, up to 1 MiB.
    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        let (file, mut bytes) = (self.files.get(path)?.open().ok()?, Vec::new());
        file.take(1 << 20).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// A digest that changes whenever a file does.
    pub fn fingerprint(&self) -> Digest {
        let lines = self
            .files
            .iter()
            .flat_map(|(path, source)| [path, "\0", &source.stamp, "\0"]);
        Digest::of(lines.collect::<String>().as_bytes())
    }

    /// Copies the files into the mirror. Files that are as they were in `earlier` are not read
    /// again.
    pub fn copy(&self, artifacts: &Artifacts, earlier: Option<&Files>) -> Result<Files> {
        let copy = |(path, source): (&String, &Source)| {
            let known = earlier.and_then(|files| files.get(path));
            let known = known.filter(|entry| entry.stamp.as_ref() == Some(&source.stamp));
            let known = known
                .and_then(|entry| Some((entry.digest.clone(), artifacts.size(&entry.digest)?)));
            let copied = known.map_or_else(|| artifacts.add(source.open()?), Ok);
            let (digest, size) = copied.with_context(|| format!("cannot copy {path}"))?;
            let unchanged = stamp(&fs::metadata(&source.file)?) == source.stamp;
            ensure!(
                unchanged,
                "{} is still being written",
                source.file.display()
            );
            let stamp = Some(source.stamp.clone());
            Ok((
                path.clone(),
                Entry {
                    stamp,
                    ..Entry::new(digest, Some(size))
                },
            ))
        };
        self.files.iter().map(copy).collect()
    }
}

impl Source {
    fn open(&self) -> io::Result<Box<dyn Read>> {
        let mut whole: Box<dyn Read> = Box::new(io::empty());
        for (offset, length) in &self.pieces {
            let mut file = File::open(&self.file)?;
            file.seek(SeekFrom::Start(*offset))?;
            whole = Box::new(whole.chain(file.take(*length)));
        }
        Ok(whole)
    }
}

fn leads_nowhere(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)
    )
}

fn disc_name(entry: &DirEntry, joliet: bool) -> String {
    if let Some(name) = entry
        .rrip
        .as_ref()
        .and_then(|rrip| rrip.alternate_name.clone())
    {
        return name;
    }
    let name = match joliet {
        true => {
            let units: Vec<_> = entry
                .name()
                .as_chunks()
                .0
                .iter()
                .map(|unit| u16::from_be_bytes(*unit))
                .collect();
            String::from_utf16_lossy(&units)
        }
        // As Linux shows a disc with neither extension.
        false => entry.display_name().to_lowercase(),
    };
    name.trim_end_matches(";1").trim_end_matches('.').to_owned()
}

/// Where a link on a disc leads, unless that is off the disc.
fn follow(link: &str, target: &str) -> Option<String> {
    let mut parts: Vec<_> = split(link)
        .0
        .split('/')
        .filter(|part| !part.is_empty())
        .collect();
    for part in target.split('/') {
        match part {
            "" => return None,
            "." => {}
            ".." => drop(parts.pop()?),
            part => parts.push(part),
        }
    }
    Some(parts.join("/"))
}
