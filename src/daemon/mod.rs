//! The daemon: it joins the inventory with what we have learned, and answers from that.

mod admin;
mod adopt;
mod apply;
mod booting;
mod compare;
mod config;
mod consoles;
mod directory;
mod discover;
mod drain;
mod examine;
mod fleet;
mod handoff;
mod harm;
mod health;
mod history;
mod host_keys;
mod install;
mod installers;
mod jobs;
mod listeners;
mod loaders;
mod logs;
mod looks;
mod managers;
mod members;
mod mirror;
mod observe;
mod once;
mod plan;
mod power;
mod protocol;
mod queues;
mod rollout;
mod start;
mod status;
mod view;
mod web;
mod why;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use arc_swap::{ArcSwap, ArcSwapOption};
pub use observe::observe;
use parking_lot::Mutex;
pub use start::serve;

use crate::image::{Image, Images};
use crate::mirror::Mirror;
use crate::services::dhcp::Pool;
use crate::services::ldap::Directory;
use crate::services::throttle::Throttle;
use crate::store::Store;

struct Daemon {
    state_dir: PathBuf,
    /// The files that `apply` reads unless told otherwise.
    inventory_path: Mutex<PathBuf>,
    fleet: Arc<fleet::Fleet>,
    store: Arc<Store>,
    pool: Arc<Pool>,
    web: Arc<crate::web::Web>,
    making_token: Mutex<()>,
    strangers: discover::Strangers,
    images: Images,
    installer_logs: crate::store::NodeLogs,
    installers: crate::boot::Installers,
    mirror: Arc<Mirror>,
    /// The images on disk, so that packet paths need not look.
    builds: ArcSwap<Vec<Image>>,
    /// Held for the whole of an apply or a change of bindings, so that there is one at a time.
    listeners: tokio::sync::Mutex<listeners::Listeners>,
    /// Why the last apply was refused, until one succeeds.
    refused_apply: Mutex<Option<String>>,
    batch: handoff::Handoff,
    census: health::Census,
    rollouts: rollout::Rollouts,
    hardware: crate::hardware::Hardware,
    power_orders: power::PowerOrders,
    job_looks: jobs::JobLooks,
    directory: ArcSwapOption<Directory>,
    /// The cluster CA's certificate, once a service has needed one.
    ca: ArcSwapOption<String>,
    ssh: host_keys::Locksmith,
    log_limit: Throttle,
    looks: looks::Looks,
    /// By snapshot and platform, since finding them reads a repo's whole list of files.
    tree_loaders: Mutex<std::collections::HashMap<String, Arc<crate::boot::TreeLoaders>>>,
}

impl Daemon {
    /// Images are built by another process. Returns why any cannot be read, and blocks.
    fn find_builds(&self) -> Result<Vec<String>> {
        let (images, damaged) = self.images.scan()?;
        self.builds.store(Arc::new(images));
        Ok(damaged)
    }
}
