//! What servers and clients cost, read from the kernel.

use std::collections::HashMap;
use std::fs;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::lab::Server;

const TICKS_A_SECOND: f64 = 100.0;

/// Empty for a process that has gone.
fn read(id: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{id}/{file}")).unwrap_or_default()
}

/// The names in `fd` or `task`.
pub fn entries(id: u32, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{id}/{folder}"))
        .into_iter()
        .flatten()
        .flatten();
    entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect()
}

/// A process, and then its descendants.
pub fn family(id: u32) -> Vec<u32> {
    let mut members = vec![id];
    for thread in entries(id, "task") {
        let children = read(id, &format!("task/{thread}/children"));
        members.extend(
            children
                .split_whitespace()
                .flat_map(str::parse)
                .flat_map(family),
        );
    }
    members
}

fn bytes(text: &str, field: &str) -> f64 {
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    value
        .and_then(|value| value.trim().parse().ok())
        .unwrap_or(0.0)
        * 1024.0
}

/// Of a process and its descendants, in bytes. A page that they share counts once.
pub fn anonymous_memory(id: u32) -> f64 {
    let own = |id| bytes(&read(id, "smaps_rollup"), "Pss_Anon:");
    family(id).into_iter().map(own).sum()
}

/// The most that a process has ever had resident, in bytes.
pub fn peak_memory(id: u32) -> f64 {
    bytes(&read(id, "status"), "VmHWM:")
}

/// Seconds of CPU: those of all its threads, and those of the children that it has waited for.
pub fn cpu(id: u32) -> Option<(f64, f64)> {
    let stat = read(id, "stat");
    let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
    let times: Vec<f64> = fields.flat_map(str::parse).collect();
    // Ticks are too coarse for a child that serves one transfer.
    let first_thread: f64 = read(id, "schedstat").split(' ').next()?.parse().ok()?;
    let own = ((times[0] + times[1]) / TICKS_A_SECOND).max(first_thread / 1e9);
    Some((own, (times[2] + times[3]) / TICKS_A_SECOND))
}

/// Seconds of CPU that this program and the clients that have ended have taken.
pub fn client_cpu() -> Result<f64> {
    let mut microseconds = 0;
    for who in [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN] {
        let usage = getrusage(who)?;
        microseconds += (usage.user_time() + usage.system_time()).num_microseconds();
    }
    Ok(microseconds as f64 / 1e6)
}

/// Times are in seconds.
#[derive(Clone, Copy)]
pub struct Usage {
    pub wall: f64,
    pub server_cpu: f64,
    pub client_cpu: f64,
    /// The most anonymous memory that the servers were seen to have.
    pub memory: f64,
}

/// Watches the servers while `work` runs.
pub fn watch<T>(servers: &[&Server], work: impl FnOnce() -> Result<T>) -> Result<(T, Usage)> {
    let ids: Vec<_> = servers.iter().map(|server| server.id()).collect();
    let times = || -> HashMap<_, _> {
        let members = ids.iter().copied().flat_map(family);
        members.filter_map(|id| Some((id, cpu(id)?))).collect()
    };
    let memory = || ids.iter().copied().map(anonymous_memory).sum::<f64>();
    let (first, client_before, start) = (times(), client_cpu()?, Instant::now());
    let (running, ended) = mpsc::channel::<()>();
    // tftpd-hpa never waits for its children, so their time is in no total: it must be sampled.
    let sample = move || {
        let (mut seen, mut most, mut samples) = (HashMap::new(), 0.0_f64, 0);
        while ended.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
            seen.extend(times());
            samples += 1;
            if samples % 5 == 3 {
                most = most.max(memory());
            }
        }
        (seen, most)
    };
    let (result, wall, sampled) = thread::scope(|scope| {
        let sampler = scope.spawn(sample);
        let (result, wall) = (work(), start.elapsed().as_secs_f64());
        drop(running);
        (result, wall, sampler.join())
    });
    let (mut seen, most) = sampled.expect("the sampler panicked");
    let last = times();
    seen.extend(&last);
    let (mut living, mut gone, mut waited_for) = (0.0, 0.0, 0.0);
    for (id, (own, children)) in seen {
        let before = first.get(&id).copied().unwrap_or_default();
        *(if last.contains_key(&id) {
            &mut living
        } else {
            &mut gone
        }) += own - before.0;
        waited_for += children - before.1;
    }
    let usage = Usage {
        wall,
        server_cpu: living + f64::max(gone, waited_for),
        client_cpu: client_cpu()? - client_before,
        memory: most.max(memory()),
    };
    Ok((result?, usage))
}
