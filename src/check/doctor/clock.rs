//! Whether the head's clock is right. Nodes take their time from it, and certificates their dates.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, UdpSocket};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;

use super::context::DoctorContext;
use super::parallel::in_parallel;
use crate::api::Remark;
use crate::services::ntp;

const TIMEOUT: Duration = Duration::from_secs(1);
const TRIES: usize = 3;
const NOTICEABLE_SECONDS: u32 = 5;
/// The error past which munge refuses credentials.
const HARMFUL_SECONDS: u32 = 300;
const FIX: &str = "set the clock, and keep it right with chrony or `timedatectl set-ntp true`";

pub fn check(context: &DoctorContext) -> Vec<Remark> {
    let cluster = &context.cluster;
    let servers = cluster
        .site
        .networks
        .iter()
        .flat_map(|network| &network.ntp);
    let servers: BTreeSet<_> = servers
        .filter(|&&server| cluster.heads().all(|head| head != server))
        .collect();
    let mut remarks = in_parallel(servers, |&server| compare_with(server));
    let program = std::env::current_exe().unwrap_or_default();
    remarks.extend(
        [&*program, context.sources.path()]
            .into_iter()
            .find_map(from_the_future),
    );
    if remarks.is_empty() {
        remarks.push(match is_synchronised() {
            Some(true) => Remark::ok("it is kept in step with a time server"),
            Some(false) => Remark::warning("no time server keeps it right", FIX),
            None => Remark::skipped(format!(
                "it says {}, and no network names an `ntp` server to compare it with",
                Timestamp::now().strftime("%F %T UTC")
            )),
        });
    }
    remarks
}

fn compare_with(server: Ipv4Addr) -> Remark {
    let Some(ahead) = (0..TRIES).find_map(|_| seconds_ahead_of(server)) else {
        return Remark::warning(
            format!("the time server {server} does not tell the head the time"),
            "start it, or correct the network's `ntp`",
        );
    };
    let (gap, way) = (
        ahead.unsigned_abs(),
        if ahead > 0 { "ahead of" } else { "behind" },
    );
    if gap < NOTICEABLE_SECONDS {
        return Remark::ok(format!("it agrees with the time server {server}"));
    }
    Remark::problem(format!("it is {gap} s {way} the time server {server}"), FIX)
        .only_a_warning_if(gap < HARMFUL_SECONDS)
}

fn seconds_ahead_of(server: Ipv4Addr) -> Option<i32> {
    let socket = UdpSocket::bind("0.0.0.0:0").ok()?;
    socket.set_read_timeout(Some(TIMEOUT)).ok()?;
    socket.connect((server, 123)).ok()?;
    socket.send(&ntp::QUESTION).ok()?;
    let mut reply = [0; 128];
    let length = socket.recv(&mut reply).ok()?;
    ntp::seconds_ahead(Timestamp::now(), &reply[..length])
}

/// A remark if a file's time is days ahead of the clock. A clock that has lost its battery is years
/// behind the files on the disk.
fn from_the_future(path: &Path) -> Option<Remark> {
    let written = path.metadata().ok()?.modified().ok()?;
    let days = written.elapsed().err()?.duration().as_secs() / 86_400;
    let message = format!(
        "by this clock, {} will be written in {days} days",
        path.display()
    );
    (days > 1).then(|| Remark::problem(message, FIX))
}

fn is_synchronised() -> Option<bool> {
    if !Path::new("/run/systemd/system").exists() {
        return None;
    }
    let question = ["show", "--property=NTPSynchronized", "--value"];
    let output = Command::new("timedatectl").args(question).output().ok()?;
    output
        .status
        .success()
        .then(|| output.stdout.starts_with(b"yes"))
}
