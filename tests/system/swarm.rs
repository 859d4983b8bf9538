//! Booting nodes fetch their image from one another, with the netboot's code and the real aria2.

use std::fs;
use std::os::unix::fs::FileExt;
use std::process::Command;

use provision::image::{Images, NewImage};
use provision::inventory::Arch;
use testkit::head::{Head, SITE};
use testkit::room::{FETCH, Netboot, Order, Room};
use testkit::simulators::blade::{Blade, HEAD_URL};
use testkit::{eventually, has, succeed};

const SIZE: usize = 4 << 20;
/// The head then needs four seconds for a copy.
const HEAD_KBIT: u32 = 8_000;

/// A head with six nodes, of which the first few have started their kernels.
struct Site {
    head: Head,
    root: Vec<u8>,
    orders: Vec<Order>,
}

impl Site {
    fn booting(count: u8) -> Self {
        let mut head = Head::stopped(&SITE.replace("n[01-03]", "n[01-06]"));
        let root = Vec::from_iter((0..SIZE as u32 / 4).flat_map(u32::to_le_bytes));
        head.write("root", &root);
        let part = &head.path("root");
        let image = Images::new(&head.path("state")).add(&NewImage {
            name: "base",
            arch: Arch::X86_64,
            recipe: "",
            unpacked_size: 1,
            kernel: &head.path("site.yaml"),
            initrd: &head.path("site.yaml"),
            root: part,
        });
        let image = image.unwrap();
        for number in 14..=16 {
            (head.nodes).ip(&format!("address add 192.0.2.{number}/24 dev eth0"));
        }
        head.start();
        head.run("install n[01-02,04-06] --yes --no-power");
        let call_home = |blade: Blade| {
            let window = blade.netboot().unwrap();
            assert_eq!(blade.as_root(&format!("{window}/script"), None).0, 200);
            window
        };
        let order = |number| Order {
            window: call_home(Blade::new(&head.nodes, number)),
            root_url: format!("{HEAD_URL}/images/{}/root", image.hash),
            root_sha256: image.root_sha256.clone(),
            ca: head.path("state/trust/ca.pem"),
        };
        let orders = (1..=count).map(order).collect();
        Self { head, root, orders }
    }

    fn room(&self) -> Room {
        let address = |index| Blade::new(&self.head.nodes, index as u8 + 1).address;
        let addresses = Vec::from_iter((0..self.orders.len()).map(address));
        let room = Room::new(&self.head.network, &self.head.nodes, &addresses, 1);
        room.shape_head(HEAD_KBIT);
        room
    }

    fn start(&self, room: &Room, index: usize) -> Netboot {
        room.start(index, &self.orders[index], FETCH)
    }

    /// Returns what the node printed.
    fn has_the_root(&self, room: &Room, index: usize, boot: &mut Netboot) -> String {
        let said = boot.fetched().unwrap();
        assert!(fs::read(room.work(index).join("root")).unwrap() == self.root);
        said
    }

    /// Waits until the head knows that a node has all, and returns its bytes from peers.
    fn bytes_from_peers(&self, name: &str) -> u64 {
        eventually("the transfer is done", || {
            let transfer = &self.head.node(name)["transfer"];
            (transfer["received"] == SIZE).then(|| transfer["from_peers"].as_u64())?
        })
    }
}

fn sockets(room: &Room, index: usize) -> String {
    room.nodes[index].run(|| succeed(Command::new("ss").arg("-Hltun")))
}

#[test]
fn nodes_serve_each_other_and_nothing_listens_afterwards() {
    let site = Site::booting(6);
    let room = site.room();
    let mut first = site.start(&room, 0);
    assert_eq!(site.has_the_root(&room, 0, &mut first), "");
    assert_eq!(site.bytes_from_peers("n01"), 0);

    // However late their engines meet, they cannot get much from the head meanwhile.
    room.shape_head(HEAD_KBIT / 10);
    let mut rest = Vec::from_iter((1..6).map(|index| (index, site.start(&room, index))));
    for (index, boot) in &mut rest {
        assert_eq!(site.has_the_root(&room, *index, boot), "");
        assert!(site.bytes_from_peers(&format!("n0{}", *index + 1)) > SIZE as u64 / 2);
    }
    has(
        &site.head.run("status"),
        "images: 6 booting nodes with 100% of 24.00 MiB, ",
    );
    has(&site.head.run("why n02"), "100% of 4.00 MiB");
    has(&site.head.run("log n02"), "has the image: 100% of 4.00 MiB");

    rest.push((0, first));
    for (index, boot) in &mut rest {
        let open = sockets(&room, *index);
        assert!(
            open.starts_with("tcp") && open.lines().count() == 1,
            "{open}"
        );
        boot.finish();
        assert_eq!(sockets(&room, *index), "");
    }
}

#[test]
fn a_lone_node_starts_no_engine_and_still_shows_its_progress() {
    let site = Site::booting(1);
    site.head.run("install --cancel n[02,04-06]");
    let room = site.room();
    assert_eq!(site.has_the_root(&room, 0, &mut site.start(&room, 0)), "");
    assert!(!room.work(0).join("swarm/root/output").exists());
    assert_eq!(site.bytes_from_peers("n01"), 0);
    has(&site.head.run("why n01"), "it is in no swarm");
}

#[test]
fn nodes_that_cannot_reach_each_other_get_all_from_the_head() {
    let site = Site::booting(3);
    let room = site.room();
    room.isolate();
    let boots = [0, 1, 2].map(|index| (index, site.start(&room, index)));
    for (index, mut boot) in boots {
        assert_eq!(site.has_the_root(&room, index, &mut boot), "");
        assert_eq!(site.bytes_from_peers(&format!("n0{}", index + 1)), 0);
    }
}

#[test]
fn a_lying_peer_spoils_nothing() {
    let site = Site::booting(2);
    let room = site.room();
    site.head.write("wrong", vec![7; SIZE]);
    let mut liar = room.start_liar(0, &site.orders[0], &site.head.path("wrong"));
    liar.fetched().unwrap();
    site.bytes_from_peers("n01");
    assert_eq!(site.has_the_root(&room, 1, &mut site.start(&room, 1)), "");
    let sent = room.nodes[0].ip("-j -s link show eth0");
    let sent: serde_json::Value = serde_json::from_str(&sent).unwrap();
    let sent = sent[0]["stats64"]["tx"]["bytes"].as_u64().unwrap();
    assert!(sent > 32 << 10, "the liar sent no piece");
}

#[test]
fn a_transfer_outlasts_a_restart_of_the_head() {
    let mut site = Site::booting(2);
    let room = site.room();
    let boots = [0, 1].map(|index| (index, site.start(&room, index)));
    eventually("some has arrived", || {
        (site.head.node("n01")["transfer"]["received"].as_u64() > Some(0)).then_some(())
    });
    let first_engine = sockets(&room, 0);
    site.head.kill();
    eventually("the node waits for the head", || {
        (sockets(&room, 0) != first_engine).then_some(())
    });
    site.head.start();
    for (index, mut boot) in boots {
        assert!(!site.has_the_root(&room, index, &mut boot).contains("alone"));
    }
}

#[test]
fn a_node_whose_engine_fails_or_whose_result_is_wrong_turns_to_the_head() {
    let site = Site::booting(2);
    let room = site.room();
    let engines = [
        ("exit 9", "aria2 ended with status 9"),
        (
            "echo wrong >\"$WORK/root\"; echo '[#1 SEED(0)]'; exec sleep 600",
            "SHA-256",
        ),
    ];
    for (engine, reason) in engines {
        let script = format!("start_engine() {{ {engine}; }}\n{FETCH}");
        let mut boot = room.start(0, &site.orders[0], &script);
        let said = site.has_the_root(&room, 0, &mut boot);
        has(&said, "fetching root from the head alone");
        has(&said, reason);
        boot.finish();
    }
}

#[test]
fn an_image_that_is_damaged_on_the_head_is_refused() {
    let site = Site::booting(2);
    let room = site.room();
    site.has_the_root(&room, 0, &mut site.start(&room, 0));
    // The torrent is made by now, so one piece fails however often it is fetched.
    let build = site.orders[0].root_url.replace(HEAD_URL, "state");
    let root = fs::File::options()
        .write(true)
        .open(site.head.path(&build))
        .unwrap();
    let changed = root.metadata().unwrap().modified().unwrap();
    root.write_all_at(b"rot", 99).unwrap();
    root.set_modified(changed).unwrap();
    let mut boot = room.start(0, &site.orders[0], &format!("swarm_patience=4\n{FETCH}"));
    let said = boot.fetched().unwrap_err();
    has(said.lines().last().unwrap(), "damaged");
    assert_eq!(sockets(&room, 0), "");
}

#[test]
fn why_knows_a_stuck_swarm_and_the_node_then_leaves_it() {
    let site = Site::booting(2);
    let room = site.room();
    // Its engine is not told of the web seed.
    let script = r#"mkdir "$WORK/bin"
printf '#!/bin/sh\nexec %s $(echo "$@" | sed "s,[^ ]*/pieces,,")' "$(command -v aria2c)" >"$WORK/bin/aria2c"
chmod +x "$WORK/bin/aria2c"
PATH=$WORK/bin:$PATH swarm_patience=44
"#;
    let mut boot = room.start(0, &site.orders[0], &format!("{script}{FETCH}"));
    let why = site.head.is_diagnosed("n01", "image_stuck");
    has(&why.to_string(), "its swarm is stuck: it has no peers");
    let said = site.has_the_root(&room, 0, &mut boot);
    has(&said, "the swarm gave it nothing for 44 seconds");
    has(&site.head.run("log n01"), "left its swarm");
    assert!(site.head.node("n01")["cause"].is_null());
}

#[test]
fn only_nodes_that_boot_the_build_get_in_or_are_offered() {
    let site = Site::booting(2);
    let nodes = &site.head.nodes;
    nodes.ip("address add 192.0.2.99/24 dev eth0");
    let swarm = site.orders[0].root_url.replace("/images/", "/swarm/");
    let ask = |number, url: &str| Blade::new(nodes, number).as_user(url, None);
    let announce = format!("{swarm}/announce?info_hash=%FF&port=257&left=1&ip=192.0.2.99");
    // A node that is armed but not booting, and an address that is no node's.
    for outsider in [4, 89] {
        for url in [
            &announce,
            &format!("{swarm}/torrent"),
            &format!("{swarm}/pieces"),
        ] {
            assert_eq!(ask(outsider, url).0, 403, "{url}");
        }
    }
    assert_eq!(ask(1, &announce), (200, "d8:intervali1e5:peers0:e".into()));
    assert_eq!(ask(1, &announce.replace("left=1", "left=-1")).0, 400);
    assert_eq!(ask(1, &announce.replace("/root/", "/other/")).0, 404);
    let other_build = format!("{HEAD_URL}/swarm/0123456789abcdef/root/torrent");
    assert_eq!(ask(1, &other_build).0, 403);

    // A second attempt shows nothing of the first.
    assert!(site.head.node("n01")["transfer"].is_object());
    let blade = Blade::new(nodes, 1);
    let window = blade.netboot().unwrap();
    assert!(site.head.node("n01")["transfer"].is_null());
    assert_eq!(blade.as_root(&format!("{window}/script"), None).0, 200);
    assert!(site.head.node("n01")["transfer"].is_null());

    site.head.run("install --cancel n01");
    assert_eq!(ask(1, &announce).0, 403);
}
