//! Every node is powered on at the same moment, is installed, and reports.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;

use crate::compare::{Run, Targets, mean_and_worst, measure, title};
use crate::daemon::Daemon;
use crate::lab::{Fleet, Lab, Server};
use crate::node::{Image, LOADER, Node, Wire, simulate};
use crate::peers;
use crate::usage::watch;

/// A node that has not reported by then is lost.
const LIMIT: Duration = Duration::from_secs(120);

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let options = lab.options;
    let loader = lab.write_random(&format!("files/{LOADER}"), 74_000)?;
    for (count, relayed, root_size) in [(252, false, 16 << 20), (5000, true, 1 << 20)] {
        let fleet = Fleet {
            count: options.shrunk(count),
            relayed,
        };
        let job = format!("Boot storm of {}", fleet.count);
        title(&job, "Nodes", "Lost");
        let armed = || {
            let daemon = Daemon::prepare(lab, fleet, root_size)?;
            let server = daemon.serve()?;
            daemon.run("install --yes n*");
            anyhow::Ok((daemon, server))
        };
        let mut notes = Vec::new();
        let us = measure(options, "provision", || {
            let (daemon, server) = armed()?;
            let mut run = storm(lab, &[&server], fleet, &loader, &daemon.image, &mut notes)?;
            // A node also counts as lost unless the head has it ready.
            run.done = run.done.min(daemon.count("ready")? as f64);
            run.failed = f64::from(fleet.count) - run.done;
            Ok(run)
        })?;
        if !options.only_us {
            let (daemon, server) = armed()?;
            copy_answers(lab, &daemon, &loader)?;
            drop(server);
            let peer = measure(options, "dnsmasq, nginx", || {
                let servers = [&peers::dnsmasq(lab, fleet, true)?, &peers::nginx(lab)?];
                storm(lab, &servers, fleet, &loader, &daemon.image, &mut notes)
            })?;
            targets.faster(&job, us, peer, 1.0, us.failed == 0.0);
            // It would take the place of the script that we generate.
            std::fs::remove_file(lab.path("files/boot.ipxe"))?;
        }
        println!("\n{}", notes.join("\n"));
    }
    Ok(())
}

/// Installs one node, and leaves what it was served where the peers will find it.
fn copy_answers(lab: &Lab, daemon: &Daemon, loader: &[u8]) -> Result<()> {
    let served = simulate(lab, async || {
        let mut node = Node::new(daemon.fleet, 1, &Wire::open(daemon.fleet).await?);
        node.served = Some(RefCell::default());
        timeout(LIMIT, node.install(loader, &daemon.image)).await??;
        Ok(node.served.unwrap_or_default().into_inner())
    })?;
    for (name, content) in served {
        let folder = if name.starts_with('/') {
            "www"
        } else {
            "files/"
        };
        lab.write(&format!("{folder}{name}"), content)?;
    }
    Ok(())
}

/// Adds a line about the run to `notes`.
fn storm(
    lab: &Lab,
    servers: &[&Server],
    fleet: Fleet,
    loader: &[u8],
    image: &Image,
    notes: &mut Vec<String>,
) -> Result<Run> {
    let nodes = async || {
        let wire = Wire::open(fleet).await?;
        let nodes: Vec<_> = fleet
            .numbers()
            .map(|number| Node::new(fleet, number, &wire))
            .collect();
        let start = Instant::now();
        let boot = async |node: &Node| {
            timeout(LIMIT, node.install(loader, image))
                .await
                .context("it ran out of time")??;
            anyhow::Ok(start.elapsed().as_secs_f64())
        };
        let ends: Vec<_> = nodes
            .iter()
            .map(boot)
            .collect::<FuturesUnordered<_>>()
            .collect()
            .await;
        let resends: u32 = nodes.iter().map(|node| node.resends.get()).sum();
        Ok((ends, resends))
    };
    let ((ends, resends), usage) = watch(servers, || simulate(lab, nodes))?;
    let times: Vec<f64> = ends.iter().flatten().copied().collect();
    let first_loss = ends.iter().find_map(|end| end.as_ref().err());
    let first_loss =
        first_loss.map(|error| format!(" The first node was lost to: {:?}", format!("{error:#}")));
    notes.push(format!(
        "- {}: {:.1} s, and {resends} packets sent again.{}",
        servers[0].name,
        usage.wall,
        first_loss.unwrap_or_default()
    ));
    Ok(Run {
        done: times.len() as f64,
        failed: (ends.len() - times.len()) as f64,
        seconds: usage.wall,
        latency: mean_and_worst(&times),
        usage,
    })
}
