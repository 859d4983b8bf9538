//! Many clients that fetch one file at the same moment.

use std::fs;
use std::io::Write;
use std::net::UdpSocket;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testkit::Background;

use super::usual_site;
use crate::compare::{Run, Targets, mean_and_worst, measure_server, title};
use crate::lab::{HEAD, Lab, Server};
use crate::peers;
use crate::table::MB;
use crate::usage::watch;

/// The numbers of clients, each with the blocks in their window. UEFI asks for 4.
const CASES: [(u32, u32); 4] = [(50, 1), (252, 1), (50, 4), (252, 4)];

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
    for (clients, window) in CASES {
        let clients = options.shrunk(clients);
        let size =
            options.shrunk(50_000_000) as usize * options.seconds() as usize / clients as usize;
        let content = lab.write_random("files/payload", size)?;
        let mut lockstep = Vec::new();
        let mut measure = |server: Server| {
            if window > 1 && !grants(lab, window)? {
                ensure!(server.name != "provision", "provision grants no window");
                lockstep.push(server.name);
            }
            measure_server(options, server, |server| {
                fetch(lab, server, clients, window, &content)
            })
        };
        let job = match window {
            1 => format!("TFTP, {clients} clients"),
            _ => format!("TFTP with a window of {window}, {clients} clients"),
        };
        title(
            &format!("{job} of {} kB each", size / 1000),
            "MB",
            "Failed clients",
        );
        let us = measure(usual_site(lab)?.serve()?)?;
        daemon.serve_baseline()?.map(&mut measure).transpose()?;
        if !options.only_us {
            let others = [
                measure(peers::tftpd_hpa(lab)?)?,
                measure(peers::dnsmasq(lab, daemon.fleet, false)?)?,
                measure(peers::atftpd(lab)?)?,
                measure(peers::async_tftp(lab)?)?,
            ];
            let best = others.into_iter().max_by(|a, b| a.rate.total_cmp(&b.rate));
            targets.faster(&job, us, best.context("no peer")?, 1.3, us.failed == 0.0);
        }
        if !lockstep.is_empty() {
            println!("\nThese grant no window: {}.", lockstep.join(", "));
        }
    }
    Ok(())
}

/// Whether the server agrees to this window. One that does not sends a block at a time.
fn grants(lab: &Lab, window: u32) -> Result<bool> {
    let socket = lab.nodes.run(|| UdpSocket::bind("0.0.0.0:0"))?;
    socket.set_read_timeout(Some(Duration::from_secs(60)))?;
    let option = format!("windowsize\0{window}\0");
    let request = format!("\0\x01payload\0octet\0blksize\x001468\0{option}");
    socket.send_to(request.as_bytes(), (HEAD, 69))?;
    let mut offer = [0; 512];
    let (length, sender) = socket.recv_from(&mut offer)?;
    socket.send_to(b"\0\x05\0\x08\0", sender)?;
    Ok(offer[1] == 6 && String::from_utf8_lossy(&offer[..length]).contains(&option))
}

fn fetch(lab: &Lab, server: &Server, clients: u32, window: u32, content: &[u8]) -> Result<Run> {
    let copies = tempfile::tempdir_in("/dev/shm")?;
    let copy = |client: u32| copies.path().join(client.to_string());
    // They wait for a command, so that starting them is not timed.
    let start = |_| {
        let mut atftp = lab.command(&format!("atftp {HEAD}"));
        atftp
            .args(["--option", "blksize 1468"])
            .stdin(Stdio::piped());
        if window > 1 {
            atftp.args(["--option", &format!("windowsize {window}")]);
        }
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
