//! What firmware and loaders are given.

use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};

use testkit::dhcp::{Client, DISCOVER, Packet, REQUEST};
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, HEAD_URL, downloads};
use testkit::tftp_fetch;

use super::has;

const HEAD: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

fn fetch(blade: Blade, name: &str) -> Result<Vec<u8>, (u16, String)> {
    (blade.network).run(|| tftp_fetch(blade.address, SocketAddrV4::new(HEAD, 69), name))
}

#[test]
fn each_firmware_gets_its_loader_and_ipxe_gets_the_script() {
    let head = Head::serving(SITE);
    let n01 = Blade::new(&head.nodes, 1);
    let client = head.nodes.run(|| Client::bind("eth0", 68));
    let request = |architecture| Packet::new(DISCOVER, n01.mac).pxe(architecture);
    for (architecture, loader) in [
        (0, "undionly.kpxe"),
        (7, "ipxe-x86_64.efi"),
        (9, "ipxe-x86_64.efi"),
        (11, "ipxe-arm64.efi"),
    ] {
        assert_eq!(client.ask(&request(architecture)).file(), loader);
        assert_eq!(
            client.ask(&request(architecture).ipxe()).file(),
            "boot.ipxe"
        );
    }
    assert!(fetch(n01, "ipxe-x86_64.efi").unwrap().starts_with(b"MZ"));
    assert!(fetch(n01, "undionly.kpxe").unwrap().len() > 50_000);

    assert_eq!(client.ask(&request(27)).file(), "");
    head.reaches(
        "n01",
        "declared",
        "no loader for its firmware of architecture 27",
    );
    has(&head.log(), "architecture 27");
}

#[test]
fn status_names_the_other_dhcp_server() {
    let head = Head::serving(SITE);
    head.run("install n01 --yes");
    let request = Packet::new(REQUEST, Blade::new(&head.nodes, 1).mac).pxe(0);
    let request = request.choosing([192, 0, 2, 2].into());
    let client = head.nodes.run(|| Client::bind("eth0", 68));
    client.broadcast(&request.asking_for([192, 0, 2, 200].into()));
    head.reaches("n01", "armed", "another DHCP server, 192.0.2.2");
}

#[test]
fn a_taken_port_stops_the_start_and_is_named() {
    for port in [67, 69, 53] {
        let head = Head::stopped(SITE);
        let _taken = head
            .network
            .run(|| UdpSocket::bind(("0.0.0.0", port)).unwrap());
        has(&head.messages("serve", 1), &format!("port {port}"));
    }
}

#[test]
fn a_second_daemon_on_one_state_folder_is_refused() {
    let head = Head::serving(SITE);
    has(&head.messages("serve", 1), "another daemon is running");
    assert_eq!(head.state("n01"), "declared");
}

#[test]
fn the_kernel_line_names_the_initrd_as_the_script_loads_it() {
    let head = Head::serving(SITE);
    let script = Blade::new(&head.nodes, 3).boot_script();
    has(&script, " initrd=initrd ");
    has(&script, "\ninitrd --name initrd http://");
}

#[test]
fn pxelinux_gets_the_config_of_whoever_asks() {
    let head = Head::serving(&SITE.replace("arch: x86_64", "arch: x86_64, loader: pxelinux"));
    head.run("install n01 --yes");
    let [n01, n02] = [1, 2].map(|number| Blade::new(&head.nodes, number));
    let client = head.nodes.run(|| Client::bind("eth0", 68));
    let offer = client.ask(&Packet::new(DISCOVER, n01.mac).pxe(0));
    assert!(fetch(n01, offer.file()).is_ok() && fetch(n01, "ldlinux.c32").is_ok());
    let config =
        |blade| String::from_utf8(fetch(blade, "pxelinux.cfg/01-02-00-00-0a-00-01").unwrap());
    has(&config(n01).unwrap(), "provision.url=");
    has(&config(n02).unwrap(), "LOCALBOOT");
}

#[test]
fn files_and_images_are_served_with_ranges() {
    let head = Head::serving(SITE);
    head.write("files/el9/a b+c", "0123456789");
    let n03 = Blade::new(&head.nodes, 3);
    assert_eq!(fetch(n03, "el9/a b+c").unwrap(), b"0123456789");
    let range = |url: &str| n03.request(0..1, url, "Range: bytes=4-7\r\n", None);
    assert_eq!(
        range(&format!("{HEAD_URL}/files/el9/a%20b+c")),
        (206, "4567".into())
    );
    let script = n03.boot_script();
    assert_eq!(
        range(downloads(&script).next().unwrap()),
        (206, "a re".into())
    );

    for outside in [
        "files/../site.yaml",
        "files/%2e%2e%2fsite.yaml",
        "files//etc/passwd",
        "files/el9",
        "images/../state.db",
        "images/%2e%2e/state.db",
    ] {
        assert_eq!(
            n03.as_user(&format!("{HEAD_URL}/{outside}"), None).0,
            404,
            "{outside}"
        );
    }
}

#[test]
fn a_pool_lease_survives_kill_9() {
    let mut head = Head::serving(SITE);
    let client = head.nodes.run(|| Client::bind("eth0", 68));
    let lease = |last| {
        let mac = [2, 0, 0, 0xff, 0, last];
        let offered = client.ask(&Packet::new(DISCOVER, mac)).address();
        (client.ask(&Packet::new(REQUEST, mac).asking_for(offered).choosing(HEAD))).address()
    };
    let (first, second) = (lease(1), lease(2));
    head.restart();
    assert!(![first, second].contains(&lease(3)));
    assert_eq!((lease(2), lease(1)), (second, first));
}
