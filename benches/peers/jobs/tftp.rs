//! Many clients that fetch one file at the same moment.

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};
use testkit::Background;

use super::usual_site;
use crate::compare::{Run, Targets, mean_and_worst, measure_server, title};
use crate::lab::{HEAD, Lab, Server};
use crate::peers;
use crate::table::MB;
use crate::usage::watch;

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let (options, daemon) = (lab.options, usual_site(lab)?);
    // atftp cannot choose its address, and we let one address have only 64 transfers.
    for number in 1..=8 {
        let (address, port) = (daemon.fleet.address(number), 32768 + (number - 1) * 3529);
        lab.nodes.ip(&format!(
            "route add {HEAD} dev eth0 src {address} table {number}"
        ));
        lab.nodes.ip(&format!(
            "rule add sport {port}-{} table {number}",
            port + 3528
        ));
    }
    for clients in [50, 252].map(|clients| options.shrunk(clients)) {
        let size =
            options.shrunk(50_000_000) as usize * options.seconds() as usize / clients as usize;
        let content = lab.write_random("files/payload", size)?;
        let measure = |server| {
            measure_server(options, server, |server| {
                fetch(lab, server, clients, &content)
            })
        };
        let job = format!("TFTP, {clients} clients");
        title(
            &format!("{job} of {} kB each", size / 1000),
            "MB",
            "Failed clients",
        );
        let us = measure(daemon.serve()?)?;
        if !options.only_us {
            let others = [
                measure(peers::tftpd_hpa(lab)?)?,
                measure(peers::dnsmasq(lab, daemon.fleet, false)?)?,
                measure(peers::async_tftp(lab)?)?,
            ];
            let best = others.into_iter().max_by(|a, b| a.rate.total_cmp(&b.rate));
            targets.faster(&job, us, best.context("no peer")?, 1.3, us.failed == 0.0);
        }
    }
    Ok(())
}

fn fetch(lab: &Lab, server: &Server, clients: u32, content: &[u8]) -> Result<Run> {
    let copies = tempfile::tempdir_in("/dev/shm")?;
    let copy = |client: u32| copies.path().join(client.to_string());
    // They wait for a command, so that starting them is not timed.
    let start = |_| {
        let mut atftp = lab.command(&format!("atftp {HEAD}"));
        atftp
            .args(["--option", "blksize 1468"])
            .stdin(Stdio::piped());
        Background::start(atftp.stdout(Stdio::null()).stderr(Stdio::null()))
    };
    let mut processes: Vec<_> = lab.nodes.run(|| (0..clients).map(start).collect());
    let (times, usage) = watch(&[server], || {
        let start = Instant::now();
        for (client, process) in (0..).zip(&mut processes) {
            let commands = format!("get payload {}\nquit\n", copy(client).display());
            process
                .0
                .stdin
                .take()
                .context("no pipe")?
                .write_all(commands.as_bytes())?;
        }
        thread::scope(|scope| {
            let waits = processes.iter_mut().map(|process| {
                scope.spawn(move || process.0.wait().map(|_| start.elapsed().as_secs_f64()))
            });
            let waits: Vec<_> = waits.collect();
            waits
                .into_iter()
                .map(|wait| Ok(wait.join().expect("a wait panicked")?))
                .collect::<Result<Vec<_>>>()
        })
    })?;
    let is_whole = |&client: &u32| fs::read(copy(client)).is_ok_and(|copy| copy == content);
    let whole = (0..clients).filter(is_whole).count();
    Ok(Run {
        done: (whole * content.len()) as f64 / MB,
        failed: f64::from(clients) - whole as f64,
        seconds: usage.wall,
        latency: mean_and_worst(&times),
        usage,
    })
}
