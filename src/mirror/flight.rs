//! One download for everyone who wants a file, each reading it as it arrives.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::Stream;
use parking_lot::Mutex;
use rustix::io::{ReadWriteFlags, preadv2};
use tokio::sync::watch;

use super::artifacts::CHUNK;
use super::digest::Digest;
use super::signers::Forged;
use super::snapshot::Snapshot;
use super::turns::{Turn, Turns};
use super::{Mirror, Miss, Wanted, runtime};
use crate::inventory::Repo;

const DOWNLOADS_PER_REPO: usize = 32;
const DOWNLOADS_PER_CLIENT: usize = 8;

pub struct Flights {
    /// Only those that have a turn, so that nobody joins one at the back of another's queue.
    active: Mutex<HashMap<String, watch::Receiver<Progress>>>,
    pub turns: Turns,
}

impl Default for Flights {
    fn default() -> Self {
        Self {
            active: Mutex::default(),
            turns: Turns::new(DOWNLOADS_PER_REPO, DOWNLOADS_PER_CLIENT),
        }
    }
}

#[derive(Default)]
struct Progress {
    /// The file being written and its final size, once upstream has announced that.
    arriving: Option<(Arc<File>, u64)>,
    have: u64,
    outcome: Option<Result<Digest, Miss>>,
}

/// A file's bytes, which may still be arriving.
pub struct Content {
    pub size: u64,
    file: Arc<File>,
    progress: Option<watch::Receiver<Progress>>,
}

impl Mirror {
    pub(super) fn stored(&self, digest: &Digest) -> Option<Content> {
        let (file, size) = self.artifacts.open_shared(digest)?;
        Some(Content {
            size,
            file,
            progress: None,
        })
    }

    /// Starts the download or joins it, and returns when the size is known.
    pub(super) async fn board(
        self: &Arc<Self>,
        wanted: &Wanted<'_>,
        snapshot: &Arc<Snapshot>,
        digest: Option<&Digest>,
    ) -> Result<Content, Miss> {
        let Wanted { repo, path, .. } = *wanted;
        let signers = snapshot
            .files
            .get(Repo::KEY_FILE)
            .map(|entry| entry.digest.hex());
        let key = match digest {
            Some(digest) => format!("{} {digest} {signers:?}", repo.name),
            None => format!("{}@{}/{path}", repo.name, snapshot.id()),
        };
        let mut turn = None;
        let mut progress = loop {
            {
                let mut active = self.flights.active.lock();
                if let Some(progress) = active.get(&key).filter(|one| one.has_changed().is_ok()) {
                    break progress.clone();
                }
                if let Some(turn) = turn.take() {
                    let (sender, progress) = watch::channel(Progress::default());
                    active.insert(key.clone(), progress.clone());
                    let (repo, snapshot, path) = (repo.clone(), snapshot.clone(), path.to_owned());
                    self.clone().fly(turn, key, repo, snapshot, path, sender);
                    break progress;
                }
            }
            turn = Some(self.flights.turns.wait(&repo.name, wanted.client).await?);
        };
        drop(turn);
        let begun = progress.wait_for(|now| now.arriving.is_some() || now.outcome.is_some());
        let (arriving, outcome) = begun
            .await
            .map(|now| (now.arriving.clone(), now.outcome.clone()))
            .map_err(|_| Miss::Unavailable)?;
        match (outcome, arriving) {
            (Some(outcome), _) => self.stored(&outcome?).ok_or(Miss::Unavailable),
            (None, arriving) => {
                let (file, size) = arriving.ok_or(Miss::Unavailable)?;
                Ok(Content {
                    size,
                    file,
                    progress: Some(progress),
                })
            }
        }
    }

    fn fly(
        self: Arc<Self>,
        turn: Turn,
        key: String,
        repo: Repo,
        snapshot: Arc<Snapshot>,
        path: String,
        sender: watch::Sender<Progress>,
    ) {
        runtime().spawn_blocking(move || {
            let _turn = turn;
            let mut streamed = None;
            let fetched = self.fetch(&repo, &snapshot, &path, &mut |file, size, have| {
                sender.send_modify(|now| {
                    if now.arriving.is_none() && size > Some(0) {
                        now.arriving = file.try_clone().ok().map(Arc::new).zip(size);
                    }
                    now.have = have;
                });
                streamed = Some(have);
            });
            let optional = snapshot
                .files
                .get(&path)
                .is_some_and(|entry| entry.optional);
            let outcome = match fetched {
                Ok(Some(entry)) => {
                    self.fetched_a_file(&repo.name);
                    Ok(entry.digest)
                }
                Ok(None) => Err(Miss::NotFound),
                // On a 404 apt goes on to the compression that we do have.
                Err(error) if optional && streamed.is_none() && !error.is::<Forged>() => {
                    Err(Miss::NotFound)
                }
                Err(error) => Err(self.troubled(&repo.name, &error)),
            };
            // First, so that a client who hears of a failure and asks again starts afresh.
            self.flights.active.lock().remove(&key);
            sender.send_modify(|now| now.outcome = Some(outcome));
        });
    }
}

impl Content {
    /// The file, if it is whole and checked. It never changes.
    pub fn stored(&self) -> Option<Arc<File>> {
        self.progress.is_none().then(|| self.file.clone())
    }

    /// The last byte is held back until the whole file has been checked and stored, so a bad file
    /// never looks complete.
    pub fn read(self, range: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> + Send {
        futures_util::stream::try_unfold((self, range), |(mut content, mut range)| async move {
            if range.is_empty() {
                return Ok(None);
            }
            let end = content.readable(&range).await?;
            let length = (end - range.start).min(CHUNK as u64) as usize;
            let bytes = read_at(&content.file, range.start, length).await?;
            range.start += bytes.len() as u64;
            Ok(Some((bytes, (content, range))))
        })
    }

    async fn readable(&mut self, range: &Range<u64>) -> io::Result<u64> {
        let Some(progress) = &mut self.progress else {
            return Ok(range.end);
        };
        let unchecked = |now: &Progress| now.have.min(range.end - 1);
        let now = progress.wait_for(|now| now.outcome.is_some() || unchecked(now) > range.start);
        let now = now.await.map_err(io::Error::other)?;
        match now.outcome {
            None => Ok(unchecked(&now)),
            Some(Ok(_)) => Ok(range.end),
            Some(Err(_)) => Err(io::Error::other("the download failed")),
        }
    }
}

/// What the page cache has is read in place; only a wait for the disk goes to another thread.
async fn read_at(file: &Arc<File>, offset: u64, length: usize) -> io::Result<Bytes> {
    let mut buffer = vec![0; length];
    let cached = preadv2(
        &**file,
        &mut [IoSliceMut::new(&mut buffer)],
        offset,
        ReadWriteFlags::NOWAIT,
    );
    if let Ok(count @ 1..) = cached {
        buffer.truncate(count);
        return Ok(buffer.into());
    }
    let file = file.clone();
    let read = move || {
        file.read_exact_at(&mut buffer, offset)
            .map(|()| buffer.into())
    };
    tokio::task::spawn_blocking(read).await?
}
