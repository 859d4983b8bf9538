//! Beside the site's own servers, played by dnsmasq: `import`, `serve --observe` and proxy DHCP.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use testkit::dhcp::*;
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, window_url};
use testkit::{Background, eventually, succeed, tftp_fetch};

const HEAD: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

const fn mac(number: u8) -> [u8; 6] {
    [2, 0, 0, 0x0a, 0, number]
}

#[test]
fn an_imported_inventory_is_compared_with_the_old_server_on_the_same_machine() {
    let head = Head::stopped("");
    let rows = (1..=4).map(|n| format!("N0{n};02-00-00-0A-00-0{n};192.0.2.1{n}\r\n"));
    head.write(
        "nodes.csv",
        format!("\u{feff}Host name;MAC;IP\r\n{}", String::from_iter(rows)),
    );
    let sheet = head.path("nodes.csv");
    let import = format!(
        "import csv {} --head {HEAD} --domain cluster.test",
        sheet.display()
    );
    head.write("site.yaml", head.run(&import));
    assert!(head.run("check").contains("4 nodes, no errors, 0 warnings"));

    let old = "-d -C /dev/null --no-resolv --no-hosts --no-ping --leasefile-ro --dhcp-broadcast --interface=boot0 \
         --dhcp-range=192.0.2.100,192.0.2.110 --dhcp-option=3 --dhcp-option=tag:big,26,9000 \
         --dhcp-host=02:00:00:0a:00:01,192.0.2.11 --dhcp-host=02:00:00:0a:00:02,192.0.2.22 \
         --dhcp-host=02:00:00:0a:00:03,192.0.2.13,set:big --host-record=nfs.cluster.test,192.0.2.5 \
         --host-record=n01.cluster.test,192.0.2.11";
    let mut dnsmasq = Command::new("dnsmasq");
    dnsmasq
        .args(old.split_whitespace())
        .stderr(File::create(head.path("old")).unwrap());
    let _old = head.network.run(|| Background::start(&mut dnsmasq));
    let mut observe = head.command("serve --observe");
    observe.stdout(File::create(head.path("out")).unwrap());
    observe.stderr(File::create(head.path("log")).unwrap());
    let mut observer = head.network.run(|| Background::start(&mut observe));
    let read = |name| fs::read_to_string(head.path(name)).unwrap();
    eventually("both have started", || {
        (read("log").contains("Observing boot0") && read("old").contains("DHCP, IP range"))
            .then_some(())
    });

    head.nodes.run(|| {
        let client = Client::bind("eth0", 68);
        client.broadcast(&Packet(vec![0xff; 300]));
        for number in [1, 2, 3, 3, 0x99] {
            let offer = client.ask(&Packet::new(DISCOVER, mac(number)).option(55, &[1, 3, 6, 26]));
            assert_eq!(offer.kind(), Some(OFFER));
        }
        for name in ["n01.cluster.test", "example.org", "NFS.cluster.test"] {
            succeed(Command::new("dig").args(["@192.0.2.1", name]));
        }
    });
    eventually("the last is compared", || {
        read("out").contains("nfs").then_some(())
    });
    kill(Pid::from_raw(observer.0.id() as i32), Signal::SIGINT).unwrap();
    assert!(observer.0.wait().unwrap().success());
    let printed = read("out");
    let (live, summary) = printed.split_once("\n\n").unwrap();
    assert_eq!(live.lines().count(), 4, "{printed}");
    assert_eq!(
        summary,
        "4 differences
nfs.cluster.test.: DNS has 192.0.2.5, and would have nothing
n03: MTU is 9000, and would be none
n02: gets 192.0.2.22, and would get 192.0.2.12
02:00:00:0a:00:99: is not in the inventory: gets an address, and would get none
n01: would get the same
n04: not heard
"
    );
    assert!(!head.path("state/state.db").exists());
}

#[test]
fn a_proxy_gives_its_own_nodes_a_boot_file_and_nobody_an_address() {
    let site = SITE.replace("services: {", "services: {dhcp: {proxy: true}, ");
    let mut head = Head::stopped(&site);
    assert!(
        head.messages("check", 1)
            .contains("a proxy gives out no addresses")
    );
    let site = site.replace(", pool: 192.0.2.200-192.0.2.250", "");
    head.write("site.yaml", site.replace("boot: memory", "boot: external"));
    head.start();
    head.run("install n01 --yes --no-power");
    let n01 = Blade::new(&head.nodes, 1);

    let client = head.nodes.run(|| Client::bind("eth0", 68));
    let uuid = [7; 17];
    let discover = |number| Packet::new(DISCOVER, mac(number));
    let second_request = Packet::new(REQUEST, mac(1)).using(n01.address).pxe(7);
    let ask_boot_server = || {
        let socket = head
            .nodes
            .run(|| UdpSocket::bind((n01.address, 0)).unwrap());
        socket
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        socket.send_to(&second_request.0, (HEAD, 4011)).unwrap();
        let mut reply = vec![0; 1500];
        socket.recv(&mut reply).unwrap();
        Packet(reply)
    };
    // Any user can ask there, so it opens no window.
    assert_eq!(ask_boot_server().kind(), Some(ACK));
    assert_eq!(head.state("n01"), "armed");

    // Replies come in order, so the first one shows that none of these had any.
    for unanswered in [
        discover(1),
        discover(3).pxe(0),
        discover(0x99).pxe(0),
        Packet::new(REQUEST, mac(2)).asking_for(HEAD),
    ] {
        client.broadcast(&unanswered);
    }
    let bios = client.ask(&discover(1).pxe(0).option(97, &uuid));
    assert_eq!(
        (bios.kind(), bios.address(), bios.boot_server()),
        (Some(OFFER), Ipv4Addr::UNSPECIFIED, HEAD)
    );
    assert_eq!(
        [60, 43, 97, 51].map(|code| bios.get(code)),
        [
            Some(&b"PXEClient"[..]),
            Some(&[6, 1, 8, 255]),
            Some(&uuid),
            None
        ]
    );
    let uefi = client.ask(&discover(1).pxe(7));
    assert_eq!(uefi.get(43), None);
    assert_eq!(ask_boot_server().file(), uefi.file());
    assert_ne!(uefi.file(), bios.file());

    let ipxe = client.ask(&discover(1).pxe(0).ipxe());
    let script = head
        .nodes
        .run(|| tftp_fetch(n01.address, SocketAddrV4::new(HEAD, 69), ipxe.file()));
    assert!(window_url(&String::from_utf8(script.unwrap()).unwrap()).is_some());

    let site_server = Ipv4Addr::new(192, 0, 2, 2);
    let request = Packet::new(REQUEST, mac(1)).pxe(0).choosing(site_server);
    client.broadcast(&request.asking_for(Ipv4Addr::new(192, 0, 2, 77)));
    head.reaches(
        "n01",
        "booting",
        "the site's DHCP server gave it 192.0.2.77",
    );
}
