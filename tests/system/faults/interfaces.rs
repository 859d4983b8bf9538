//! Interfaces and addresses that come and go while the daemon runs.

use std::net::UdpSocket;
use std::time::Duration;

use testkit::dhcp::{Client, DISCOVER, Packet};
use testkit::head::{Head, SITE};
use testkit::{eventually, has};

use super::blade::PatientBlade;

const ABSENT: &str = "no interface has the address 192.0.2.1,";

fn plug_in(head: &Head) {
    head.network.connect("boot0", &head.nodes, "eth0");
    head.network.ip("address add 192.0.2.1/24 dev boot0");
    for number in 11..=12 {
        (head.nodes).ip(&format!("address add 192.0.2.{number}/24 dev eth0"));
    }
}

fn installs(head: &Head, number: u8) {
    let pace = &|| ();
    assert_eq!(
        head.nodes.run(|| PatientBlade { number, pace }.come_up()),
        1
    );
}

#[test]
fn an_interface_that_appears_late_or_is_made_anew_is_served() {
    let mut head = Head::serving(SITE);
    head.kill();
    head.network.ip("link delete boot0");
    head.start();
    has(&head.warnings(), ABSENT);
    has(&head.log(), ABSENT);
    head.apply(&SITE.replace("n[01-03]", "n[01-04]"));
    head.run("install n[01-02] --yes");
    plug_in(&head);
    installs(&head, 1);
    assert_eq!(head.warnings(), "");

    // As `ifdown` and `ifup` do to a bond or a VLAN.
    head.network.ip("link delete boot0");
    plug_in(&head);
    installs(&head, 2);
}

#[test]
fn a_second_address_that_appears_late_is_served_and_the_first_meanwhile() {
    let second = "  lab: {subnet: 198.51.100.0/24, head: 198.51.100.1}\nservices:";
    let site = SITE.replace("services:", second).replace(
        "overrides:",
        "  m01: {address: 198.51.100.9, mac: \"02:00:00:0b:00:01\"}\noverrides:",
    );
    let mut head = Head::stopped(&site);
    // In files that were never in service, it is more likely a mistake.
    has(
        &head.messages("serve", 1),
        "no interface has the address 198.51.100.1",
    );
    head.network.ip("address add 198.51.100.1/24 dev boot0");
    head.start();
    head.network.ip("address del 198.51.100.1/24 dev boot0");
    head.restart();
    head.run("install n01 --yes");
    installs(&head, 1);

    head.network.ip("address add 198.51.100.1/24 dev boot0");
    let client = head.nodes.run(|| Client::bind("eth0", 68));
    let (offer, _) = eventually("m01 is offered its address", || {
        client.broadcast(&Packet::new(DISCOVER, [2, 0, 0, 0x0b, 0, 1]));
        client.receive_within(Duration::from_millis(200)).ok()
    });
    assert_eq!(offer.address().octets(), [198, 51, 100, 9]);
}

#[test]
fn a_port_that_another_program_holds_on_a_late_address_is_waited_for() {
    const HELD: &str = "SNTP on 192.0.2.1:123 is not served";
    let mut head = Head::serving(SITE);
    head.kill();
    head.network.ip("link delete boot0");
    head.start();
    let other = head.network.run(|| UdpSocket::bind("0.0.0.0:123").unwrap());
    plug_in(&head);
    eventually(HELD, || head.warnings().contains(HELD).then_some(()));
    head.apply(&SITE.replace("n[01-03]", "n[01-04]"));
    head.restart();
    has(&head.warnings(), HELD);
    head.run("install n01 --yes");
    installs(&head, 1);
    // A port that was never ours is more likely a mistake.
    head.write(
        "site.yaml",
        SITE.replace("services: {", "services: {syslog: {port: 9}, "),
    );
    let _also = head.network.run(|| UdpSocket::bind("0.0.0.0:9").unwrap());
    has(
        &head.messages("apply", 1),
        "cannot listen on 192.0.2.1 port 9",
    );

    drop(other);
    eventually("it is served", || {
        (!head.warnings().contains(HELD)).then_some(())
    });
    head.nodes.run(|| {
        let client = UdpSocket::bind("192.0.2.11:0").unwrap();
        (client.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
        client.send_to(&[0x23; 48], "192.0.2.1:123").unwrap();
        assert_eq!(client.recv(&mut [0; 64]).unwrap(), 48);
    });
}
