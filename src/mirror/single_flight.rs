//! Single flight: one download for everyone who wants a file, each reading it as it arrives.

use std::sync::Arc;

use tokio::sync::watch;

use super::Mirror;
use super::content::Content;
use super::digest::Digest;
use super::fair_queue::QueuePermit;
use super::in_flight::DownloadProgress;
use super::request::{FileRequest, Miss};
use super::runtime::runtime;
use super::signers::Forged;
use super::snapshot::Snapshot;
use crate::inventory::Repo;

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
    pub(super) async fn join_download(
        self: &Arc<Self>,
        request: &FileRequest<'_>,
        snapshot: &Arc<Snapshot>,
        digest: Option<&Digest>,
    ) -> Result<Content, Miss> {
        let FileRequest { repo, path, .. } = *request;
        let signers = snapshot
            .files
            .get(Repo::KEY_FILE)
            .map(|entry| entry.digest.hex());
        let key = match digest {
            Some(digest) => format!("{} {digest} {signers:?}", repo.name),
            None => format!("{}@{}/{path}", repo.name, snapshot.id()),
        };
        let mut permit = None;
        let mut progress = loop {
            {
                let mut active = self.in_flight.active.lock();
                if let Some(progress) = active.get(&key).filter(|one| one.has_changed().is_ok()) {
                    break progress.clone();
                }
                if let Some(permit) = permit.take() {
                    let (sender, progress) = watch::channel(DownloadProgress::default());
                    active.insert(key.clone(), progress.clone());
                    let (repo, snapshot, path) = (repo.clone(), snapshot.clone(), path.to_owned());
                    self.clone()
                        .spawn_download(permit, key, repo, snapshot, path, sender);
                    break progress;
                }
            }
            permit = Some(
                self.in_flight
                    .queue
                    .wait(&repo.name, request.client)
                    .await?,
            );
        };
        drop(permit);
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

    fn spawn_download(
        self: Arc<Self>,
        permit: QueuePermit,
        key: String,
        repo: Repo,
        snapshot: Arc<Snapshot>,
        path: String,
        sender: watch::Sender<DownloadProgress>,
    ) {
        runtime().spawn_blocking(move || {
            let _permit = permit;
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
                Err(error) => Err(self.report_fault(&repo.name, &error)),
            };
            // First, so that a client who hears of a failure and asks again starts afresh.
            self.in_flight.active.lock().remove(&key);
            sender.send_modify(|now| now.outcome = Some(outcome));
        });
    }
}
