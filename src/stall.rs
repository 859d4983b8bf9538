//! Files that may never answer, as on a dead NFS server.
//!
//! Such a read cannot be interrupted. So it gets a thread of its own, which nobody waits for past
//! a limit, and while that thread is stuck whoever needs the same file is refused at once.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use parking_lot::{Condvar, Mutex};
use tokio::runtime::{Handle, RuntimeFlavor};

const LIMIT: Duration = Duration::from_secs(3);
/// The number of stuck entries at which a folder counts as dead, and its other files are not tried.
const DEAD_FOLDER: usize = 8;
const MAX_READERS: usize = 1024;
const RECHECK_PAUSE: Duration = Duration::from_millis(250);

static READERS: LazyLock<Mutex<Readers>> = LazyLock::new(Mutex::default);

thread_local! {
    /// This thread's last stall, for [`or_nothing`].
    static LAST_STALL: RefCell<Option<Stall>> = const { RefCell::new(None) };
}

/// Why a file was not read.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Stall {
    #[error(
        "{} has not answered in {} s; check the file system that it is on",
        .0.display(),
        LIMIT.as_secs()
    )]
    Silent(PathBuf),
    #[error("no thread is free to read {}", .0.display())]
    NoThread(PathBuf),
}

#[derive(Default)]
struct Readers {
    running: HashMap<PathBuf, Arc<Reader>>,
    /// Those of them that are past the limit.
    stuck: HashSet<PathBuf>,
}

struct Reader {
    began: Instant,
    /// What was at the path when it began.
    file: OnceLock<Identity>,
    /// What it read: empty until it ends, and `None` inside if it panicked.
    result: Mutex<Option<Option<Arc<dyn Any + Send + Sync>>>>,
    ended: Condvar,
}

type Identity = Option<(u64, u64)>;

fn identity(path: &Path) -> Identity {
    let about = fs::metadata(path).ok()?;
    Some((about.dev(), about.ino()))
}

/// Runs slow work without holding up the other tasks of this thread, if it has any.
pub fn aside<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Reads a whole file like [`fs::read`], but gives up on one that stalls.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let read = |path: &Path| fs::read(path).map_err(Arc::new);
    let read = attempt(path, read).map_err(io::Error::other)?;
    read.map_err(|error| io::Error::new(error.kind(), error))
}

/// Does `work` on `path`, which has one reader at most. Callers that wait for the same thing share
/// a result, but never one that was begun before they asked.
pub fn attempt<T>(path: &Path, work: impl FnOnce(&Path) -> T + Send + 'static) -> Result<T, Stall>
where
    T: Clone + Send + Sync + 'static,
{
    let (asked, mut work) = (Instant::now(), Some(work));
    let result = aside(|| {
        loop {
            let reader = READERS.lock().reader_of(path, &mut work)?;
            let result = reader.wait(path)?.filter(|_| reader.began >= asked);
            match result.as_ref().and_then(|any| any.downcast_ref::<T>()) {
                Some(result) => return Ok(result.clone()),
                None => assert!(work.is_some(), "reading {} panicked", path.display()),
            }
        }
    });
    result.inspect_err(|stall: &Stall| LAST_STALL.set(Some(stall.clone())))
}

/// Runs `work`, and fails if any read in it stalled. It is for work that takes a stalled file for a
/// missing one, and might go on to the wrong file.
pub fn or_nothing<T>(work: impl FnOnce() -> T) -> Result<T, Stall> {
    LAST_STALL.take();
    let result = work();
    LAST_STALL.take().map_or(Ok(result), Err)
}

/// A line for `status` about each file that is stuck.
pub fn warnings() -> Vec<String> {
    let mut stuck = Vec::from_iter(READERS.lock().stuck.iter().cloned());
    stuck.sort();
    let warning = |path| Stall::Silent(path).to_string();
    stuck.into_iter().take(DEAD_FOLDER).map(warning).collect()
}

impl Readers {
    /// The path's reader. If it has none yet, one is started with `work`.
    fn reader_of<T: Send + Sync + 'static>(
        &mut self,
        path: &Path,
        work: &mut Option<impl FnOnce(&Path) -> T + Send + 'static>,
    ) -> Result<Arc<Reader>, Stall> {
        if let Some(reader) = self.running.get(path) {
            return Ok(reader.clone());
        }
        if let Some(folder) = path.ancestors().find(|folder| self.is_dead(folder)) {
            return Err(Stall::Silent(folder.into()));
        }
        let no_thread = || Stall::NoThread(path.into());
        let work = work.take_if(|_| self.running.len() < MAX_READERS);
        let work = work.ok_or_else(no_thread)?;
        let reader = Arc::new(Reader {
            began: Instant::now(),
            file: OnceLock::new(),
            result: Mutex::default(),
            ended: Condvar::new(),
        });
        let (own, own_path) = (reader.clone(), path.to_owned());
        let read = move || {
            own.file.get_or_init(|| identity(&own_path));
            let work = std::panic::AssertUnwindSafe(|| Arc::new(work(&own_path)) as _);
            let result = std::panic::catch_unwind(work).ok();
            READERS.lock().forget(&own_path, &own);
            *own.result.lock() = Some(result);
            own.ended.notify_all();
        };
        let builder = thread::Builder::new().name("reader".into());
        builder.spawn(read).map_err(|_| no_thread())?;
        self.running.insert(path.into(), reader.clone());
        Ok(reader)
    }

    fn is_dead(&self, folder: &Path) -> bool {
        let below = (self.stuck.iter()).filter_map(|path| path.strip_prefix(folder).ok());
        let entries: HashSet<_> = below.filter_map(|rest| rest.iter().next()).collect();
        entries.len() >= DEAD_FOLDER
    }

    fn has(&self, path: &Path, reader: &Arc<Reader>) -> bool {
        (self.running.get(path)).is_some_and(|running| Arc::ptr_eq(running, reader))
    }

    fn forget(&mut self, path: &Path, reader: &Arc<Reader>) {
        if self.has(path, reader) {
            self.running.remove(path);
            self.stuck.remove(path);
        }
    }
}

impl Reader {
    fn wait(self: &Arc<Self>, path: &Path) -> Result<Option<Arc<dyn Any + Send + Sync>>, Stall> {
        let mut result = self.result.lock();
        let deadline = self.began + LIMIT;
        (self.ended).wait_while_until(&mut result, |result| result.is_none(), deadline);
        if let Some(result) = &*result {
            return Ok(result.clone());
        }
        drop(result);
        let mut readers = READERS.lock();
        if readers.has(path, self) && readers.stuck.insert(path.into()) {
            let (reader, path) = (self.clone(), path.to_owned());
            let _ = thread::Builder::new().spawn(move || reader.watch_for_another_file(&path));
        }
        Err(Stall::Silent(path.into()))
    }

    /// Drops this reader once another file has the path. A reader stays stuck on a file that has
    /// been replaced, and must not keep us from the new one.
    fn watch_for_another_file(self: &Arc<Self>, path: &Path) {
        tracing::warn!("{}", Stall::Silent(path.into()));
        while READERS.lock().has(path, self) {
            thread::sleep(RECHECK_PAUSE);
            let now = identity(path);
            if self.file.get() != Some(&now) {
                READERS.lock().forget(path, self);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn a_dead_folder_costs_a_few_readers_and_leaves_its_neighbour_alone() {
        let top = tempfile::tempdir().unwrap();
        let path = |name: &str| top.path().join(name);
        let revival = Arc::new(Barrier::new(DEAD_FOLDER + 1));
        let readers = Arc::new(AtomicUsize::new(0));
        let hang = |number: usize| {
            let (revival, readers) = (revival.clone(), readers.clone());
            let read = attempt(&path(&format!("dead/n{number}/key")), move |_| {
                readers.fetch_add(1, Ordering::Relaxed);
                revival.wait();
            });
            assert!(read.is_err());
        };
        thread::scope(|scope| {
            for number in 0..3 * DEAD_FOLDER {
                scope.spawn(move || hang(number % DEAD_FOLDER));
            }
        });
        (0..100).for_each(hang);
        assert_eq!(readers.load(Ordering::Relaxed), DEAD_FOLDER);
        assert_eq!(attempt(&path("well/key"), |_| 7).unwrap(), 7);
        assert!(or_nothing(|| read(&path("dead/other")).ok()).is_err());
        assert!(or_nothing(|| read(&path("well/none")).ok()).is_ok());
        revival.wait();
    }
}
