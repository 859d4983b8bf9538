//! udhcpc, dhclient and bootpc, directly and through dnsmasq as a relay. Each is given a script
//! that only records, so none touches this machine's resolver or host name.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use provision::inventory::HardwareAddress;
use provision::lifecycle::{Firmware, WireEvent};
use tempfile::TempDir;
use testkit::dhcp::*;
use testkit::{Background, Netns, eventually, succeed};
use tokio::runtime::Runtime;

use super::site::*;
use super::sockets::machine_on;

/// The variables in which a client reports its lease.
struct Told(HashMap<String, String>);

impl Told {
    fn parse(text: &str) -> Self {
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        let pairs = pairs.map(|(name, value)| (name.into(), value.trim_matches('\'').into()));
        Self(pairs.collect())
    }

    fn includes(&self, expected: &[(&str, &str)]) {
        for &(name, value) in expected {
            assert_eq!(self.0.get(name).map(String::as_str), Some(value), "{name}");
        }
    }
}

/// Runs a client until its script has been given a lease.
fn lease_of(machine: &Netns, command: &str) -> Told {
    let folder = TempDir::new().unwrap();
    let script = folder.path().join("record");
    let record = "#!/bin/sh\ncase $1$reason in bound | BOUND) env >new && mv new told ;; esac\n";
    let record = record.replace("env", &format!("cd {} && env", folder.path().display()));
    fs::write(&script, record).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(folder.path().join("leases"), "").unwrap();
    let command = command.replace("DIR", folder.path().to_str().unwrap());
    let _client = machine.run(|| Background::start(&mut quiet(&command)));
    let told = || fs::read_to_string(folder.path().join("told")).ok();
    Told::parse(&eventually("the client has a lease", told))
}

fn quiet(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command
        .args(words)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

fn udhcpc(machine: &Netns) -> Told {
    lease_of(
        machine,
        "busybox udhcpc -f -q -n -t 60 -T 1 -i eth0 -s DIR/record",
    )
}

fn dhclient(machine: &Netns) -> Told {
    let files = "-cf /dev/null -sf DIR/record -lf DIR/leases --no-pid";
    lease_of(machine, &format!("dhclient -d -1 {files} eth0"))
}

fn bootpc(machine: &Netns) -> Told {
    machine.ip("route replace default dev eth0");
    let arguments = "--dev eth0 --serverbcast --returniffail --timeoutwait 60".split(' ');
    Told::parse(&machine.run(|| succeed(Command::new("bootpc").args(arguments))))
}

fn set_mac(machine: &Netns, mac: [u8; 6]) {
    let mac = HardwareAddress::Ethernet(mac);
    machine.ip(&format!("link set eth0 address {mac}"));
}

fn wired(daemon: &Arc<Daemon>, mac: [u8; 6]) -> (Netns, Netns, Runtime) {
    let head = Netns::new();
    let machine = machine_on(&head, "boot", HEAD);
    set_mac(&machine, mac);
    daemon.apply(|site, _| {
        let network = &mut site.networks[0];
        network.gateway = Some(local(254));
        network.mtu = Some(9000);
        network.ntp = vec![local(5)];
        network.search = vec!["lab.example".into()];
    });
    let serving = daemon.serve(&head, &[HEAD]);
    (head, machine, serving)
}

#[test]
fn udhcpc_is_configured_and_is_not_firmware() {
    let daemon = Daemon::new();
    let (_head, machine, _serving) = wired(&daemon, N01);
    udhcpc(&machine).includes(&[
        ("ip", "192.0.2.11"),
        ("subnet", "255.255.255.0"),
        ("router", "192.0.2.254"),
        ("dns", "192.0.2.1"),
        ("hostname", "n01"),
        ("domain", "cluster.example"),
        ("search", "cluster.example lab.example"),
        ("mtu", "9000"),
        ("ntpsrv", "192.0.2.5"),
        ("lease", "43200"),
    ]);
    assert_eq!(daemon.take_firmware(), []);
    eventually("the node is seen", || {
        (daemon.sightings("n01").contains(&WireEvent::Addressed)).then_some(())
    });
}

#[test]
fn dhclient_is_configured_and_is_not_firmware() {
    let daemon = Daemon::new();
    let (_head, machine, _serving) = wired(&daemon, N01);
    dhclient(&machine).includes(&[
        ("new_ip_address", "192.0.2.11"),
        ("new_routers", "192.0.2.254"),
        ("new_host_name", "n01"),
        ("new_domain_search", "cluster.example. lab.example."),
        ("new_dhcp_renewal_time", "21600"),
    ]);
    assert_eq!(daemon.take_firmware(), []);
}

#[test]
fn bootpc_gets_its_address_and_boot_file() {
    let daemon = Daemon::new();
    let (_head, machine, _serving) = wired(&daemon, N01);
    bootpc(&machine).includes(&[
        ("IPADDR", "192.0.2.11"),
        ("NETMASK", "255.255.255.0"),
        ("GATEWAYS", "192.0.2.254"),
        ("SERVER", "192.0.2.1"),
        ("BOOTFILE", "loader"),
    ]);
    assert_eq!(daemon.take_firmware().pop(), Some(Firmware::Bootp));
}

#[test]
fn a_stranger_has_one_address_whichever_client_it_runs() {
    let daemon = Daemon::with_pool(100, 150);
    let (_head, machine, _serving) = wired(&daemon, STRANGER);
    udhcpc(&machine).includes(&[("ip", "192.0.2.100")]);
    dhclient(&machine).includes(&[("new_ip_address", "192.0.2.100")]);
    assert_eq!(daemon.stored().len(), 1);
}

#[test]
fn a_node_behind_a_relay_boots_and_then_renews_by_unicast() {
    let (head, daemon) = (Netns::new(), Daemon::new());
    let router = machine_on(&head, "boot", HEAD);
    router.ip("address add 192.0.2.254/24 dev eth0");
    router.run(|| fs::write("/proc/sys/net/ipv4/ip_forward", "1").unwrap());
    head.ip("route add 198.51.100.0/25 via 192.0.2.254");
    let machine = machine_on(&router, "far", RELAY);
    set_mac(&machine, N02);
    let _serving = daemon.serve(&head, &[HEAD]);
    let relay = format!("dnsmasq -d -C /dev/null --port=0 --dhcp-relay={RELAY},{HEAD}");
    let relay = router.run(|| Background::start(&mut quiet(&relay)));

    udhcpc(&machine).includes(&[
        ("ip", "198.51.100.12"),
        ("subnet", "255.255.255.128"),
        ("router", "198.51.100.1"),
        ("serverid", "192.0.2.1"),
    ]);
    bootpc(&machine).includes(&[("IPADDR", "198.51.100.12"), ("BOOTFILE", "loader")]);
    assert_eq!(daemon.take_firmware().pop(), Some(Firmware::Bootp));

    drop(relay);
    machine.ip("address add 198.51.100.12/25 dev eth0");
    machine.ip("route replace default via 198.51.100.1");
    let client = machine.run(|| Client::bind("eth0", 68));
    client.send_to(&Packet::new(REQUEST, N02).using(routed(12)), HEAD);
    let (reply, sender) = client.receive();
    assert_eq!((reply.kind(), sender), (Some(ACK), HEAD));
}
