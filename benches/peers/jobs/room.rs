//! A room of nodes fetches one image with the netboot's own code, on links of one speed.

use std::fs;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use sha2::{Digest, Sha256};
use testkit::room::{FETCH, Order, Room};

use crate::compare::Targets;
use crate::daemon::Daemon;
use crate::lab::{Fleet, HEAD, Lab};
use crate::node::{LOADER, Node, Wire, simulate};
use crate::peers;
use crate::table::{heading, median, row};

const IMAGE: usize = 16 << 20;
/// Slow enough that two cores can drive 128 nodes.
const KBIT: u32 = 4_000;
/// At the usual speed, nginx would take 40 minutes. It has no timers, so its ratio is the same.
const NGINX_KBIT: u32 = 40 * KBIT;
/// For this share of a lone download a node goes on seeding. The shortest real boot, a diskless one,
/// first hashes its image, which a fast processor does at ten times 1 Gb/s.
const SEEDING: f64 = 0.1;

/// Times are multiples of a lone download.
#[derive(Clone, Copy)]
struct Scene {
    nodes: u32,
    /// So many further nodes have a boot window, and never start.
    absent: u32,
    racks: usize,
    /// From the first node's start to the last one's.
    span: f64,
    /// Every fourth node loses power at this time, and another seeds wrong pieces.
    losses: Option<f64>,
}

/// Each surviving node's time from its own start, and the bytes that the head has sent.
struct Outcome(Vec<Duration>, u64);

impl Outcome {
    fn worst(&self) -> Duration {
        self.0.iter().copied().max().unwrap_or_default()
    }

    /// Prints a row, and returns the worst time as a multiple of `alone`.
    fn show(&self, name: &str, alone: Duration) -> f64 {
        let ratio = |time: &Duration| time.div_duration_f64(alone);
        let (seconds, worst) = (self.worst().as_secs_f64(), ratio(&self.worst()));
        let (middle, copies) = (
            median(self.0.iter().map(ratio)),
            self.1 as f64 / IMAGE as f64,
        );
        row(name, &[seconds, worst, middle, copies]);
        worst
    }
}

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let room = |nodes| Scene {
        nodes: lab.options.shrunk(nodes),
        absent: 0,
        racks: 1,
        span: 0.0,
        losses: None,
    };
    heading(
        &format!("A room fetches {} MiB at {KBIT} kbit/s", IMAGE >> 20),
        "Scene | Slowest node, s | To one alone | The median's | Copies that the head sent",
    );
    let lone = provision(lab, room(1), Duration::ZERO)?;
    let alone = lone.worst();
    lone.show("1 node", alone);
    let play = |name: &str, scene| anyhow::Ok(provision(lab, scene, alone)?.show(name, alone));
    let mut with = |name: &str, change: fn(&mut Scene), most| {
        let mut scene = room(64);
        change(&mut scene);
        let ratio = play(name, scene)?;
        targets.at_most(&format!("Room, {name}"), "One node alone", ratio, most);
        anyhow::Ok(())
    };
    with("64 nodes", |_| {}, 2.5)?;
    with(
        "a quarter killed, one lying",
        |it| it.losses = Some(1.0),
        4.0,
    )?;
    with("started over three downloads", |it| it.span = 3.0, 2.5)?;
    with("4 racks behind uplinks", |it| it.racks = 4, 4.0)?;
    let growth = play("128 nodes", room(128))? / play("16 nodes", room(16))?;
    targets.at_most("Room, 128 nodes", "16 nodes", growth, 1.5);
    let waiting = Scene {
        absent: 1,
        ..room(1)
    };
    play("1 node, whose company never comes", waiting)?;
    if !lab.options.only_us {
        let alone = nginx(lab, room(1))?.worst();
        let name = format!("nginx, 64 nodes at {NGINX_KBIT} kbit/s");
        nginx(lab, room(64))?.show(&name, alone);
    }
    Ok(())
}

fn provision(lab: &Lab, scene: Scene, alone: Duration) -> Result<Outcome> {
    let lab = &Lab::new(lab.options)?;
    let fleet = near(scene.nodes + scene.absent);
    let daemon = Daemon::prepare(lab, fleet, IMAGE)?;
    let site = fs::read_to_string(lab.path("site.yaml"))?;
    let racks = fleet.lines(|number| {
        let rack = 1 + (number as usize - 1) * scene.racks / fleet.count as usize;
        format!("  {}: {{rack: {rack}}}", Fleet::name(number))
    });
    lab.write("site.yaml", format!("{site}overrides:\n{racks}"))?;
    let loader = lab.write_random(&format!("files/{LOADER}"), 1 << 10)?;
    let _server = daemon.serve()?;
    daemon.run(&format!(
        "install n[00001-{:05}] --yes --no-power",
        fleet.count
    ));
    let image = daemon.image()?;
    let windows = simulate(lab, async || {
        let (wire, mut windows) = (Wire::open(fleet).await?, Vec::new());
        for number in fleet.numbers() {
            let node = Node::new(fleet, number, &wire);
            windows.push(node.start_kernel(&loader, &image).await?);
        }
        Ok(windows)
    })?;
    let order = |window| order(lab, window, &daemon.root_path, &image.root);
    let orders = Vec::from_iter(windows.into_iter().map(order));
    let room = cable(lab, fleet, scene.racks, KBIT);
    lab.write_random("wrong", IMAGE)?;
    let liar = scene.losses.map(|_| 1).filter(|_| scene.nodes > 1);
    let _liar = liar.map(|index| room.start_liar(index, &orders[index], &lab.path("wrong")));
    let node = |index: usize| {
        sleep(alone.mul_f64(scene.span * index as f64 / f64::from(scene.nodes)));
        let (began, mut boot) = (Instant::now(), room.start(index, &orders[index], FETCH));
        if let Some(time) = scene.losses.filter(|_| index % 4 == 3) {
            sleep(alone.mul_f64(time));
            room.unplug(index);
            return None;
        }
        let outcome = boot.fetched().map(|_| began.elapsed());
        sleep(alone.mul_f64(SEEDING));
        Some(outcome.inspect(|_| boot.finish()))
    };
    let honest = (0..scene.nodes as usize).filter(|index| Some(*index) != liar);
    together(&room, honest, node)
}

fn nginx(lab: &Lab, scene: Scene) -> Result<Outcome> {
    let lab = &Lab::new(lab.options)?;
    let root = lab.write_random("www/root", IMAGE)?;
    lab.write("state/trust/ca.pem", "")?;
    let _server = peers::nginx(lab)?;
    let order = order(lab, String::new(), "/root", &root);
    let room = cable(lab, near(scene.nodes), 1, NGINX_KBIT);
    let script = r#"download "$ROOT_URL" "$WORK/root"
echo fetched
verify_part "$WORK/root" "$ROOT_SHA256""#;
    together(&room, 0..scene.nodes as usize, |index| {
        let (began, mut boot) = (Instant::now(), room.start(index, &order, script));
        let outcome = boot.fetched().map(|_| began.elapsed());
        Some(outcome.inspect(|_| boot.finish()))
    })
}

fn near(count: u32) -> Fleet {
    Fleet {
        count,
        relayed: false,
    }
}

fn order(lab: &Lab, window: String, root_path: &str, root: &[u8]) -> Order {
    Order {
        window,
        root_url: format!("http://{HEAD}{root_path}"),
        root_sha256: hex::encode(Sha256::digest(root)),
        ca: lab.path("state/trust/ca.pem"),
    }
}

fn cable(lab: &Lab, fleet: Fleet, racks: usize, kbit: u32) -> Room {
    let addresses = Vec::from_iter(fleet.numbers().map(|number| fleet.address(number)));
    let room = Room::new(&lab.head, &lab.nodes, &addresses, racks);
    room.shape_all(kbit);
    room
}

/// Runs each node on a thread of its own. One that is meant to be lost returns `None`.
fn together(
    room: &Room,
    nodes: impl Iterator<Item = usize>,
    node: impl Fn(usize) -> Option<Result<Duration, String>> + Sync,
) -> Result<Outcome> {
    let node = &node;
    let times = scope(|threads| {
        let running = Vec::from_iter(nodes.map(|index| threads.spawn(move || node(index))));
        let ended = running.into_iter().map(|thread| thread.join().ok());
        ended.collect::<Option<Vec<_>>>()
    });
    let times = times.context("a node's script ended badly")?;
    let times: Result<_, _> = times.into_iter().flatten().collect();
    let times = times.map_err(|said| anyhow!("a node failed: {said}"))?;
    Ok(Outcome(times, room.sent_by_head()))
}
