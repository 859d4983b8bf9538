//! Addresses, ports and other DHCP servers.

use std::net::{TcpListener, UdpSocket};
use std::process::{Command, Stdio};

use testkit::head::{Head, SITE};
use testkit::{Background, Netns, eventually, has};

use super::{assert_well, doctor, shell};

fn dnsmasq(network: &Netns, options: &str) -> Background {
    let mut command = Command::new("dnsmasq");
    command.args([
        "--keep-in-foreground",
        "--conf-file=/dev/null",
        "--pid-file=",
        "--no-resolv",
        "--leasefile-ro",
    ]);
    command.args(options.split(' ')).stderr(Stdio::null());
    network.run(|| Background::start(&mut command))
}

fn await_socket(head: &Head, address: &str) {
    eventually("dnsmasq listens", || {
        shell(head, "ss -Hltn").contains(address).then_some(())
    });
}

#[test]
fn a_sound_head_passes_with_and_without_its_daemon_and_is_left_as_it_was() {
    let mut head = Head::stopped(SITE);
    let checks = "inventory addresses ports firewall dhcp loaders secrets";
    let state = head.path("state");
    let everything = format!(
        "find {} -printf '%p %m %s %T@\\n'; nft list ruleset; ip -4 -o address; ip -4 route",
        state.display()
    );
    let before = shell(&head, &everything);
    let found = doctor(&head, "");
    for well in [
        "ok: mgmt: 192.0.2.1/24 on boot0 |",
        "ok: no other server answers on boot0",
        "ok: all are free",
        "skipped: the inventory has no `batch`",
    ] {
        has(&found, well);
    }
    assert_eq!(shell(&head, &everything), before);

    head.start();
    let text = head.run(&format!("doctor {checks}"));
    has(
        &text,
        &format!(
            "ok       ports       the daemon (pid {}) is running",
            head.pid()
        ),
    );
    has(&text, "\n0 problems, 0 warnings\n");
    assert_eq!(
        head.run("discover --unknown --json")
            .matches("\"mac\"")
            .count(),
        0
    );

    head.write("site.yaml", "nodes: [unclosed");
    has(
        &doctor(&head, ""),
        "problem: the inventory has 1 error | run `provision check`",
    );
}

#[test]
fn each_fault_of_an_address_is_named() {
    let far = "  far: {subnet: 198.51.100.0/24, head: 192.0.2.1, gateway: 198.51.100.1}\nservices:";
    let head = Head::stopped(&SITE.replace("services:", far));
    let finds = |part| has(&doctor(&head, "addresses"), part);
    head.nodes.ip("address add 192.0.2.1/24 dev eth0");
    head.nodes.ip("link set eth0 address 02:00:00:00:00:99");
    head.network.ip("route add 198.51.100.0/24 via 192.0.2.11");
    eventually("the twin answers", || {
        let found = doctor(&head, "addresses");
        has(&found, "ok: far: there is a route");
        found
            .contains("problem: the machine 02:00:00:00:00:99 on boot0 also has 192.0.2.1")
            .then_some(())
    });
    head.network.ip("address flush dev boot0");
    finds("problem: no interface has 192.0.2.1, the `head` of mgmt | `ip address add 192.0.2.1/24");
    finds("problem: there is no route to 198.51.100.0/24");
    head.network.ip("address add 192.0.2.1/28 dev boot0");
    finds("problem: boot0 has 192.0.2.1/28, but mgmt is 192.0.2.0/24");
    head.nodes.ip("link set eth0 down");
    eventually("the link is lost", || {
        doctor(&head, "addresses")
            .contains("has no link")
            .then_some(())
    });
    head.network.ip("link set boot0 down");
    finds("is down | `ip link set boot0 up`");
}

#[test]
fn only_a_program_that_is_really_in_the_way_is_named() {
    let head = Head::stopped(SITE);
    // As libvirt runs it, and as systemd-resolved listens.
    head.network.connect("virbr0", &head.nodes, "eth1");
    head.network.ip("address add 198.51.100.1/24 dev virbr0");
    let beside = dnsmasq(
        &head.network,
        "--bind-interfaces --interface=virbr0 --except-interface=lo --dhcp-range=198.51.100.5,198.51.100.9",
    );
    await_socket(&head, "198.51.100.1:53");
    let _stub = head
        .network
        .run(|| UdpSocket::bind("127.0.0.53:53").unwrap());
    assert_well(&head, "ports");
    drop(beside);

    let greedy = dnsmasq(
        &head.network,
        "--bind-interfaces --interface=boot0 --enable-tftp --dhcp-range=192.0.2.5,192.0.2.9",
    );
    await_socket(&head, "192.0.2.1:53");
    let _web = head.network.run(|| TcpListener::bind("[::]:80").unwrap());
    let found = doctor(&head, "ports");
    let ports = "67/udp (dhcp), 69/udp (tftp), 53/udp (dns), 53/tcp (dns)";
    has(
        &found,
        &format!(
            "problem: dnsmasq (pid {}) holds {ports} | stop dnsmasq",
            greedy.0.id()
        ),
    );
    has(&found, "holds 80/tcp (http) | stop it");
}

#[test]
fn another_dhcp_server_is_heard_even_through_a_firewall() {
    let head = Head::stopped(SITE);
    head.nodes.ip("link set eth0 address 02:00:00:00:00:99");
    shell(
        &head,
        "nft 'add table inet t; add chain inet t c { type filter hook input priority 0; policy drop; }'",
    );
    let _other = dnsmasq(&head.nodes, "--port=0 --dhcp-range=192.0.2.100,192.0.2.110");
    let found = eventually("it offers an address", || {
        Some(doctor(&head, "dhcp")).filter(|found| found.starts_with("problem"))
    });
    has(
        &found,
        "another DHCP server, 192.0.2.11 (from 02:00:00:00:00:99), answers on boot0",
    );
}
