//! The snapshots that requests cause. One look at the source serves all who wait for it.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::local::Outline;
use super::turns::Turns;
use super::{Mirror, Miss, deb};
use crate::inventory::{Repo, RepoSource};

/// After a scan that changed nothing, a `dir` rests for this many times as long, within these bounds.
const REST_FACTOR: u32 = 10;
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);
/// File times come from a coarser clock than ours.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(50);

/// Why a source is looked at.
#[derive(Clone)]
pub enum Reason {
    Routine,
    /// A client wants a suite that the current snapshot lacks.
    Suite(String),
    /// A file of a `dir` differs from our copy, and was last changed then.
    Changed(SystemTime),
}

pub struct Looks {
    pub turns: Turns,
    /// By repo.
    last: Mutex<HashMap<String, Look>>,
}

#[derive(Clone)]
struct Look {
    repo: Repo,
    suite: Option<String>,
    began: Instant,
    ended: Instant,
    outcome: Result<(), Miss>,
    scan: Option<Arc<Scan>>,
}

/// The last time that every file of a `dir` was looked at.
struct Scan {
    outline: Outline,
    began: SystemTime,
    rests_until: Instant,
}

impl Default for Looks {
    fn default() -> Self {
        Self {
            turns: Turns::new(1, 1),
            last: Mutex::default(),
        }
    }
}

impl Mirror {
    /// Takes a snapshot if there is none, if a `dir` has changed, or if a suite is wanted.
    pub(super) async fn refresh(
        self: &Arc<Self>,
        repo: &Repo,
        client: Ipv4Addr,
        reason: Reason,
    ) -> Result<(), Miss> {
        let asked = Instant::now();
        let turn = self.looks.turns.wait(&repo.name, client).await?;
        let last = self.looks.last.lock().get(&repo.name).cloned();
        let last = last.filter(|last| last.repo == *repo);
        if let Some(last) = last.as_ref().filter(|last| last.answers(asked, &reason)) {
            return last.outcome;
        }
        let (mirror, repo) = (self.clone(), repo.clone());
        let look = turn.run(move || {
            let look = mirror.look(repo, &reason, last);
            let outcome = look.outcome;
            (mirror.looks.last.lock()).insert(look.repo.name.clone(), look);
            outcome
        });
        look.await?
    }

    fn look(&self, repo: Repo, reason: &Reason, last: Option<Look>) -> Look {
        let (began, clock, waits) = (Instant::now(), SystemTime::now(), self.waits(&repo.name));
        let is_fresh = |scan: &Arc<Scan>| {
            let missed = matches!(reason, Reason::Changed(at) if *at + FILE_CLOCK_LAG > scan.began);
            began < scan.rests_until && !missed && waits.during(|| scan.outline.holds())
        };
        if let Some(last) = last.filter(|last| last.scan.as_ref().is_some_and(is_fresh)) {
            return Look { began, ..last };
        }
        let outline = match &repo.source {
            RepoSource::Dir(folder) => Some(waits.during(|| Outline::of(folder))),
            _ => None,
        };
        let (suite, before) = (reason.suite(), self.current_id(&repo.name).ok().flatten());
        let taken = self.take_if_needed(&repo, suite);
        let rest = match &taken {
            Ok(id) if before.as_ref() != Some(id) => SHORTEST_REST,
            _ => (began.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST),
        };
        let outcome = match taken {
            Ok(_) => {
                self.recovered(&repo.name);
                Ok(())
            }
            Err(error) if error.is::<deb::NoSuite>() && repo.any_suite && suite.is_some() => {
                Err(Miss::NotFound)
            }
            Err(error) => Err(self.troubled(&repo.name, &error)),
        };
        let ended = Instant::now();
        let scan = outline.map(|outline| Scan {
            outline,
            began: clock,
            rests_until: ended + rest,
        });
        Look {
            repo,
            suite: suite.map(String::from),
            began,
            ended,
            outcome,
            scan: scan.map(Arc::new),
        }
    }
}

impl Reason {
    fn suite(&self) -> Option<&str> {
        match self {
            Self::Suite(suite) => Some(suite),
            _ => None,
        }
    }
}

impl Look {
    /// Whether it began after the request came, or failed while the request waited behind it.
    fn answers(&self, asked: Instant, reason: &Reason) -> bool {
        let covers =
            !matches!(reason, Reason::Changed(_)) && self.suite.as_deref() == reason.suite();
        (covers && self.began > asked)
            || (self.outcome == Err(Miss::Unavailable) && self.ended > asked)
    }
}
