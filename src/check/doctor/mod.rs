//! Whether this machine is fit to be the head. Nothing here changes it.

mod addresses;
mod clock;
mod firewall;
mod machine;
mod other_dhcp;
mod ports;
mod reach;
mod secrets;
mod sockets;
mod wire;

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use nix::sys::socket::{UnixCredentials, getsockopt, sockopt};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use crate::api::{self, HeadCheck, Remark, SocketPath, call};
use crate::hardware::Hardware;
use crate::inventory::{self, Cluster, Sources};

/// For a check that keeps the deadline itself to say what it has found.
const GRACE: Duration = Duration::from_secs(2);

/// What is examined.
pub struct DoctorContext {
    pub sources: Sources,
    pub cluster: Arc<Cluster>,
    pub state_dir: PathBuf,
    pub deadline: Instant,
}

/// Runs the checks side by side. Each gives at least one remark.
pub async fn examine(
    inventory: &Path,
    state_dir: &Path,
    checks: &[HeadCheck],
    limit: Duration,
) -> Vec<(HeadCheck, Remark)> {
    let (sources, cluster) = match inventory::load(inventory, state_dir) {
        Ok(loaded) => loaded,
        Err(error) => {
            let error = format!("{error:#}");
            let problem = error.lines().next().unwrap_or_default();
            let fix = "run `provision check`; nothing else can be checked without the inventory";
            return vec![(HeadCheck::Inventory, Remark::problem(problem, fix))];
        }
    };
    let context = &Arc::new(DoctorContext {
        sources,
        cluster: Arc::new(cluster),
        state_dir: state_dir.to_owned(),
        deadline: Instant::now() + limit,
    });
    let hardware = &Hardware::default();
    let runs = checks.iter().map(|&check| async move {
        let run = async {
            match by_the_daemon(context, check).await {
                Some(remarks) => remarks,
                None => context.undergo(check, hardware).await,
            }
        };
        let remarks = timeout_at(context.deadline + GRACE, run).await;
        let remarks = remarks.unwrap_or_else(|_| vec![out_of_time("the check")]);
        remarks.into_iter().map(move |remark| (check, remark))
    });
    join_all(runs).await.into_iter().flatten().collect()
}

/// What counts is whether the daemon gets through, with its own user and environment. `None` if
/// there is none, or if it serves another inventory.
async fn by_the_daemon(context: &Arc<DoctorContext>, check: HeadCheck) -> Option<Vec<Remark>> {
    use HeadCheck::{Batch, Directory, Managers, Repos, Secrets};
    if ![Secrets, Repos, Directory, Managers, Batch].contains(&check) {
        return None;
    }
    let request = call::Examine {
        check,
        sources: context.sources.clone(),
        limit: context.time_left(),
    };
    let state_dir = context.state_dir.clone();
    let asked = spawn_blocking(move || api::ask(&state_dir, request));
    asked.await.ok()?.ok()?
}

impl DoctorContext {
    pub async fn undergo(self: &Arc<Self>, check: HeadCheck, hardware: &Hardware) -> Vec<Remark> {
        let blocking: fn(&Self) -> Vec<Remark> = match check {
            HeadCheck::Inventory => machine::inventory,
            HeadCheck::Addresses => addresses::check,
            HeadCheck::Ports => ports::check,
            HeadCheck::Firewall => firewall::check,
            HeadCheck::Dhcp => other_dhcp::check,
            HeadCheck::Neighbours => machine::neighbours,
            HeadCheck::Disk => machine::disk,
            HeadCheck::Clock => clock::check,
            HeadCheck::Loaders => machine::loaders,
            HeadCheck::Secrets => secrets::check,
            HeadCheck::Repos => return reach::repos(self).await,
            HeadCheck::Directory => return reach::directory(self).await,
            HeadCheck::Managers => return reach::managers(self, hardware).await,
            HeadCheck::Batch => return reach::batch(self).await,
        };
        let context = self.clone();
        let remarks = spawn_blocking(move || blocking(&context)).await;
        remarks.unwrap_or_else(|error| vec![Remark::problem(error.to_string(), "report this bug")])
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// The process that serves this state folder.
    fn daemon(&self) -> std::io::Result<UnixCredentials> {
        let stream = UnixStream::connect(SocketPath::new(&self.state_dir)?.get())?;
        Ok(getsockopt(&stream, sockopt::PeerCredentials)?)
    }
}

fn out_of_time(what: &str) -> Remark {
    Remark::problem(
        format!("{what} gave no answer in time"),
        "see that nothing drops the packets on the way, or allow more time with --timeout",
    )
}

/// `well`, if there is nothing else to say.
fn or_ok(mut remarks: Vec<Remark>, well: impl AsRef<str>) -> Vec<Remark> {
    if remarks.is_empty() {
        remarks.push(Remark::ok(well));
    }
    remarks
}

/// Does some waiting for each item, all at once.
fn side_by_side<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads = items
            .into_iter()
            .map(|item| scope.spawn(move || work(item)));
        let results = Vec::from_iter(threads)
            .into_iter()
            .map(|thread| thread.join());
        results
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
