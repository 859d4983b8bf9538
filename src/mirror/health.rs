//! What `status` says about the mirror, and the daemon's polls that keep it true.

use std::net::Ipv4Addr;
use std::sync::Arc;

use super::download::Mismatch;
use super::faults::Fault;
use super::request::Miss;
use super::runtime::runtime;
use super::signers::Forged;
use super::source_checks::CheckReason;
use super::waits::{SILENCE, Waits};
use super::{Mirror, create};
use crate::inventory::{Repo, RepoSource};
use crate::text::printable;

impl Mirror {
    pub(super) fn waits(&self, repo: &str) -> Waits {
        let mut waits = self.faults.waits.lock();
        waits.entry(repo.to_owned()).or_default().clone()
    }

    /// Records why a repo cannot be served, and returns the answer for the client.
    pub(super) fn report_fault(&self, repo: &str, error: &anyhow::Error) -> Miss {
        let why = printable(&format!("{error:#}"), 500);
        let fault = Fault {
            why: why.clone(),
            current: self.current_id(repo).ok().flatten(),
            lasting: error.is::<Mismatch>() || error.is::<Forged>(),
        };
        // Only the first of a run is logged, since any user on a node can cause them.
        if self
            .faults
            .failed
            .lock()
            .insert(repo.to_owned(), fault)
            .is_none()
        {
            tracing::warn!("repo {repo}: {why}");
        }
        Miss::Unavailable
    }

    pub(super) fn fetched_a_file(&self, repo: &str) {
        let lasting = self
            .faults
            .failed
            .lock()
            .get(repo)
            .is_some_and(|failure| failure.lasting);
        if !lasting {
            self.recovered(repo);
        }
    }

    pub(super) fn recovered(&self, repo: &str) {
        self.faults.failed.lock().remove(repo);
        self.faults.unreachable.lock().remove(repo);
    }

    pub fn warnings(&self, repo: &Repo) -> Vec<String> {
        let name = &repo.name;
        let current = self.current_id(name).ok().flatten();
        let failed = self.faults.failed.lock().get(name).cloned();
        let failed = failed
            .filter(|failure| failure.current == current)
            .map(|failure| failure.why);
        let mut warnings =
            Vec::from_iter(failed.or_else(|| self.faults.unreachable.lock().get(name).cloned()));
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
        // A folder changes without a sync that could say so.
        if let (Some(summary), RepoSource::Dir(_)) = (&summary, &repo.source) {
            warnings.extend(
                summary
                    .left_out
                    .notes()
                    .into_iter()
                    .map(|note| format!("its snapshot {note}")),
            );
        }
        if summary.is_some_and(|summary| summary.settings != create::settings(repo)) {
            warnings.push(format!("its settings have changed since its snapshot was taken; run `provision mirror sync {name}`"));
        }
        warnings
            .iter()
            .map(|why| format!("repo {name}: {why}"))
            .collect()
    }

    /// Copies a `dir` or `iso` in before a node has to wait for that, and asks a `url` whether it
    /// is there, unless the snapshot needs nothing more from it.
    pub async fn poll_source(self: Arc<Self>, repo: Repo) {
        let Ok(Some(upstream)) = self.upstream(&repo) else {
            let _ = self
                .refresh(&repo, Ipv4Addr::LOCALHOST, CheckReason::Routine)
                .await;
            return;
        };
        let probe = runtime().spawn_blocking(move || {
            match (!self.is_complete(&repo.name)).then(|| upstream.probe()) {
                Some(Err(error)) => self
                    .faults
                    .unreachable
                    .lock()
                    .insert(repo.name, error.to_string()),
                _ => self.faults.unreachable.lock().remove(&repo.name),
            }
        });
        let _ = probe.await;
    }

    /// Frees memory and files that are no longer needed.
    pub fn tidy(&self) {
        self.artifacts.close_shared();
        self.catalog.forget_unused();
        self.clients.forget_old();
        self.in_flight.queue.forget_idle();
        self.checks.queue.forget_idle();
    }
}
