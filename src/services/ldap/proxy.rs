//! Look-ups in the site's directory, merged and cached. A key is a search request as it was sent.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moka::future::{Cache, CacheBuilder};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::reply::{Answer, Memory};
use super::request::Search;
use super::upstream::Servers;
use crate::inventory::Upstream;

/// For each of the two caches. They share their answers.
const CACHE_BYTES: u64 = 128 << 20;
const BOOKKEEPING_BYTES: usize = 512;
/// So that a new user can log in soon after a failed try.
const EMPTY_ANSWER_LIFE: Duration = Duration::from_secs(10);
/// How long `status` goes on warning after a stale answer.
const STALE_WARNING_LIFE: Duration = Duration::from_secs(60);

type Answers = Cache<Vec<u8>, Arc<Answer>>;

pub struct Proxy {
    pub servers: Arc<Servers>,
    fresh: Answers,
    /// What is served when no server answers.
    last_known: Answers,
    served_stale: Mutex<Option<Instant>>,
    _watchers: JoinSet<()>,
}

struct Freshness(Duration);

impl moka::Expiry<Vec<u8>, Arc<Answer>> for Freshness {
    fn expire_after_create(&self, _: &Vec<u8>, new: &Arc<Answer>, _: Instant) -> Option<Duration> {
        Some(match new.count() {
            0 => self.0.min(EMPTY_ANSWER_LIFE),
            _ => self.0,
        })
    }

    /// An expired entry that has not been swept yet is updated, not created.
    fn expire_after_update(
        &self,
        key: &Vec<u8>,
        new: &Arc<Answer>,
        now: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(key, new, now)
    }
}

fn bounded() -> CacheBuilder<Vec<u8>, Arc<Answer>, Answers> {
    (Answers::builder().max_capacity(CACHE_BYTES))
        .weigher(|key, answer| (key.len() + answer.bytes() + BOOKKEEPING_BYTES) as u32)
}

impl Proxy {
    /// In an outage an admin adds a server or raises `outage`, and that must not lose the answers
    /// that `previous` is getting by on.
    pub fn start(config: &Upstream, previous: Option<&Self>) -> Self {
        let reader = |config: &Upstream| config.account.as_ref().map(|(name, _)| name.clone());
        let previous = previous.filter(|previous| {
            let old = &previous.servers.config;
            reader(old) == reader(config) && old.hide == config.hide
        });
        let servers = Arc::new(Servers::new(config.clone()));
        let mut watchers = JoinSet::new();
        for index in 0..servers.servers.len() {
            let servers = servers.clone();
            watchers.spawn(async move { servers.watch(&servers.servers[index]).await });
        }
        Self {
            servers,
            fresh: bounded().expire_after(Freshness(config.cache)).build(),
            last_known: previous.map_or_else(|| bounded().build(), |old| old.last_known.clone()),
            served_stale: Mutex::default(),
            _watchers: watchers,
        }
    }

    pub async fn cached(&self, key: &[u8]) -> Option<Arc<Answer>> {
        self.fresh.get(key).await
    }

    /// Callers with the same key share one query.
    pub async fn search(
        &self,
        client: IpAddr,
        key: &[u8],
        search: &Search<'_>,
        memory: &Memory,
    ) -> Arc<Answer> {
        let fetch = async {
            let mut found = self.servers.search(client, search, memory).await;
            found.fetched = Some(Instant::now());
            let answer = Arc::new(found);
            if !answer.is_complete() {
                return Err(answer);
            }
            // A full cache keeps what is read most, so a read must be counted.
            self.last_known.get(key).await;
            self.last_known.insert(key.to_vec(), answer.clone()).await;
            Ok(answer)
        };
        let failure = match self.fresh.try_get_with_by_ref(key, fetch).await {
            Ok(answer) => return answer,
            Err(failure) => Arc::unwrap_or_clone(failure),
        };
        let config = &self.servers.config;
        if failure.outcome.is_outage()
            && let Some(stale) = self.last_known.get(key).await
            && (stale.fetched).is_some_and(|at| at.elapsed() < config.cache + config.outage)
        {
            *self.served_stale.lock() = Some(Instant::now());
            return stale;
        }
        failure
    }

    pub fn warnings(&self) -> Vec<String> {
        let servers = &self.servers.servers;
        let mut warnings: Vec<_> = servers.iter().filter_map(|s| s.warning()).collect();
        if warnings.len() == servers.len() {
            warnings.push("no directory server answers, so passwords and new look-ups fail".into());
        }
        let last_stale = *self.served_stale.lock();
        if last_stale.is_some_and(|at| at.elapsed() < STALE_WARNING_LIFE) {
            warnings.push("nodes are getting stale answers about users from the cache".into());
        }
        warnings
    }
}
