//! Snapshots on disk. `repos/NAME/ID/` appears whole or not at all, and `repos/NAME/current.json`
//! is replaced by rename.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{BufReader, BufWriter};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::artifacts::{absent_ok, children};
use super::digest::Digest;
use super::snapshot::{Entry, Files, Snapshot, Summary};
use crate::atomic;
use crate::inventory::is_snapshot_id;
use crate::store::Owner;

const IDLE: Duration = Duration::from_secs(600);

type Loaded = HashMap<PathBuf, (Arc<Snapshot>, Instant)>;

/// Every repo's snapshots, with a cache of those that were read lately.
pub struct Catalog {
    folder: PathBuf,
    owner: Owner,
    loaded: Mutex<Loaded>,
    /// A lock for each repo, so that a boot storm does not read one large file list many times
    /// over.
    loading: Mutex<HashMap<String, Arc<Mutex<()>>>>,
    currents: Mutex<HashMap<String, Parsed>>,
}

/// A `current.json` as it was last read. Commands replace it while the daemon runs.
struct Parsed {
    current: Current,
    version: [i64; 3],
    /// The file itself. While it is open, its replacement cannot get the same inode number.
    _file: File,
}

/// Which snapshot of a repo is current. This is the stored format of `current.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Current {
    pub id: String,
    pub previous: Option<String>,
    /// The fingerprint of a `dir` repo's folder when it was last scanned. A rollback keeps it, and
    /// so lasts until the folder changes again.
    pub folder_seen: Option<Digest>,
}

/// A lock that ends when this is dropped.
pub struct Hold(#[expect(dead_code)] File);

impl Catalog {
    pub fn new(folder: &Path, owner: Owner) -> Self {
        Self {
            folder: folder.join("repos"),
            owner,
            loaded: Mutex::default(),
            loading: Mutex::default(),
            currents: Mutex::default(),
        }
    }

    pub fn hold_shared(&self) -> Result<Hold> {
        let _owner = self.owner.act();
        let folder = open_folder(&self.folder)?;
        folder.lock_shared()?;
        Ok(Hold(folder))
    }

    pub fn hold_alone(&self) -> Result<Hold> {
        let _owner = self.owner.act();
        let folder = open_folder(&self.folder)?;
        match folder.try_lock() {
            Ok(()) => Ok(Hold(folder)),
            Err(TryLockError::WouldBlock) => {
                bail!("a sync or a build is using the mirror; try again when it has ended")
            }
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Takes the repo's lock, which is needed to add a snapshot or to switch to one.
    pub fn lock(&self, repo: &str) -> Result<Hold> {
        let _owner = self.owner.act();
        let folder = open_folder(&self.folder.join(repo))?;
        folder.lock()?;
        Ok(Hold(folder))
    }

    pub fn repos(&self) -> Result<Vec<String>> {
        Ok(children(&self.folder)?
            .iter()
            .map(|path| name(path))
            .collect())
    }

    pub fn current(&self, repo: &str) -> Result<Option<Current>> {
        let path = self.current_file(repo);
        let version = |file: Metadata| [file.ino() as i64, file.ctime(), file.ctime_nsec()];
        let found = fs::metadata(&path).map(version).ok();
        if let Some(parsed) = self.currents.lock().get(repo)
            && Some(parsed.version) == found
        {
            return Ok(Some(parsed.current.clone()));
        }
        let parse = || {
            let Some(file) = absent_ok(File::open(&path))? else {
                return anyhow::Ok(None);
            };
            let version = version(file.metadata()?);
            let current: Current = serde_json::from_reader(BufReader::new(&file))?;
            let parsed = Parsed {
                current: current.clone(),
                version,
                _file: file,
            };
            self.currents.lock().insert(repo.to_owned(), parsed);
            Ok(Some(current))
        };
        parse().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn switch(&self, repo: &str, id: &str, folder_seen: Option<Digest>) -> Result<()> {
        let _owner = self.owner.act();
        let old = self.current(repo)?;
        let current = Current {
            id: id.to_owned(),
            folder_seen: folder_seen.or_else(|| old.as_ref()?.folder_seen.clone()),
            previous: old.and_then(|old| {
                if old.id == id {
                    old.previous
                } else {
                    Some(old.id)
                }
            }),
        };
        write(&self.current_file(repo), &current, true)
    }

    /// The snapshot that the last full sync set out to fill.
    pub fn filling(&self, repo: &str) -> Result<Option<String>> {
        Ok(read(&self.folder.join(repo).join("filling.json"))?.flatten())
    }

    pub fn set_filling(&self, repo: &str, id: Option<&str>) -> Result<()> {
        let _owner = self.owner.act();
        write(&self.folder.join(repo).join("filling.json"), &id, true)
    }

    /// The ids of a repo's snapshots, oldest first. Unlike [`Self::summaries`], this fails if one
    /// has lost its summary.
    pub fn ids(&self, repo: &str) -> Result<Vec<String>> {
        let mut folders = children(&self.folder.join(repo))?;
        folders.retain(|folder| is_snapshot_id(&name(folder)));
        if let Some(damaged) = folders
            .iter()
            .find(|folder| !folder.join("summary.json").exists())
        {
            bail!(
                "{} has no summary.json; put that back, or remove the folder",
                damaged.display()
            );
        }
        Ok(folders.iter().map(|folder| name(folder)).collect())
    }

    /// The summaries of a repo's snapshots, oldest first.
    pub fn summaries(&self, repo: &str) -> Result<Vec<Summary>> {
        let folders = children(&self.folder.join(repo))?;
        let summaries = folders
            .iter()
            .map(|folder| self.summary(repo, &name(folder)));
        summaries.filter_map(Result::transpose).collect()
    }

    pub fn summary(&self, repo: &str, id: &str) -> Result<Option<Summary>> {
        match is_snapshot_id(id) {
            true => read(&self.home(repo, id).join("summary.json")),
            false => Ok(None),
        }
    }

    pub fn cached(&self, repo: &str, id: &str) -> Option<Arc<Snapshot>> {
        let mut loaded = self.loaded.lock();
        let (snapshot, used) = loaded.get_mut(&self.home(repo, id))?;
        *used = Instant::now();
        Some(snapshot.clone())
    }

    pub fn load(&self, repo: &str, id: &str) -> Result<Option<Arc<Snapshot>>> {
        let Some(summary) = self.summary(repo, id)? else {
            return Ok(None);
        };
        if let Some(snapshot) = self.cached(repo, id) {
            return Ok(Some(snapshot));
        }
        let loading = self
            .loading
            .lock()
            .entry(repo.to_owned())
            .or_default()
            .clone();
        let _loading = loading.lock();
        if let Some(snapshot) = self.cached(repo, id) {
            return Ok(Some(snapshot));
        }
        let files = read(&self.home(repo, id).join("files.json"))?;
        Ok(files.map(|files| self.remember(repo, summary, files)))
    }

    fn remember(&self, repo: &str, summary: Summary, files: Files) -> Arc<Snapshot> {
        let home = self.home(repo, &summary.id);
        let snapshot = Arc::new(Snapshot {
            repo: repo.to_owned(),
            summary,
            files,
        });
        self.loaded
            .lock()
            .insert(home, (snapshot.clone(), Instant::now()));
        snapshot
    }

    /// Frees the memory of snapshots that are idle or have been removed.
    pub fn forget_unused(&self) {
        let mut loaded = self.loaded.lock();
        let unused = loaded.extract_if(|home, (_, used)| used.elapsed() > IDLE || !home.exists());
        let _freed_after_the_lock: Vec<_> = unused.collect();
        drop(loaded);
    }

    pub fn add(
        &self,
        repo: &str,
        summary: Summary,
        files: Files,
        joined: &Files,
    ) -> Result<Arc<Snapshot>> {
        let _owner = self.owner.act();
        let staging = self.folder.join(repo).join(".new");
        absent_ok(fs::remove_dir_all(&staging))?;
        fs::create_dir_all(staging.join("joined"))?;
        write(&staging.join("files.json"), &files, true)?;
        write(&staging.join("summary.json"), &summary, true)?;
        for (path, entry) in joined {
            write(&joined_file(&staging, path), &(path, entry), true)?;
        }
        atomic::rename(&staging, &self.home(repo, &summary.id))?;
        Ok(self.remember(repo, summary, files))
    }

    pub fn remove(&self, repo: &str, id: &str) -> Result<()> {
        let _owner = self.owner.act();
        let folder = self.folder.join(repo);
        if self.current(repo)?.is_some_and(|current| current.id == id) {
            fs::remove_file(self.current_file(repo))?;
        }
        let doomed = folder.join(".old");
        absent_ok(fs::remove_dir_all(&doomed))?;
        atomic::rename(&self.home(repo, id), &doomed)?;
        Ok(fs::remove_dir_all(doomed)?)
    }

    /// What an unlisted path has meant in this snapshot since it was first fetched.
    pub fn joined(&self, snapshot: &Snapshot, path: &str) -> Result<Option<Entry>> {
        let home = self.home(&snapshot.repo, snapshot.id());
        let joined: Option<(String, Entry)> = read(&joined_file(&home, path))?;
        Ok(joined.map(|(_, entry)| entry))
    }

    pub fn all_joined(&self, repo: &str, id: &str) -> Result<Files> {
        let files = children(&self.home(repo, id).join("joined"))?;
        let files = files.iter().filter(|file| !name(file).starts_with('.'));
        files
            .filter_map(|file| read::<(String, Entry)>(file).transpose())
            .collect()
    }

    pub fn join(&self, snapshot: &Snapshot, path: &str, entry: &Entry) -> Result<()> {
        let _owner = self.owner.act();
        let home = self.home(&snapshot.repo, snapshot.id());
        write(&joined_file(&home, path), &(path, entry), false)
    }

    pub fn current_file(&self, repo: &str) -> PathBuf {
        self.folder.join(repo).join("current.json")
    }

    pub fn home(&self, repo: &str, id: &str) -> PathBuf {
        self.folder.join(format!("{repo}/{id}"))
    }
}

fn joined_file(home: &Path, path: &str) -> PathBuf {
    home.join("joined").join(Digest::of(path.as_bytes()).hex())
}

fn name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn open_folder(folder: &Path) -> Result<File> {
    let opened = fs::create_dir_all(folder).and_then(|()| File::open(folder));
    opened.with_context(|| format!("cannot use {}", folder.display()))
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let context = || format!("cannot read {}", path.display());
    let bytes = absent_ok(fs::read(path)).with_context(context)?;
    let value = bytes.map(|bytes| serde_json::from_slice(&bytes));
    value.transpose().with_context(context)
}

fn write(path: &Path, value: &impl Serialize, replace: bool) -> Result<()> {
    let write = || {
        let mut out = BufWriter::new(atomic::Draft::new(path)?);
        serde_json::to_writer(&mut out, value)?;
        let draft = out.into_inner().map_err(|error| error.into_error())?;
        match replace {
            true => draft.commit(0o644),
            false => draft.commit_unless_present(0o644),
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
