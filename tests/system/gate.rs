//! Nothing erases or stops the wrong machine, and what is to be done survives a restart.

use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::{eventually, has};

use crate::hardware::commands::{bmc, module, serving, site};

const N01: &str = "02:00:00:0a:00:01";
const N02: &str = "02:00:00:0a:00:02";

fn install(head: &Head, number: u8, more: &str) -> String {
    head.run(&format!("install n{number:02} --yes --no-power"));
    let blade = Blade::new(&head.nodes, number);
    let key = blade.install();
    blade.report_in(&key, "one", &format!("{GOOD_REPORT}{more}"));
    key
}

fn swapped(n02: &str) -> String {
    format!("{SITE}  n01: {{mac: \"{N02}\"}}\n  n02: {{mac: \"{N01}\", {n02}}}\n")
}

/// `n01`'s installer asks to erase, and says this of its machine.
fn erase(head: &Head, said: &str) -> (u16, String) {
    let blade = Blade::new(&head.nodes, 1);
    let url = blade.netboot().unwrap() + "/erase";
    blade.as_root(&url, Some(&format!("disk vda\n{said}")))
}

#[test]
fn swapped_macs_need_force_and_even_then_erase_no_protected_machine() {
    let mut head = Head::serving(SITE);
    install(&head, 1, "");
    install(&head, 2, "");
    head.apply(&format!("{SITE}  n02: {{protected: true}}\n"));
    head.write("site.yaml", swapped("protected: true"));
    has(
        &head.messages("apply", 1),
        "give another node the MAC of n[01-02]",
    );
    head.run("apply --force");
    head.restart();
    for command in ["install n01 --yes --force", "install n[01-02] --yes"] {
        let said = head.messages(command, 1);
        has(
            &said,
            &format!("the machine with the MAC {N02} is n02, which is protected"),
        );
    }
    // Nor does it get a diskless node's system and secrets.
    let other = "mac: \"02:00:00:0a:00:09\"";
    let diskless =
        format!("n03: {{boot: memory, mac: \"{N02}\"}}\n  n02: {{{other}, protected: true}}");
    head.write("site.yaml", SITE.replace("n03: {boot: memory}", &diskless));
    head.run("apply --force");
    let mut blade = Blade::new(&head.nodes, 3);
    blade.mac[5] = 2;
    assert_eq!(blade.netboot(), None);
    head.reaches("n03", "declared", "is n02, which is protected");
}

#[test]
fn two_machines_change_names_once_both_nodes_are_given_up() {
    let head = Head::serving(SITE);
    install(&head, 1, "");
    install(&head, 2, "");
    head.write("site.yaml", swapped(""));
    head.run("apply --force");
    has(
        &head.messages("install n01 --yes --force", 1),
        "install n02 too",
    );
    head.run("install n[01-02] --yes");
    let mut blade = Blade::new(&head.nodes, 1);
    blade.mac[5] = 2;
    let url = blade.netboot().unwrap() + "/erase";
    head.run("install --cancel n02");
    assert_eq!(blade.as_root(&url, Some("disk vda")).0, 403);
    head.run("install n[01-02] --yes");
    blade.install();
}

#[test]
fn learned_macs_change_nodes_only_by_force() {
    let ports = |first, second| {
        let port = |port| format!("mac: null, switch: {{name: s1, port: \"{port}\"}}");
        format!(
            "{SITE}  n01: {{{}}}\n  n02: {{{}}}\n",
            port(first),
            port(second)
        )
    };
    let mut head = Head::stopped(&ports(1, 2));
    let database = provision::store::Database::open(&head.path("state")).unwrap();
    let bindings = [("1", N01), ("2", N02)].map(|(port, mac)| {
        let anchor = format!(r#"{{"switch_port": {{"switch": "s1", "port": "{port}"}}}}"#);
        serde_json::from_str(&format!(r#"[{anchor}, {{"macs": ["{mac}"]}}]"#)).unwrap()
    });
    (database.set_bindings(&Default::default(), &bindings.into())).unwrap();
    head.start();
    install(&head, 2, "");
    head.write("site.yaml", ports(2, 1));
    has(
        &head.messages("apply", 1),
        "give another node the MAC of n02",
    );
    head.run("apply --force");
    has(&head.messages("install n01 --yes", 1), "is n02");
}

#[test]
fn an_installer_on_another_nodes_machine_may_not_erase() {
    let head = Head::serving(SITE);
    // The servers of one enclosure share a serial number, and the MAC of the port to their BMCs.
    let shared = "nic usb0 be:3a:f2:00:00:01\nserial BOX42\n";
    install(&head, 2, &format!("{shared}serial BOARD2\n"));
    let own = format!("nic eth0 {N01}\n{shared}");
    for (said, why) in [
        (
            format!("{own}nic eth1 {N02}\n"),
            "the inventory gives to n02",
        ),
        (format!("{own}serial board2\n"), "is n02"),
        (
            "nic eth0 02:00:00:0c:00:01\n".into(),
            "none of the node's MACs",
        ),
    ] {
        head.run("install n01 --yes");
        let (status, text) = erase(&head, &said);
        assert_eq!(status, 403);
        has(&text, why);
    }
    head.run("install n01 --yes");
    assert_eq!(erase(&head, &format!("{own}serial BOARD1\n")).0, 200);
}

#[test]
fn a_manager_that_describes_an_unknown_machine_cuts_it_only_by_force() {
    let head = serving(&site().replace("02:00:00:0b:00:{slot:02x}", "02:0d:60:01:{slot:02x}:00"));
    let module = module(&head);
    head.nodes.ip("address add 192.0.2.21/24 dev eth0");
    let mut blade = Blade::new(&head.nodes, 11);
    blade.mac = module.chassis().blade(1).macs[0];
    head.run("install b01 --yes");
    blade.report_in(&blade.install(), "one", GOOD_REPORT);
    module.chassis().blade(1).macs = vec![[2, 0x0d, 0x60, 9, 9, 0]];
    has(
        &head.messages("power off b01", 1),
        "describes another machine",
    );
    assert!(module.chassis().blade(1).on);
    head.run("power off b01 --force");
    assert!(!module.chassis().blade(1).on);
}

#[test]
fn protection_is_lost_only_by_force() {
    let head = Head::serving(SITE);
    install(&head, 1, "");
    let servers =
        |more| format!("{SITE}  n01: {{role: storage}}\n  n02: {{role: storage{more}}}\n");
    head.apply(&servers(""));
    head.write("site.yaml", SITE);
    has(&head.messages("apply", 1), "end the protection of n[01-02]");
    // This is the way to a server's first install.
    head.apply(&servers(", protected: false"));
}

#[test]
fn one_manager_for_two_nodes_is_an_error_and_a_swap_of_two_needs_force() {
    let head = serving(&site());
    head.write(
        "site.yaml",
        site()
            .replace("port: 6231,", "port: 623,")
            .replace(" port: 6233,", "")
            .replace("127.0.0.1, port: 161", "127.0.0.2"),
    );
    has(&head.messages("apply --force", 1), "are one device");
    head.apply(&site());
    install(&head, 1, "");
    let swapped = site().replace("6231", "x623").replace("6233", "6231");
    head.write("site.yaml", swapped.replace("x623", "6233"));
    has(
        &head.messages("apply", 1),
        "give another node the manager or slot of n01",
    );
}

#[test]
fn a_yes_that_comes_after_another_admins_erase_cuts_no_installer_off() {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::process::Stdio;
    let head = serving(&site());
    let bmc = bmc(&head, 6231);
    let mut asking = head.command("install n01");
    asking.stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut asking = testkit::Background::start(&mut asking);
    let mut messages = BufReader::new(asking.0.stderr.take().unwrap());
    messages.read_until(b'?', &mut Vec::new()).unwrap();

    head.run("install n01 --yes");
    assert_eq!(erase(&head, "").0, 200);
    writeln!(asking.0.stdin.take().unwrap(), "y").unwrap();
    let mut said = String::new();
    messages.read_to_string(&mut said).unwrap();
    has(&said, "it is being installed now");
    assert_eq!(bmc.history(), ["boot pxe", "power 1"]);
}

/// The chassis starts a blade each second, and these have been asked for by a command that is gone.
fn interrupted(command: &str) -> (Head, testkit::simulators::bladecenter::Module) {
    let head = serving(&site().replace("starts_per_minute: 6000", "starts_per_minute: 60"));
    let module = module(&head);
    let _asking = testkit::Background::start(&mut head.command(command));
    eventually("a blade is on", || (count_on(&module) > 0).then_some(()));
    (head, module)
}

fn count_on(module: &testkit::simulators::bladecenter::Module) -> usize {
    (1..=14)
        .filter(|&bay| module.chassis().blade(bay).on)
        .count()
}

#[test]
fn a_later_command_replaces_a_power_on_that_waits_for_its_turn() {
    let (mut head, module) = interrupted("power on b[01-13]");
    head.run("power off b[01-13]");
    // Its turn would come after all of theirs.
    head.run("power on b14");
    head.restart();
    head.run("power on b13");
    assert_eq!(count_on(&module), 2);
}

#[test]
fn a_restart_goes_on_with_the_starts_of_an_install_but_not_with_those_cancelled() {
    let (mut head, module) = interrupted("install b[01-06] --yes");
    head.kill();
    let is_off = |bay: &u32| !module.chassis().blade(*bay).on;
    let waiting = Vec::from_iter((1..=6).filter(is_off));
    head.start();
    for bay in waiting {
        eventually("it is started", || {
            (head.node(&format!("b{bay:02}"))["step"] == "powered on").then_some(())
        });
    }
    assert_eq!(count_on(&module), 6);

    let asking = testkit::Background::start(&mut head.command("install b[07-13] --yes"));
    eventually("another is on", || (count_on(&module) > 6).then_some(()));
    head.run("install --cancel b[07-13]");
    let writes = module.chassis().writes.len();
    drop(asking);
    head.run("power on b14");
    // One request may have been on its way.
    assert!(module.chassis().writes.len() <= writes + 2);
}

#[test]
fn a_restart_keeps_the_files_that_were_applied_last() {
    let mut head = Head::serving(SITE);
    head.write("other.yaml", SITE);
    head.run(&format!(
        "--inventory {} apply",
        head.path("other.yaml").display()
    ));
    head.restart();
    head.write("other.yaml", SITE.replace("n[01-03]", "n[01-04]"));
    head.signal(nix::sys::signal::Signal::SIGHUP);
    eventually("the edit is applied", || {
        head.run("status --json").contains("n04").then_some(())
    });
}
