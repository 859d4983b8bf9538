//! What one slow or noisy thing costs a node that has nothing to do with it.

mod troubles;

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testkit::simulators::ipmi::{Bmc, PASSWORD, USER};
use tokio::time::timeout;

use crate::compare::{Targets, mean_and_worst};
use crate::daemon::Daemon;
use crate::lab::{Fleet, Lab, Server};
use crate::node::{LOADER, Node, Wire, simulate};
use crate::table::{figure, heading};
use troubles::TROUBLES;

/// The first node makes the trouble, and the second is measured.
const BYSTANDER: u32 = 2;
const NODES: u32 = 252;
const BMC_PORT: u16 = 6230;
const HEALTHY_REPO: u16 = 7000;
const HANGING_REPO: u16 = 7001;
const REQUESTS: [&str; 4] = ["DHCP", "TFTP", "HTTP", "Power"];
const PAUSE: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_secs(10);
/// In seconds. A mean below it meets the target, whatever the idle one.
const FAST_ENOUGH: f64 = 0.05;

/// One trouble's site.
pub struct Scene<'a> {
    lab: &'a Lab<'a>,
    daemon: Daemon<'a>,
    loader: &'a [u8],
    begun: AtomicBool,
    over: AtomicBool,
}

impl Scene<'_> {
    /// The trouble is under way, and the measuring may start.
    fn begin(&self) {
        self.begun.store(true, Ordering::Relaxed);
    }

    fn goes_on(&self) -> bool {
        !self.over.load(Ordering::Relaxed)
    }

    fn wait(&self) {
        self.begin();
        while self.goes_on() {
            thread::sleep(PAUSE);
        }
    }
}

/// Of one kind of request.
#[derive(Default)]
struct Times {
    seconds: Vec<f64>,
    /// Those that failed, or had to be sent again.
    failed: u32,
}

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let loader = lab.write_random(&format!("files/{LOADER}"), 74_000)?;
    lab.write("bmc", PASSWORD)?;
    let _bmc = lab.head.run(|| Bmc::start(BMC_PORT, 1, "exec sleep 600"));
    let listen = |port| {
        lab.head
            .run(|| TcpListener::bind((Ipv4Addr::LOCALHOST, port)))
    };
    let (healthy, _hanging) = (listen(HEALTHY_REPO)?, listen(HANGING_REPO)?);
    thread::spawn(move || serve_any_file(&healthy));
    heading(
        "Another node's requests: mean when idle → mean (worst) meanwhile, in ms",
        &format!("Meanwhile | {} | Failed | Met", REQUESTS.join(" | ")),
    );
    let mut highest = 0.0_f64;
    for trouble in TROUBLES {
        let scene = Scene {
            lab,
            daemon: Daemon::prepare(lab, Fleet::relayed(NODES), 1 << 10)?,
            loader: &loader,
            begun: AtomicBool::default(),
            over: AtomicBool::default(),
        };
        let server = (trouble.serve)(&scene).context(trouble.name)?;
        let idle = measure(&scene, "idle")?;
        let failed = idle.iter().any(|times| times.failed > 0);
        ensure!(!failed, "{}: requests failed before it began", trouble.name);
        let busy = thread::scope(|scope| {
            let maker = scope.spawn(|| lab.nodes.run(|| (trouble.make)(&scene)));
            while !scene.begun.load(Ordering::Relaxed) && !maker.is_finished() {
                thread::sleep(PAUSE);
            }
            let busy = measure(&scene, "busy");
            scene.over.store(true, Ordering::Relaxed);
            let made = maker.join().expect("the trouble could not be made");
            made.context(trouble.name).and(busy)
        })?;
        drop(server);
        highest = highest.max(report(trouble.name, &idle, &busy));
    }
    let against = "twice the idle time, or 50 ms";
    targets.at_most("Isolation, the worst mean", against, highest, 1.0);
    Ok(())
}

/// Prints a row, and returns the highest ratio of a mean to its target.
fn report(name: &str, idle: &[Times], busy: &[Times]) -> f64 {
    let (mut cells, mut highest) = (Vec::new(), 0.0_f64);
    for (idle, busy) in idle.iter().zip(busy) {
        let ([idle, _], [mean, worst]) =
            (mean_and_worst(&idle.seconds), mean_and_worst(&busy.seconds));
        highest = highest.max(mean / FAST_ENOUGH.max(2.0 * idle));
        let [idle, mean, worst] = [idle, mean, worst].map(|seconds| figure(seconds * 1e3));
        cells.push(format!("{idle} → {mean} ({worst})"));
    }
    let failed: u32 = busy.iter().map(|times| times.failed).sum();
    let highest = if failed > 0 { f64::INFINITY } else { highest };
    let met = if highest <= 1.0 { "Yes" } else { "No" };
    println!("| {name} | {} | {failed} | {met} |", cells.join(" | "));
    highest
}

/// Makes each of the [`REQUESTS`] in turn, again and again.
fn measure(scene: &Scene, phase: &str) -> Result<[Times; 4]> {
    let (lab, daemon) = (scene.lab, &scene.daemon);
    let length = Duration::from_secs(2 * u64::from(lab.options.seconds()));
    simulate(lab, async || {
        let node = Node::new(daemon.fleet, BYSTANDER, &Wire::open(daemon.fleet).await?);
        let files = Cell::new(0);
        let request = async |kind| {
            match kind {
                "DHCP" => drop(node.lease(false).await?),
                "TFTP" => ensure!(node.tftp(LOADER).await? == scene.loader, "it is wrong"),
                "HTTP" => {
                    files.update(|count| count + 1);
                    node.http("/boot/ipxe", None).await?;
                    let path = format!("/mirror/well/{phase}-{}", files.get());
                    node.download(&path, b"well").await?;
                }
                _ => {
                    let name = Fleet::name(BYSTANDER);
                    let power = daemon.command(&format!("power off --force {name}"));
                    let mut power = tokio::process::Command::from(power);
                    let said = power.kill_on_drop(true).output().await?;
                    ensure!(said.status.success(), "{said:?}");
                }
            }
            anyhow::Ok(())
        };
        let (mut all, began) = (<[Times; 4]>::default(), Instant::now());
        while began.elapsed() < length {
            for (kind, times) in REQUESTS.into_iter().zip(&mut all) {
                let (start, resends) = (Instant::now(), node.resends.get());
                let done = timeout(TIMEOUT, request(kind)).await;
                times.seconds.push(start.elapsed().as_secs_f64());
                let done = done.context("no answer").flatten();
                times.failed += u32::from(done.is_err() || node.resends.get() > resends);
                if let Err(error) = done {
                    eprintln!("{kind} failed: {error:#}");
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
        Ok(all)
    })
}

/// Starts provision on the usual site, with these sections, repos, systems and overrides more.
fn serve(scene: &Scene, more: troubles::More) -> Result<Server> {
    let (bystander, lab) = (Fleet::name(BYSTANDER), scene.lab);
    scene.daemon.declare(1)?;
    let usual = std::fs::read_to_string(lab.path("site.yaml"))?;
    let mut site: String = (usual.split_inclusive('\n'))
        .filter(|line| !line.starts_with("ldap:"))
        .collect();
    let well = format!("  well: {{type: files, url: \"http://127.0.0.1:{HEALTHY_REPO}/\"}}\n");
    for (section, lines) in [
        ("\nrepos:\n", well + &more.repos),
        ("\nsystems:\n", more.systems),
        ("\nnetworks:\n", more.networks),
    ] {
        site = site.replace(section, &format!("{section}{lines}"));
    }
    site += &format!(
        "credentials: {{bmc: {{user: {USER}, password: {{file: bmc}}}}}}\noverrides:\n  \
         {bystander}: {{role: service, protected: false, manager: \
         {{type: ipmi, address: 127.0.0.1, port: {BMC_PORT}, credentials: bmc, cipher_suite: 3}}}}\n{}{}",
        more.overrides, more.sections
    );
    lab.write("site.yaml", site)?;
    scene.daemon.serve()
}

fn serve_any_file(listener: &TcpListener) {
    for mut stream in listener.incoming().flatten() {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        lines.take_while(|line| !line.is_empty()).for_each(drop);
        let answer = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\nwell";
        let _ = stream.write_all(answer);
    }
}
