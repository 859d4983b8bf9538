//! Builds the daemon's parts, from the bottom up, and gives each the others that it uses.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::commands::*;
use super::listeners::{Hosts, Listeners, SocketFaults};
use super::netboot::*;
use super::reports::*;
use super::state::*;
use super::tasks::*;
use crate::hardware::Hardware;
use crate::services::dhcp::Pool;
use crate::store::{Database, NodeLogs, Store, Withdrawals, advise};
use crate::web::Web;

/// `part!(Type { a, b; c: value })` shares `a` and `b` with a new `Type`.
macro_rules! part {
    ($type:ident { $($shared:ident),* $(; $($own:ident: $value:expr),*)? }) => {
        Arc::new($type { $($shared: $shared.clone(),)* $($($own: $value),*)? })
    };
}

/// The parts that starting, ticking and stopping need.
pub struct Daemon {
    pub fleet: Arc<Fleet>,
    pub store: Arc<Store>,
    pub files: Arc<InventoryFiles>,
    pub software: Arc<Software>,
    pub batch: Arc<BatchState>,
    pub web: Arc<Web>,
    pub ca: Arc<ClusterCa>,
    pub directory: Arc<LdapHost>,
    pub listeners: Arc<tokio::sync::Mutex<Listeners>>,
    pub consoles: Arc<ConsoleHolder>,
    pub power_orders: Arc<PowerOrders>,
    pub publisher: Arc<WebPublisher>,
    pub router: Arc<Router>,
}

/// A background task that has yet to be spawned.
pub type Task = BoxFuture<'static, ()>;

/// Reads what was stored, and joins all parts. Nothing listens or runs yet.
#[rustfmt::skip]
pub fn wire(state_dir: &Path, database: Database, view: View) -> Result<(Daemon, Vec<Task>)> {
    let state_dir = state_dir.to_owned();
    let damage = |error| advise(&state_dir, error);
    let stored_rollouts = database.rollouts().map_err(damage)?;
    let records = database.records().map_err(damage)?;
    let leases = database.leases().map_err(damage)?;
    let controller = database.controller().map_err(damage)?;
    let munge_rotation = database.munge_rotation().map_err(damage)?;
    let withdrawals = Withdrawals::open(&state_dir)?;

    // Shared state
    let store = Store::start(database);
    let fleet = Fleet::new(view, records, store.clone(), withdrawals)?;
    let rollouts = Arc::new(Rollouts::new(stored_rollouts, &fleet, &store));
    let files = Arc::new(InventoryFiles::new(&state_dir, &fleet, &store));
    let software = Arc::new(Software::new(&state_dir, &fleet, &rollouts));
    let mirror = software.mirror.clone();
    let batch = Arc::new(BatchState::new(controller));
    let munge = Arc::new(MungeKeys::new(munge_rotation, &store));
    let job_poll = Arc::<JobPoll>::default();
    let hardware = Arc::<Hardware>::default();
    let readings = Arc::<PowerReadings>::default();
    let unknown_clients = Arc::<UnknownClients>::default();
    let transfers = Arc::<Transfers>::default();
    let ca = Arc::new(ClusterCa::new(&state_dir));
    let web = Arc::<Web>::default();
    let selector = part!(Selector { fleet, batch });
    let bios = Arc::new(BiosReadings::new(&fleet, &hardware));

    // The netboot path
    let host_keys = Arc::new(HostKeyIssuer::open(&state_dir, &fleet)?);
    let failure_counts = Arc::new(FailureCounts::new(&fleet));
    let log_files = NodeLogs::start(state_dir.join("installer-logs"));
    let installer_logs = part!(InstallerLogs { fleet; files: log_files });
    let documents = part!(Documents { fleet, software, ca, host_keys, munge });
    let configs = part!(NodeConfigs { fleet, software, batch, ca, host_keys });
    let actions = part!(NodeActions { fleet, rollouts, job_poll, bios, documents });
    let loaders = part!(Loaders { fleet, software, documents });
    let windows = part!(Windows { fleet, documents, configs, host_keys, installer_logs, bios });
    let node_munge = part!(NodeMunge { fleet, munge });
    let agents = part!(Agents {
        fleet, batch, documents, configs, rollouts, actions, failure_counts, node_munge
    });
    let swarms = Arc::new(Swarms::new(&state_dir, &fleet, &software, &transfers));
    let directory = part!(LdapHost { state_dir; directory: Default::default() });

    // Listeners
    let socket_faults = Arc::new(SocketFaults::new(&fleet));
    let hosts = Hosts {
        dhcp: part!(DhcpHost { fleet, store, software, unknown_clients }),
        pool: Arc::new(Pool::new(leases)),
        tftp: loaders.clone(),
        dns: fleet.clone(),
        http: part!(HttpHost { fleet, software, ca, loaders, windows, agents, transfers, swarms }),
        swarms,
        repos: part!(NodeRepos { fleet, software }),
        ntp: fleet.clone(),
        syslog: installer_logs.clone(),
        ldap: directory.clone(),
        senders: socket_faults.clone(),
    };
    let listeners = Arc::new(tokio::sync::Mutex::new(Listeners::new(hosts, &socket_faults)));

    // Reports
    let warnings = part!(Warnings {
        fleet, store, batch, software, rollouts, files, web, directory, socket_faults, munge
    });
    let status = part!(StatusReport {
        fleet, selector, software, configs, readings, unknown_clients, warnings, bios, transfers
    });
    let diagnoser = part!(Diagnoser {
        fleet, store, selector, installer_logs, hardware, readings, unknown_clients, transfers
    });
    let logs = part!(Logs { fleet, store, selector, installer_logs, hardware });
    let web_host = part!(WebHost { fleet, store, selector, status, diagnoser, logs, rollouts });

    // Background tasks
    let control = part!(PowerControl { fleet, hardware, readings, job_poll });
    let power_orders = Arc::new(PowerOrders::new(control));
    let chassis_ports = part!(ChassisPorts { fleet, hardware });
    let power_poll = part!(PowerPoll { fleet, hardware, readings, chassis_ports });
    let consoles = part!(ConsoleHolder { state_dir, fleet, hardware });
    let batch_sync = part!(BatchSync { fleet, store, batch, rollouts; memory: Default::default() });
    let publisher = part!(WebPublisher { state_dir, fleet, web, web_host, status, warnings });
    let (munge_orders, ordered) = tokio::sync::mpsc::channel(1);
    let tasks = vec![
        consoles.clone().run().boxed(),
        publisher.clone().run().boxed(),
        batch_sync.clone().run().boxed(),
        power_poll.clone().run().boxed(),
        part!(RolloutDriver { fleet, rollouts, batch, power_orders }).run().boxed(),
        part!(KexecWatch { fleet, rollouts, job_poll, power_orders }).run().boxed(),
        part!(BiosOrders { fleet, hardware, bios, rollouts, job_poll }).run().boxed(),
        part!(BiosPoll { fleet, bios }).run().boxed(),
        part!(MungeSwitch { fleet, batch, munge }).run(ordered).boxed(),
        part!(MirrorUpkeep { fleet, mirror }).run().boxed(),
        part!(NetbootTools { software }).run().boxed(),
        part!(SwitchPortBinder { fleet, unknown_clients }).run().boxed(),
    ];

    // Admin commands
    let arming = part!(Arming { fleet, selector, batch, power_orders });
    let installs = part!(Installs { fleet, batch, selector, software, arming });
    let proposer = part!(Proposer { fleet, selector, software, rollouts, batch, installs, bios });
    let router = Arc::new(Router {
        audit: part!(Audit { state_dir, fleet, selector }),
        inspect: part!(Inspect { fleet, store, selector, status, diagnoser, logs, power_poll }),
        comparer: part!(Comparer { fleet, selector, hardware }),
        doctor: part!(Doctor { state_dir, fleet, hardware }),
        web: part!(WebLinks { state_dir, web, publisher; making_token: Default::default() }),
        planner: part!(Planner { fleet, selector, files, listeners, ca, bios }),
        applier: part!(Applier { fleet, store, files, listeners, directory, ca, bios }),
        queues: part!(Queues { fleet, files, batch, batch_sync }),
        consoles: part!(Consoles { fleet, selector, hardware, consoles }),
        one_off_boots: part!(OneOffBoots { fleet, selector, software, arming }),
        power: part!(PowerSwitch { fleet, selector, hardware, power_orders }),
        upkeep: part!(ManagerUpkeep { fleet, selector, hardware }),
        drains: part!(Drains { fleet, selector, batch, batch_sync }),
        snapshots: part!(SnapshotMoves { fleet, selector, software }),
        adoptions: part!(Adoptions { fleet, selector, documents, host_keys }),
        node_keys: part!(NodeKeys { fleet, selector }),
        munge_rotations: part!(MungeRotations { fleet, munge; orders: munge_orders }),
        discoverer: part!(Discoverer { fleet, selector, hardware, unknown_clients, chassis_ports }),
        chassis: part!(ChassisSetup { fleet, selector, chassis_ports }),
        replacements: part!(Replacements {
            fleet, selector, hardware, unknown_clients, batch, batch_sync, power_orders
        }),
        managers: part!(ManagerSetup { state_dir, fleet, selector, hardware }),
        rollouts: part!(RolloutCommands { fleet, software, rollouts, proposer }),
        bios: part!(BiosCommands { fleet, selector, hardware, bios, rollouts }),
        installs,
        arming,
    });

    let daemon = Daemon {
        fleet, store, files, software, batch, web, ca, directory, listeners, consoles,
        power_orders, publisher, router,
    };
    Ok((daemon, tasks))
}
