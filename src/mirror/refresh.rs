//! The snapshots that requests cause. One check of the source serves all who wait for it.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::local::Outline;
use super::request::Miss;
use super::source_checks::{CheckReason, Scan, SourceCheck};
use super::{Mirror, deb};
use crate::inventory::{Repo, RepoSource};

/// How many times as long as its scan a `dir` rests if that changed nothing, within the bounds
/// below.
const REST_FACTOR: u32 = 10;
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);
/// How far file times may lag, since they come from a coarser clock than ours.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(50);

impl Mirror {
    /// Takes a snapshot if there is none, if a `dir` has changed, or if a part is wanted.
    pub(super) async fn refresh(
        self: &Arc<Self>,
        repo: &Repo,
        client: Ipv4Addr,
        reason: CheckReason,
    ) -> Result<(), Miss> {
        let asked = Instant::now();
        let permit = self.checks.queue.wait(&repo.name, client).await?;
        let last = self.checks.last.lock().get(&repo.name).cloned();
        let last = last.filter(|last| last.repo == *repo);
        if let Some(last) = last.as_ref().filter(|last| last.answers(asked, &reason)) {
            return last.outcome;
        }
        let (mirror, repo) = (self.clone(), repo.clone());
        let check = permit.run(move || {
            let check = mirror.check_source(repo, &reason, last);
            let outcome = check.outcome;
            (mirror.checks.last.lock()).insert(check.repo.name.clone(), check);
            outcome
        });
        check.await?
    }

    fn check_source(
        &self,
        repo: Repo,
        reason: &CheckReason,
        last: Option<SourceCheck>,
    ) -> SourceCheck {
        let (began, clock, waits) = (Instant::now(), SystemTime::now(), self.waits(&repo.name));
        let is_fresh = |scan: &Arc<Scan>| {
            let missed =
                matches!(reason, CheckReason::Changed(at) if *at + FILE_CLOCK_LAG > scan.began);
            began < scan.rests_until && !missed && waits.during(|| scan.outline.holds())
        };
        if let Some(last) = last.filter(|last| last.scan.as_ref().is_some_and(is_fresh)) {
            return SourceCheck { began, ..last };
        }
        let outline = match &repo.source {
            RepoSource::Dir(folder) => Some(waits.during(|| Outline::of(folder))),
            _ => None,
        };
        let (part, before) = (reason.part(), self.current_id(&repo.name).ok().flatten());
        let new = self.create_if_needed(&repo, part);
        let rest = match &new {
            Ok(id) if before.as_ref() != Some(id) => SHORTEST_REST,
            _ => (began.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST),
        };
        let outcome = match new {
            Ok(_) => {
                self.recovered(&repo.name);
                Ok(())
            }
            Err(error) if error.is::<deb::NoSuite>() && repo.any_suite && part.is_some() => {
                Err(Miss::NotFound)
            }
            Err(error) => Err(self.report_fault(&repo.name, &error)),
        };
        let ended = Instant::now();
        let scan = outline.map(|outline| Scan {
            outline,
            began: clock,
            rests_until: ended + rest,
        });
        SourceCheck {
            repo,
            part: part.map(String::from),
            began,
            ended,
            outcome,
            scan: scan.map(Arc::new),
        }
    }
}
