//! What `status` says about the mirror, and the daemon's rounds that keep it true.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::download::Mismatch;
use super::refresh::Reason;
use super::signers::Forged;
use super::{Mirror, Miss, runtime, take};
use crate::inventory::{Repo, RepoSource};
use crate::text::printable;

/// A source that is silent for this long hangs.
const SILENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Troubles {
    /// By repo, the last one.
    failed: Mutex<HashMap<String, Failure>>,
    unreachable: Mutex<HashMap<String, String>>,
    waits: Mutex<HashMap<String, Waits>>,
}

/// When each of the present waits for one repo's source began.
#[derive(Clone, Default)]
pub struct Waits(Arc<Mutex<Vec<Instant>>>);

struct Wait<'a>(&'a Waits, Instant);

impl Waits {
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let wait = Wait(self, Instant::now());
        self.0.lock().push(wait.1);
        work()
    }

    pub fn hang(&self) -> bool {
        (self.0.lock().iter()).any(|began| began.elapsed() > SILENCE)
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let mut waits = self.0.0.lock();
        if let Some(at) = waits.iter().position(|began| *began == self.1) {
            waits.swap_remove(at);
        }
    }
}

#[derive(Clone)]
struct Failure {
    why: String,
    /// The snapshot that was current then.
    current: Option<String>,
    /// Upstream lacks a file or has a forged one, and that other files arrive says nothing against it.
    lasting: bool,
}

impl Mirror {
    pub(super) fn waits(&self, repo: &str) -> Waits {
        let mut waits = self.troubles.waits.lock();
        waits.entry(repo.to_owned()).or_default().clone()
    }

    pub(super) fn troubled(&self, repo: &str, error: &anyhow::Error) -> Miss {
        let why = printable(&format!("{error:#}"), 500);
        let trouble = Failure {
            why: why.clone(),
            current: self.current_id(repo).ok().flatten(),
            lasting: error.is::<Mismatch>() || error.is::<Forged>(),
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
        if self.waits(name).hang() {
            let source = match &repo.source {
                RepoSource::Dir(folder) => folder.display().to_string(),
                _ => "upstream".to_owned(),
            };
            warnings.push(format!(
                "{source} hangs: it has not answered for {} seconds or more",
                SILENCE.as_secs()
            ));
        }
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
        let Ok(Some(upstream)) = self.upstream(&repo) else {
            let _ = self
                .refresh(&repo, Ipv4Addr::LOCALHOST, Reason::Routine)
                .await;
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
        self.flights.turns.forget_idle();
        self.looks.turns.forget_idle();
    }
}
