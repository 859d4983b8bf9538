//! Starting, ticking and stopping.

mod notify;

use std::io::Write;
use std::path::{Path, absolute};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinSet, block_in_place};

use super::fleet::Fleet;
use super::view::View;
use super::{Daemon, admin};
use crate::image::Images;
use crate::inventory::Sources;
use crate::mirror::Mirror;
use crate::services::dhcp::Pool;
use crate::services::throttle::Throttle;
use crate::store::{Database, Store, Withdrawals, advise};
use crate::text::counted;

const TICK: Duration = Duration::from_secs(2);
/// Enough for a reload that fails and one that takes it back. The unit's `TimeoutStopSec` is longer.
const LONGEST_STOP: Duration = Duration::from_secs(540);

/// Serves until SIGTERM or SIGINT. With `apply`, starts from the files even if an inventory is stored.
pub async fn serve(inventory: &Path, state_dir: &Path, apply: bool) -> Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;

    let _lock = crate::store::lock(state_dir)?;
    let daemon = Daemon::start(&absolute(inventory)?, &absolute(state_dir)?, apply).await?;
    daemon.open_web().await;
    let admins = admin::listen(state_dir).context("cannot make the admin socket")?;
    let mut duties = JoinSet::new();
    // Before any admin asks for one.
    daemon.hold_consoles();
    daemon.carry_out_orders(&daemon.fleet.names_where(|_, record| record.power.is_some()));
    duties.spawn(daemon.clone().keep_consoles_held());
    duties.spawn(daemon.clone().serve_admins(admins));
    duties.spawn(daemon.clone().keep_looking());
    duties.spawn(daemon.clone().keep_batch_in_step());
    duties.spawn(daemon.clone().drive_rollouts());
    duties.spawn(daemon.clone().look_after_repos());
    duties.spawn(daemon.clone().look_into_silences());
    duties.spawn(daemon.clone().bind_by_switch_port());
    // Apart from the loop below, since an apply may wait for the batch system.
    let reloading = daemon.clone();
    duties.spawn(async move {
        while hangup.recv().await.is_some() {
            reloading.apply_on_hangup().await;
        }
    });
    notify::service_manager("READY=1");
    let mut tick = tokio::time::interval(TICK);
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = tick.tick() => daemon.tick().await?,
            _ = duties.join_next() => bail!("a part of the daemon has stopped; see above"),
        }
    }
    notify::service_manager("STOPPING=1");
    if daemon.batch.loading.try_lock().is_err() {
        tracing::info!("stopping once the batch system has its files; signal again to stop now");
    }
    let finished = async {
        // Never released, so that no other load begins.
        std::mem::forget(daemon.batch.loading.lock().await);
        daemon.web.finish_hooks().await;
    };
    tokio::select! {
        () = finished => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = tokio::time::sleep(LONGEST_STOP) => {}
    }
    daemon.store.flush().await
}

impl Daemon {
    async fn start(inventory: &Path, state_dir: &Path, apply: bool) -> Result<Arc<Self>> {
        let damage = |error| advise(state_dir, error);
        let database = Database::open(state_dir).map_err(damage)?;
        let stored = database.inventory(0).map_err(damage)?;
        let resuming = stored.is_some() && !apply;
        let way_out = |error: anyhow::Error| match resuming {
            true => error.context(
                "cannot serve the last applied inventory (`serve --apply` starts from the files)",
            ),
            false => error,
        };
        let sources = match &stored {
            Some(sources) if resuming => sources.clone(),
            _ => Sources::read(inventory)?,
        };
        let bindings = Arc::new(database.bindings().map_err(damage)?);
        let accepted = stored.as_ref() == Some(&sources);
        let (view, warnings) =
            View::new(sources, accepted, bindings, state_dir).map_err(way_out)?;
        // The log may be on a disk that is full.
        let _ = write!(std::io::stderr(), "{warnings}");
        let rollouts = super::rollout::Rollouts::new(database.rollouts().map_err(damage)?);
        let records = database.records().map_err(damage)?;
        let leases = database.leases().map_err(damage)?;
        let withdrawals = Withdrawals::open(state_dir)?;
        rollouts.take_up(&withdrawals);
        let store = Store::start(database);
        let daemon = Arc::new(Self {
            state_dir: state_dir.to_owned(),
            inventory_path: Mutex::new(view.sources.path().to_owned()),
            fleet: Fleet::new(view, records, store.clone(), withdrawals)?,
            store,
            pool: Arc::new(Pool::new(leases)),
            web: Arc::default(),
            making_token: Mutex::default(),
            strangers: Default::default(),
            looks: Default::default(),
            images: Images::new(state_dir),
            installer_logs: crate::store::NodeLogs::start(state_dir.join("installer-logs")),
            installers: crate::boot::Installers::new(state_dir),
            mirror: Arc::new(Mirror::new(state_dir)),
            builds: Default::default(),
            listeners: Default::default(),
            refused_apply: Mutex::default(),
            batch: Default::default(),
            census: Default::default(),
            rollouts,
            hardware: Default::default(),
            power_orders: Default::default(),
            job_looks: Default::default(),
            directory: Default::default(),
            ca: Default::default(),
            ssh: super::host_keys::Locksmith::open(state_dir)?,
            tree_loaders: Default::default(),
            log_limit: Throttle::new(100),
        });

        let view = daemon.fleet.view();
        let mut listeners = daemon.listeners.lock().await;
        if resuming {
            listeners.expect(&view.cluster);
        }
        let sockets = listeners.prepare(&daemon, &view.cluster).map_err(way_out)?;
        daemon
            .directory
            .store(daemon.prepare_directory(&view.cluster)?);
        if stored.as_ref() != Some(&view.sources) {
            daemon.store.database.push_inventory(&view.sources)?;
            daemon.record_start(apply);
        }
        daemon.refresh();
        listeners.switch(sockets);
        drop(listeners);
        let nodes = counted(view.cluster.nodes().len(), "node");
        tracing::info!("{}: {nodes}", view.cluster.site.name);
        if let Some(drift) = daemon.inventory_drift(&view) {
            tracing::warn!("{drift}");
        }
        Ok(daemon)
    }

    async fn tick(self: &Arc<Self>) -> Result<()> {
        // An apply holds them, perhaps for as long as the batch system hangs.
        if let Ok(mut listeners) = self.listeners.try_lock() {
            // Better to be restarted than to run on with a service silently missing.
            if let Some(service) = listeners.dead() {
                bail!("{service} has stopped; see above");
            }
            let view = self.fleet.view();
            listeners.follow_interfaces(self, &view.cluster).await;
        }
        block_in_place(|| {
            self.refresh();
            give_memory_back();
        });
        Ok(())
    }

    fn refresh(&self) {
        // `status` shows the failure.
        let _ = self.find_builds();
        self.fleet.review();
    }
}

/// glibc would keep all that an `apply` or a boot storm has freed.
#[allow(unsafe_code)]
fn give_memory_back() {
    // SAFETY: It takes no pointer, and may be called from any thread.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
