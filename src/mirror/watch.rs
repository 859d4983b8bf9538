//! What `status` says about the mirror, and the daemon's rounds that keep it true.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::download::Mismatch;
use super::upstream::Upstream;
use super::{Mirror, Miss, runtime, take};
use crate::inventory::Repo;
use crate::text::printable;

#[derive(Default)]
pub struct Troubles {
    /// By repo, the last one.
    failed: Mutex<HashMap<String, Failure>>,
    unreachable: Mutex<HashMap<String, String>>,
}

#[derive(Clone)]
struct Failure {
    why: String,
    /// The snapshot that was current then.
    current: Option<String>,
    /// Upstream lacks a file, and that other files arrive says nothing against it.
    lasting: bool,
}

impl Mirror {
    pub(super) fn troubled(&self, repo: &str, error: &anyhow::Error) -> Miss {
        let why = printable(&format!("{error:#}"), 500);
        let trouble = Failure {
            why: why.clone(),
            current: self.current_id(repo).ok().flatten(),
            lasting: error.is::<Mismatch>(),
        };
        // Only the first of a run is logged, since any user on a node can cause them.
        if self
            .troubles
            .failed
            .lock()
            .insert(repo.to_owned(), trouble)
            .is_none()
        {
            tracing::warn!("repo {repo}: {why}");
        }
        Miss::Unavailable
    }

    pub(super) fn fetched_a_file(&self, repo: &str) {
        let lasting = self
            .troubles
            .failed
            .lock()
            .get(repo)
            .is_some_and(|failure| failure.lasting);
        if !lasting {
            self.recovered(repo);
        }
    }

    pub(super) fn recovered(&self, repo: &str) {
        self.troubles.failed.lock().remove(repo);
        self.troubles.unreachable.lock().remove(repo);
    }

    pub fn warnings(&self, repo: &Repo) -> Vec<String> {
        let name = &repo.name;
        let current = self.current_id(name).ok().flatten();
        let failed = self.troubles.failed.lock().get(name).cloned();
        let failed = failed
            .filter(|failure| failure.current == current)
            .map(|failure| failure.why);
        let mut warnings =
            Vec::from_iter(failed.or_else(|| self.troubles.unreachable.lock().get(name).cloned()));
        let summary = current.and_then(|id| self.catalog.summary(name, &id).ok()?);
        if summary.is_some_and(|summary| summary.settings != take::settings(repo)) {
            warnings.push(format!("its settings have changed since its snapshot was taken; run `provision mirror sync {name}`"));
        }
        warnings
            .iter()
            .map(|why| format!("repo {name}: {why}"))
            .collect()
    }

    /// Copies a `dir` or `iso` in before a node has to wait for that, and asks a `url` whether it
    /// is there, unless the snapshot needs nothing more from it.
    pub async fn look_after(self: Arc<Self>, repo: Repo) {
        let Ok(Some(upstream)) = Upstream::of(&repo) else {
            let _ = self.take_once(&repo, None).await;
            return;
        };
        let probe = runtime().spawn_blocking(move || {
            match (!self.is_complete(&repo.name)).then(|| upstream.probe()) {
                Some(Err(error)) => self
                    .troubles
                    .unreachable
                    .lock()
                    .insert(repo.name, error.to_string()),
                _ => self.troubles.unreachable.lock().remove(&repo.name),
            }
        });
        let _ = probe.await;
    }

    /// Frees memory and files that are no longer needed.
    pub fn tidy(&self) {
        self.artifacts.close_shared();
        self.catalog.forget_unused();
        self.readers.forget_old();
    }
}
