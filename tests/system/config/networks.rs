//! Further interfaces.

use testkit::eventually;
use testkit::head::Head;

use super::{Running, site};
use crate::installers::{self, assert_has, system};

const ALL: &str = r#"interfaces: {ib0: "10.20.0.{n}", bond0: {ports: [boot, eth2], mode: 802.3ad},
  store: {vlan: 30, address: "10.30.0.{n}", mtu: 1400}}"#;

#[test]
fn a_new_interface_comes_up_at_once_and_the_way_to_the_head_waits_for_a_reboot() {
    let head = Head::serving(&site(""));
    head.nodes.ip("link set eth0 address 02:00:00:0a:00:01");
    head.nodes
        .ip("link add name data0 type veth peer name switch");
    head.nodes.ip("link set switch up");
    let node = Running::install(&head);
    let data = r#"interfaces: {data0: {address: "10.30.0.{n}", hostname: "d{n}"}}"#;
    // Its certificate gains the name.
    assert_eq!(
        node.change(data),
        "networkctl reload\nsystemctl restart ssh"
    );
    assert_eq!(node.status(), "current");
    let names =
        node.sh("dig +short @192.0.2.1 d2.cluster.test; dig +short @192.0.2.1 -x 10.30.0.1");
    assert_eq!(names, "10.30.0.2\nd1.cluster.test.");
    assert_has(
        &head.run("export hosts"),
        &["10.30.0.3 d3.cluster.test d3\n"],
    );

    let all = ALL.replace("ib0:", "data0: {mtu: 9000}, ib0:");
    assert!(!node.change(&all).contains("networkctl"));
    assert_eq!(node.status(), "reboot: network");

    node.change(&data.replace("data0", "eth0"));
    assert_has(
        &node.status(),
        &["failed: eth0 under `interfaces` is the port that it boots from"],
    );
    node.sh("test -e /etc/systemd/network/05-provision-bond0.netdev");

    // The real networkd reads every kind of file, and sets up the one port that is there.
    node.change(&ALL.replace("ib0:", "data0: '10.20.1.{n}', ib0:"));
    node.sh("mkdir -p /run/systemd; /usr/lib/systemd/systemd-networkd >/var/log/networkd 2>&1 &");
    eventually("data0 has its address and MTU", || {
        let said = head.nodes.ip("address show data0");
        (said.contains("10.20.1.1/16") && said.contains("mtu 65520")).then_some(())
    });
    let log = node.sh("cat /var/log/networkd");
    let complains = |line: &str| line.starts_with("/etc/systemd/network/");
    assert!(!log.lines().any(complains), "{log}");
}

#[test]
fn red_hat_and_fedora_12_get_the_same_in_their_own_formats() {
    let settings = format!("    {}\n    scratch: {{purge: 12d}}", ALL.replace('\n', ""));
    let networks =
        "networks:\n  ib: {subnet: 10.20.0.0/16, mtu: 65520}\n  data: {subnet: 10.30.0.0/24}\n";
    let head_for = |release| {
        let site = installers::site(&system(release), &settings).replace("networks:\n", networks);
        installers::head(&(site + "ldap: {upstream: ['ldaps://192.0.2.9'], base: dc=test}\n"))
    };
    let head = head_for("rhel9");
    let file = |name| {
        head.run(&format!(
            "render n01 /etc/NetworkManager/system-connections/provision-{name}.nmconnection"
        ))
    };
    assert_has(
        &file("boot"),
        &["mac-address=@BOOT_MAC@\n", "master=bond0\n"],
    );
    assert_has(
        &file("bond0"),
        &[
            "address1=192.0.2.11/24\ngateway=192.0.2.254\n",
            "mode=802.3ad\n",
        ],
    );
    assert_has(&file("ib0"), &["transport-mode=connected\nmtu=65520\n"]);
    let parent = file("store").split_once("parent=").unwrap().1[..36].to_owned();
    assert_has(&file("bond0"), &[&format!("uuid={parent}\n")]);
    assert_has(&head.run("render n01 kickstart"), &["\nsssd-ldap\n"]);

    let head = head_for("f12");
    let file = |path| head.run(&format!("render n01 /etc/{path}"));
    assert_has(
        &file("sysconfig/network-scripts/ifcfg-@BOOT_PORT@"),
        &["MASTER=bond0\n"],
    );
    assert_has(
        &file("sysconfig/network-scripts/ifcfg-bond0.30"),
        &["IPADDR=10.30.0.1\n", "VLAN=yes\n"],
    );
    assert_has(
        &file("cron.daily/provision-scratch"),
        &["tmpwatch -umc 288 /scratch ;;\n"],
    );
    assert_has(&file("ldap.conf"), &["ssl no\n"]);
    assert_has(&head.run("render n01 config"), &["--disableldapauth"]);
    assert_has(
        &head.run("render n01 kickstart"),
        &["\nnss_ldap\n", "\ntmpwatch\n"],
    );
    assert!(!head.run("render n01").contains("systemd"));
    assert!(!head.run("render n01 nslcd.conf").contains("start_tls"));
}
