//! The management module on the network.

use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use async_snmp::{
    Agent, AuthProtocol, AuthoritativeEngine, BoxFuture, DesSaltState, GetNextResult, GetResult,
    HandlerResult, MibHandler, Oid, PreparedSet, PrivProtocol, RequestContext, SetCommitResult,
    SetTestResult, SetUndoResult, Value,
};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::{Chassis, PowerEvent};

pub const COMMUNITY: &str = "simulated-community";
/// SNMPv3 users, both with SHA and [`PASSWORD`].
pub const DES_USER: &str = "USERID";
pub const AES_USER: &str = "AESUSER";
pub const PASSWORD: &str = "simulated-password";

const ROOT: [u32; 10] = [1, 3, 6, 1, 4, 1, 2, 3, 51, 2];

/// Whom SNMP lets in.
#[derive(Default)]
pub(super) struct Access {
    pub communities: Vec<String>,
    /// Each with its password, its cipher and its privacy password.
    pub users: Vec<(String, String, PrivProtocol, String)>,
}

/// Answers until it is dropped, on a thread of its own in the caller's network namespace.
pub struct Module {
    pub address: SocketAddr,
    state: Arc<State>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

type Hook = Arc<dyn Fn(PowerEvent) + Send + Sync>;

struct State {
    chassis: Mutex<Chassis>,
    on_power: Mutex<Option<Hook>>,
}

impl Module {
    /// Port 0 picks a free one.
    pub fn start(address: SocketAddr, chassis: Chassis) -> Self {
        let user = |name: &str, cipher| (name.into(), PASSWORD.into(), cipher, PASSWORD.into());
        let access = Access {
            communities: vec![COMMUNITY.into()],
            users: vec![
                user(DES_USER, PrivProtocol::Des),
                user(AES_USER, PrivProtocol::Aes128),
            ],
        };
        Self::with_access(address, chassis, access)
    }

    pub(super) fn with_access(address: SocketAddr, chassis: Chassis, access: Access) -> Self {
        let state = Arc::new(State {
            chassis: Mutex::new(chassis),
            on_power: Mutex::default(),
        });
        let (stop, stopped) = oneshot::channel();
        let (tell, told) = mpsc::channel();
        let handler = state.clone();
        let serve = async move {
            let agent = agent(address, handler, access).await;
            let agent = agent.unwrap_or_else(|error| panic!("cannot serve {address}: {error}"));
            tell.send(agent.local_addr()).unwrap();
            tokio::select! {
                ended = agent.run() => ended.unwrap(),
                _ = stopped => {}
            }
        };
        let thread = thread::spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime.unwrap().block_on(serve)
        });
        Self {
            address: told.recv().expect("the module did not start"),
            state,
            running: Some((stop, thread)),
        }
    }

    /// To look at or change. The module waits while this is held.
    pub fn chassis(&self) -> MutexGuard<'_, Chassis> {
        self.state.chassis.lock()
    }

    /// `hook` runs on the module's thread, before the SET is answered, so it should be quick.
    pub fn on_power(&self, hook: impl Fn(PowerEvent) + Send + Sync + 'static) {
        *self.state.on_power.lock() = Some(Arc::new(hook));
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A hook may hold the last reference.
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

async fn agent(address: SocketAddr, handler: Arc<State>, access: Access) -> anyhow::Result<Agent> {
    let engine = AuthoritativeEngine::install(b"simulated".to_vec(), |_| Ok::<_, Infallible>(()))?;
    let mut builder = Agent::builder()
        .bind(address.to_string())
        .authoritative_engine(engine)
        .des_salt_state(DesSaltState::install(|_| Ok::<_, Infallible>(()))?)
        .handler(Oid::from_slice(&ROOT), handler)
        .allow_all_access();
    for community in access.communities {
        builder = builder.community(community.as_str());
    }
    for (name, password, cipher, key) in access.users {
        builder = builder.usm_user(name, |user| {
            user.auth_priv(AuthProtocol::Sha1, &password, cipher, &key)
        })?;
    }
    Ok(builder.build().await?)
}

impl State {
    async fn hang_if_dead(&self) {
        let dead = self.chassis.lock().dead;
        if dead {
            pending().await
        }
    }
}

impl MibHandler for State {
    fn get<'a>(
        &'a self,
        _: &'a RequestContext,
        oid: &'a Oid,
    ) -> BoxFuture<'a, HandlerResult<GetResult>> {
        Box::pin(async move {
            self.hang_if_dead().await;
            let value = self.chassis.lock().get(&oid.as_ref()[ROOT.len()..]);
            Ok(value.map_or(GetResult::NoSuchObject, GetResult::Value))
        })
    }

    /// Walks are not simulated.
    fn get_next<'a>(
        &'a self,
        _: &'a RequestContext,
        _: &'a Oid,
    ) -> BoxFuture<'a, HandlerResult<GetNextResult>> {
        Box::pin(async { Ok(GetNextResult::EndOfMibView) })
    }

    /// Like a module, this acts on each value as it comes, and undoes nothing.
    fn test_set<'a>(
        &'a self,
        _: &'a RequestContext,
        oid: &'a Oid,
        value: &'a Value,
    ) -> BoxFuture<'a, SetTestResult> {
        Box::pin(async move {
            self.hang_if_dead().await;
            let event = self
                .chassis
                .lock()
                .set(&oid.as_ref()[ROOT.len()..], value)?;
            let hook = self.on_power.lock().clone();
            if let (Some(event), Some(hook)) = (event, hook) {
                hook(event);
            }
            Ok(Box::new(Done) as Box<dyn PreparedSet>)
        })
    }
}

struct Done;

impl PreparedSet for Done {
    fn commit<'a>(
        &'a mut self,
        _: &'a RequestContext,
        _: &'a Oid,
        _: &'a Value,
    ) -> BoxFuture<'a, SetCommitResult> {
        Box::pin(async { Ok(()) })
    }

    fn undo<'a>(
        &'a mut self,
        _: &'a RequestContext,
        _: &'a Oid,
        _: &'a Value,
    ) -> BoxFuture<'a, SetUndoResult> {
        Box::pin(async { Ok(()) })
    }
}
