//! The highest rate of exchanges that loses under 0.1%, and latency beside a busy mirror.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::usual_site;
use crate::clients::{perfdhcp, wrk};
use crate::compare::{Run, Targets, measure_server, title};
use crate::daemon::PACKAGE_PATH;
use crate::lab::{Fleet, Lab, Server};
use crate::node::{LOADER, on_nodes};
use crate::peers;
use crate::table::{heading, median, row};

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let daemon = usual_site(lab)?;
    let fleet = daemon.fleet;
    let measure = |server| {
        let mut guess = 2000.0;
        measure_server(lab.options, server, |server| {
            let best = highest_rate(lab, server, fleet, guess)?;
            guess = best.rate() * 0.7;
            on_nodes(lab, fleet, 100, async |node| {
                let file = node.lease(false).await?;
                ensure!(
                    file == LOADER,
                    "{} named the boot file `{file}`",
                    server.name
                );
                Ok(())
            })?;
            Ok(best)
        })
    };
    title("DHCP, with under 0.1% lost", "Exchanges", "Lost");
    let us = measure(daemon.serve()?)?;
    if !lab.options.only_us {
        targets.faster("DHCP", us, measure(peers::kea(lab, fleet)?)?, 4.0, true);
    }

    heading(
        "DHCP at 200 exchanges a second, while the mirror is saturated",
        "Server | Idle: mean, ms | Idle: worst, ms | Busy: mean, ms | Busy: worst, ms | Lost | Mirror, MB a second",
    );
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

/// Doubles or halves the offered rate until it has one that holds and one that does not, and then
/// narrows the gap to 5%. perfdhcp offers less than it is asked to, so what counts is the rate that
/// was reached, and the search ends when that stops growing.
fn highest_rate(lab: &Lab, server: &Server, fleet: Fleet, mut rate: f64) -> Result<Run> {
    let (mut best, mut low, mut high) = (None, 0.0, f64::INFINITY);
    while high / low > 1.05 && rate >= 10.0 {
        let run = perfdhcp(lab, server, fleet, rate)?;
        let is_whole = run.failed < (run.done + run.failed) / 1000.0;
        // A long queue can hide an overload for the length of a run.
        let keeps_up = run.latency[0] < 0.05;
        if is_whole && keeps_up {
            if best.is_some_and(|best: Run| run.rate() < best.rate() * 1.02) {
                break;
            }
            (best, low) = (Some(run), rate);
        } else {
            high = rate;
        }
        rate = match best {
            None => rate / 2.0,
            Some(_) if high.is_infinite() => rate * 2.0,
            Some(_) => (low * high).sqrt(),
        };
    }
    best.with_context(|| format!("{} keeps up with no rate", server.name))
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
