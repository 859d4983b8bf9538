//! Exchanges as fast as a server answers, at a steady rate, and beside a busy mirror.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::usual_site;
use crate::clients::{perfdhcp, wrk};
use crate::compare::{Outcome, Run, Targets, mean_and_worst, measure_server, title};
use crate::daemon::{Daemon, PACKAGE_PATH};
use crate::lab::{Fleet, Lab, Server};
use crate::node::exchange_all;
use crate::peers;
use crate::table::{heading, median, row};
use crate::usage::watch;

/// As many as a node's firmware and iPXE make in an install and the boot after it.
const ROUNDS: u32 = 4;
const STEADY_RATE: f64 = 2000.0;
/// provision writes its timelines within a second, and that work must count.
const AFTERMATH: Duration = Duration::from_millis(1500);

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let daemon = usual_site(lab)?;
    let fleet = daemon.fleet;
    title("DHCP, as fast as the server answers", "Exchanges", "Lost");
    let (us, kea) = compare(lab, &daemon, |server| {
        let run = saturate(lab, server, fleet)?;
        let is_whole = || {
            !daemon
                .run("status n00001 --json")
                .contains("could not be stored")
        };
        ensure!(
            server.name != "provision" || is_whole(),
            "provision saved time by dropping lines of the timelines"
        );
        Ok(run)
    })?;
    if let Some(kea) = kea {
        targets.faster("DHCP", us, kea, 4.0, us.failed == 0.0);
        targets.at_most("DHCP, CPU for each", kea.name, us.cpu / kea.cpu, 0.25);
    }

    let steady = format!("DHCP, with {STEADY_RATE} exchanges offered in a second");
    title(&steady, "Exchanges", "Lost");
    compare(lab, &daemon, |server| {
        perfdhcp(lab, server, fleet, STEADY_RATE)
    })?;

    heading(
        "DHCP at 200 exchanges a second, while the mirror is saturated",
        "Server | Idle: mean, ms | Idle: worst, ms | Busy: mean, ms | Busy: worst, ms | Lost | Mirror, MB a second",
    );
    let daemon = usual_site(lab)?;
    let server = daemon.serve()?;
    beside_downloads(lab, fleet, server.name, &server, &server)?;
    drop(server);
    if !lab.options.only_us {
        lab.write(&format!("www{PACKAGE_PATH}"), &daemon.package)?;
        beside_downloads(
            lab,
            fleet,
            "Kea, nginx",
            &peers::kea(lab, fleet)?,
            &peers::nginx(lab)?,
        )?;
    }
    Ok(())
}

/// Prints a row for each server. Returns our outcome, and Kea's.
fn compare(
    lab: &Lab,
    daemon: &Daemon,
    run: impl Fn(&Server) -> Result<Run>,
) -> Result<(Outcome, Option<Outcome>)> {
    let measure = |server| measure_server(lab.options, server, &run);
    let us = measure(usual_site(lab)?.serve()?)?;
    daemon.serve_baseline()?.map(measure).transpose()?;
    let kea = (!lab.options.only_us).then(|| measure(peers::kea(lab, daemon.fleet)?));
    Ok((us, kea.transpose()?))
}

fn saturate(lab: &Lab, server: &Server, fleet: Fleet) -> Result<Run> {
    let ((times, seconds), mut usage) = watch(&[server], || {
        let start = Instant::now();
        let times = lab.nodes.run(|| exchange_all(fleet, ROUNDS))?;
        let seconds = start.elapsed().as_secs_f64();
        thread::sleep(AFTERMATH);
        Ok((times, seconds))
    })?;
    usage.wall = seconds;
    Ok(Run {
        done: times.len() as f64,
        failed: f64::from(fleet.count * ROUNDS) - times.len() as f64,
        seconds,
        latency: mean_and_worst(&times),
        usage,
    })
}

fn beside_downloads(
    lab: &Lab,
    fleet: Fleet,
    name: &str,
    dhcp: &Server,
    http: &Server,
) -> Result<()> {
    let mut runs = Vec::new();
    for _ in 0..lab.options.runs {
        let idle = perfdhcp(lab, dhcp, fleet, 200.0)?;
        let (busy, downloads) = thread::scope(|scope| {
            let downloads = scope.spawn(|| wrk(lab, http, PACKAGE_PATH, lab.options.seconds() + 1));
            thread::sleep(Duration::from_millis(400));
            (perfdhcp(lab, dhcp, fleet, 200.0), downloads.join())
        });
        let (busy, downloads) = (busy?, downloads.expect("wrk failed")?);
        let milliseconds = [idle.latency, busy.latency]
            .concat()
            .into_iter()
            .map(|time| time * 1e3);
        runs.push(
            milliseconds
                .chain([busy.failed, downloads.rate()])
                .collect::<Vec<_>>(),
        );
    }
    row(
        name,
        &[0, 1, 2, 3, 4, 5].map(|column| median(runs.iter().map(|run| run[column]))),
    );
    Ok(())
}
