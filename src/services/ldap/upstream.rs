//! The site's servers: which are up, and a pool of connections to them.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::link::Link;
use super::reply::{Answer, Memory, Outcome, code};
use super::request::Search;
use crate::inventory::{LdapServer, Upstream};
use crate::text::printable;

const POOL_SIZE: usize = 8;
/// So that one node's slow searches cannot take the whole pool.
const TURNS_PER_LANE: usize = 3;
const LANES: usize = 256;
const POOL_WAIT: Duration = Duration::from_secs(4);
/// Two dead servers still fit in the 6 s for which sssd waits.
const CONNECT: Duration = Duration::from_millis(2500);
/// Servers hash slowly on purpose, and some wait for a second factor.
const USER_BIND: Duration = Duration::from_secs(30);
/// Firewalls forget idle connections without telling either end.
const MAX_IDLE: Duration = Duration::from_secs(60);
const CHECK_PERIOD: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(8);

pub struct Servers {
    pub config: Upstream,
    pub servers: Vec<Server>,
    turns: Semaphore,
    /// Each client waits in the one that its address hashes to.
    lanes: [Semaphore; LANES],
    hasher: RandomState,
}

pub struct Server {
    address: LdapServer,
    state: Mutex<State>,
    failed: Notify,
}

#[derive(Default)]
struct State {
    /// Why requests skip this server. Only [`Servers::watch`] tries it then.
    fault: Option<String>,
    /// Bound as the service account, with when each was last used.
    idle: Vec<(Link, Instant)>,
}

/// The end of a user's bind.
pub struct Bound {
    pub outcome: Outcome,
    pub policy: Option<Vec<u8>>,
    /// That user's own connection, if the bind succeeded.
    pub link: Option<Link>,
}

impl From<Outcome> for Bound {
    fn from(outcome: Outcome) -> Self {
        let (policy, link) = (None, None);
        Self {
            outcome,
            policy,
            link,
        }
    }
}

impl Servers {
    pub fn new(config: Upstream) -> Self {
        let servers = config.servers.iter().map(|address| Server {
            address: address.clone(),
            state: Mutex::default(),
            failed: Notify::new(),
        });
        Self {
            servers: servers.collect(),
            turns: Semaphore::new(POOL_SIZE),
            lanes: std::array::from_fn(|_| Semaphore::new(TURNS_PER_LANE)),
            hasher: RandomState::new(),
            config,
        }
    }

    /// Searches as the service account, on the first server that answers.
    pub async fn search(&self, client: IpAddr, search: &Search<'_>, memory: &Memory) -> Answer {
        let lane = &self.lanes[self.hasher.hash_one(client) as usize % LANES];
        let turn = async { (lane.acquire().await, self.turns.acquire().await) };
        let Ok(_turn) = timeout(POOL_WAIT, turn).await else {
            return Outcome::BUSY.into();
        };
        for server in self.up() {
            match self.search_on(server, search, memory).await {
                Ok(answer) if answer.outcome.is_outage() => {}
                Ok(answer) => return answer,
                Err(error) => server.fail(&error),
            }
        }
        Outcome::UNAVAILABLE.into()
    }

    async fn search_on(
        &self,
        server: &Server,
        search: &Search<'_>,
        memory: &Memory,
    ) -> Result<Answer> {
        let mut idle = server.take_idle();
        loop {
            let reused = idle.is_some();
            let mut link = match idle.take() {
                Some(link) => link,
                None => self.sign_in(server).await?,
            };
            match link.search(search, &self.config.hide, memory).await {
                Ok(answer) => {
                    server.state.lock().idle.push((link, Instant::now()));
                    return Ok(answer);
                }
                // The server closed an idle connection just as we took it.
                Err(error) if reused && error.is::<ldap3::LdapError>() => {}
                // It has just let us in, so this request may be what made it hang up. No user
                // should be able to put a server out of use.
                Err(error) if error.is::<ldap3::LdapError>() => {
                    return Ok(Outcome::UNAVAILABLE.into());
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// A password is sent once at most, since a second try could count towards a lock-out.
    pub async fn bind(&self, name: &str, password: &str, wants_policy: bool) -> Bound {
        for server in self.up() {
            let open = async {
                let link = Link::open(&server.address, self.config.ca.as_deref()).await?;
                link.ping().await.map(|()| link)
            };
            let mut link = match promptly(open).await {
                Ok(link) => link,
                Err(error) => {
                    server.fail(&error);
                    continue;
                }
            };
            let bound = timeout(USER_BIND, link.bind(name, password, wants_policy)).await;
            let Ok(Ok((outcome, policy))) = bound else {
                break;
            };
            return Bound {
                link: (outcome.code == code::SUCCESS).then_some(link),
                outcome,
                policy,
            };
        }
        Outcome::UNAVAILABLE.into()
    }

    /// Keeps trying `server`, so that requests need not, and so that `status` knows.
    pub async fn watch(&self, server: &Server) {
        let mut retry = FIRST_RETRY;
        loop {
            match async { self.sign_in(server).await?.ping().await }.await {
                Ok(()) => {
                    if server.state.lock().fault.take().is_some() {
                        tracing::info!("the directory server {} is back", server.address);
                    }
                    retry = FIRST_RETRY;
                    let _ = timeout(CHECK_PERIOD, server.failed.notified()).await;
                }
                Err(error) => {
                    server.fail(&error);
                    retry = LAST_RETRY.min(retry * 2);
                }
            }
            sleep(retry).await;
        }
    }

    /// The password is read each time, so a new one needs no restart.
    async fn sign_in(&self, server: &Server) -> Result<Link> {
        promptly(async {
            let mut link = Link::open(&server.address, self.config.ca.as_deref()).await?;
            if let Some((name, password)) = &self.config.account {
                let password = password.read_text()?;
                let password = password.expose_secret();
                ensure!(!password.is_empty(), "`ldap.bind.password` is blank");
                let code = link.bind(name, password, false).await?.0.code;
                ensure!(
                    code == code::SUCCESS,
                    "it refuses the account {name} with result {code} (check `ldap.bind`)"
                );
            }
            Ok(link)
        })
        .await
    }

    fn up(&self) -> impl Iterator<Item = &Server> {
        (self.servers.iter()).filter(|server| server.state.lock().fault.is_none())
    }
}

/// For each server in order, whether it lets the service account in.
pub async fn probe(config: &Upstream) -> Vec<Result<()>> {
    let all = &Servers::new(config.clone());
    let mut tries = Vec::new();
    for server in &all.servers {
        tries.push(async move { all.sign_in(server).await?.ping().await });
    }
    futures_util::future::join_all(tries).await
}

async fn promptly(open: impl Future<Output = Result<Link>>) -> Result<Link> {
    timeout(CONNECT, open).await.context("it does not answer")?
}

impl Server {
    pub fn warning(&self) -> Option<String> {
        let (address, fault) = (&self.address, self.state.lock().fault.clone()?);
        Some(format!(
            "the directory server {address} is not in use: {fault}"
        ))
    }

    fn fail(&self, error: &anyhow::Error) {
        let fault = printable(&format!("{error:#}"), 300);
        let mut state = self.state.lock();
        state.idle.clear();
        if state.fault.replace(fault.clone()).is_none() {
            tracing::warn!("the directory server {} failed: {fault}", self.address);
            self.failed.notify_one();
        }
    }

    fn take_idle(&self) -> Option<Link> {
        let idle = &mut self.state.lock().idle;
        idle.retain(|(link, since)| !link.is_closed() && since.elapsed() < MAX_IDLE);
        idle.pop().map(|(link, _)| link)
    }
}
