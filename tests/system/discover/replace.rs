//! `replace`, with a simulated chassis and a real Slurm.

use std::net::Ipv4Addr;
use std::process::Stdio;

use serde_json::json;
use testkit::dhcp::{DISCOVER, Packet};
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::simulators::bladecenter::{self, Module};
use testkit::{Background, Slurm, eventually};

use super::{ask, blade_site, blades, has, macs};

const OLD: &str = "02:0d:60:01:01:00";
const NEW: &str = "02:0d:60:09:09:00";

fn report_from(mac: &str) -> String {
    GOOD_REPORT.replace("OWN_MAC", mac)
}

/// `c1b1`, with the board that has these two bytes in its MACs.
fn c1b1(head: &Head, id: u8) -> Blade<'_> {
    Blade {
        network: &head.nodes,
        mac: [2, 0x0d, 0x60, id, id, 0],
        address: Ipv4Addr::new(192, 0, 2, 21),
    }
}

/// Returns the key of `c1b1`.
fn install(head: &Head) -> String {
    head.nodes.ip("address flush dev eth0");
    head.nodes.ip("address add 192.0.2.21/24 dev eth0");
    head.run("discover");
    head.run("install c1b1 --yes");
    let key = c1b1(head, 1).install();
    c1b1(head, 1).report_in(&key, "boot-1", &report_from(OLD));
    key
}

fn swap(module: &Module) {
    module.chassis().bays[0] = Some(bladecenter::Blade::js20(0x0909));
}

#[test]
fn a_node_is_drained_in_slurm_rebound_checked_and_resumed_with_its_disk_and_key() {
    let (mut head, [module, _other]) = blades(&blade_site());
    let slurm = Slurm::new(&head.network);
    head.apply(&(blade_site() + &slurm.yaml()));
    eventually("Slurm answers", || {
        head.node("c1b1")["batch"].as_object().map(drop)
    });
    let key = install(&head);
    let slurmd = slurm.boot("c1b1", &head.nodes, "192.0.2.1");
    let installed = head.reaches("c1b1", "ready", "")["installed"].take();
    let in_slurm = || slurm.run(&["sinfo", "-h", "-n", "c1b1", "-o", "%T %E"]);
    slurm.run(&["salloc", "--no-shell", "--nodelist=c1b1", "--time=5"]);

    let said = head.messages("replace c1b1", 1);
    has(&said, "still has jobs");
    has(&said, "its manager still has the old board");
    has(&in_slurm(), "draining provision: board replacement");
    slurm.run(&["scancel", "1"]);
    eventually("the job ends", || {
        in_slurm().starts_with("drained").then_some(())
    });
    c1b1(&head, 1).report_in(&key, "boot-2", &report_from(OLD));
    head.restart();
    head.is_diagnosed("c1b1", "being_replaced");
    drop(slurmd);
    module.chassis().bays[0] = None;
    has(&head.messages("replace c1b1", 1), "its slot is empty");

    swap(&module);
    let said = head.messages("replace c1b1", 0);
    has(&said, &format!("c1b1: drained\nc1b1: forgot {OLD}"));
    has(&said, "(serial SIM02313)\nc1b1: powered on");
    assert!(module.chassis().blade(1).on);
    assert_eq!(c1b1(&head, 9).netboot(), None);
    let ill = report_from(NEW).replace("cpus 1", "cpus 0");
    c1b1(&head, 9).report_in(&key, "boot-3", &ill);
    let _slurmd = slurm.boot("c1b1", &head.nodes, "192.0.2.1");
    head.is_diagnosed("c1b1", "few_cpus");
    has(&in_slurm(), "drained");

    c1b1(&head, 9).report_in(&key, "boot-3", &report_from(NEW));
    let node = head.reaches("c1b1", "ready", "");
    assert_eq!(
        (&node["installed"], &node["cause"]),
        (&installed, &json!(null))
    );
    has(&in_slurm(), "idle");
}

#[test]
fn a_mac_that_is_typed_and_not_the_managers_is_shown_and_needs_force() {
    let (head, [module, _other]) = blades(&blade_site());
    let key = install(&head);
    swap(&module);
    let typo = "02:0d:60:09:09:0f";
    let both = format!("--mac says {typo}, but its manager says {NEW}");
    has(
        &head.messages(&format!("replace c1b1 --mac {typo}"), 1),
        &both,
    );
    has(
        &head.messages("replace c1b1 --mac 02:0d:60:01:02:00 --force", 1),
        "is bound to c1b2",
    );
    assert_eq!(macs(&head, "c1b1")[0], OLD);
    has(
        &head.messages(&format!("replace c1b1 --mac {typo} --force --no-power"), 0),
        &both,
    );
    assert!(!module.chassis().blade(1).on);
    c1b1(&head, 9).report_in(&key, "boot-2", &report_from(NEW));
    head.reaches("c1b1", "ready", "a machine that has none of its MACs");

    let typed = |mac| {
        blade_site().replace(
            "overrides:\n",
            &format!("overrides:\n  c1b1: {{mac: '{mac}'}}\n"),
        )
    };
    head.write("site.yaml", typed(typo));
    head.messages("apply --force", 0);
    has(
        &head.messages("replace c1b1", 1),
        &both.replace("--mac", "the inventory"),
    );
    has(
        &head.messages(&format!("replace c1b1 --mac {NEW}"), 1),
        "change it there",
    );
    head.write("site.yaml", typed(NEW));
    head.messages("apply --force", 0);
    let mut wait = Background::start(head.command("replace c1b1 --wait").stderr(Stdio::null()));
    head.reaches("c1b1", "rebooting", "has not reported yet");
    c1b1(&head, 9).report_in(&key, "boot-2", &report_from(NEW));
    assert!(wait.0.wait().unwrap().success());
}

#[test]
fn it_mends_what_discover_failed_and_disarms_and_waits_for_no_node_that_we_never_installed() {
    let (head, [module, other]) = blades(&blade_site());
    let key = install(&head);
    swap(&module);
    head.run("discover --yes");
    head.reaches("c1b1", "failed", "provision replace");
    head.run("replace c1b1");
    c1b1(&head, 9).report_in(&key, "boot-2", &report_from(NEW));
    assert_eq!(head.reaches("c1b1", "ready", "")["cause"], json!(null));

    head.run("install c2b1 --yes --no-power");
    other.chassis().bays[0] = Some(bladecenter::Blade::js20(0x0808));
    has(
        &head.messages("replace c2b1", 0),
        "`provision install c2b1` gives it one",
    );
    assert_eq!(head.state("c2b1"), "declared");
    assert!(other.chassis().writes.is_empty());
    has(&head.messages("replace @c2", 1), "name one");
}

#[test]
fn without_a_manager_the_old_mac_is_forgotten_and_the_new_one_comes_from_the_switch() {
    let by_port = "switch: {name: sw1, port: 'ge/{n}'},";
    let head = Head::serving(&SITE.replace(r#"mac: "02:00:00:0a:00:{n:02x}","#, by_port));
    head.run("discover n01 --mac 02:00:00:0a:00:01");
    head.run("install n01 --yes");
    let n01 = Blade::new(&head.nodes, 1);
    let key = n01.install();
    n01.report_in(&key, "boot-1", GOOD_REPORT);

    has(&head.messages("replace n01", 1), "forgot 02:00:00:0a:00:01");
    assert_eq!(macs(&head, "n01"), json!([]));
    let request = Packet::new(DISCOVER, [2, 0x0d, 0x60, 9, 9, 0]).pxe(0);
    let offer = ask(&head, &request.option(82, b"\x01\x04ge/1\x02\x03sw1"));
    assert_eq!(offer.address(), n01.address);
    n01.report_in(&key, "boot-2", &report_from(NEW));
    assert_eq!(head.reaches("n01", "ready", "")["cause"], json!(null));

    // The admin runs it again, as told, and the new MAC is not forgotten.
    has(&head.messages("replace n01", 0), "on its new board already");
    assert_eq!(macs(&head, "n01"), json!([NEW]));

    // With its static address, it can be back before anyone has told us.
    let third = "02:00:00:00:03:03";
    n01.report_in(&key, "boot-3", &report_from(third));
    has(
        &head.messages("replace n01", 1),
        &format!("it last reported eth0 {third}"),
    );
    head.run(&format!("replace n01 --mac {third}"));
    n01.report_in(&key, "boot-3", &report_from(third));
    assert_eq!(head.reaches("n01", "ready", "")["cause"], json!(null));
}

#[test]
fn it_can_be_cancelled_and_leaves_an_install_that_is_writing_alone() {
    let head = Head::serving(SITE);
    head.run("install n01 --yes");
    let n01 = Blade::new(&head.nodes, 1);
    let key = n01.install();
    n01.report_in(&key, "boot-1", GOOD_REPORT);
    has(
        &head.messages("replace n01", 1),
        "its `mac` is still the old board's",
    );
    head.run("replace n01 --cancel");
    assert!(n01.report_in(&key, "boot-1", GOOD_REPORT));
    assert_eq!(head.reaches("n01", "ready", "")["cause"], json!(null));
    has(
        &head.messages("replace n01 --cancel", 1),
        "is not being replaced",
    );

    head.run("install n01 --yes");
    let window = n01.netboot().unwrap();
    n01.as_root(&format!("{window}/erase"), Some("disk vda"));
    has(&head.messages("replace n01", 1), "is being installed");
    assert_eq!(head.state("n01"), "installing");
}
