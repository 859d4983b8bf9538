//! The keys, and mistakes in them.

use serde_json::{Value, json};
use testkit::head::Head;

use super::site;
use crate::installers::assert_has;

#[test]
fn a_node_refines_and_unsets_what_it_inherits() {
    let profile = r#"
mounts: {/home/: "nfs1:/home", /work: {from: "10.20.0.9@o2ib:/work", options: "flock,nofail"}}
interfaces: {ib0: {address: "10.20.0.{n}"}}"#;
    let own = "overrides:\n  n02: {mounts: {/work: null}, interfaces: {ib0: {mtu: 2044}}}\n  n01: {interfaces: {ib0: null}}\n";
    let head = Head::stopped(&site(profile).replace("overrides:\n", own));
    let nodes = serde_json::from_str::<Value>(&head.run("nodes --json")).unwrap()["nodes"].take();
    assert_eq!(nodes[0]["interfaces"], json!({}));
    assert_eq!(
        nodes[1]["interfaces"]["ib0"],
        json!({"name": "ib0", "type": "infiniband", "address": "10.20.0.2", "hostname": "n02-ib0", "mtu": 2044})
    );
    assert_eq!(nodes[0]["checks"].as_object().unwrap().len(), 1);
    let (home, work) = (
        "nfs1:/home /home nfs _netdev 0 0\n",
        "10.20.0.9@o2ib:/work /work lustre flock,nofail,_netdev 0 0\n",
    );
    assert_eq!(head.run("render n01 /etc/fstab"), [home, work].concat());
    assert_eq!(head.run("render n02 /etc/fstab"), home);
}

#[test]
fn each_mistake_names_its_cause() {
    let head = Head::stopped("");
    #[rustfmt::skip]
    let mistakes = [
        ("mounts: {/usr: 'a:/b'}", "would hide the node's own system"),
        ("mounts: {/data: /dev/sdb1}", "cannot be told from its name"),
        ("mounts: {/data: {type: nfs}}", "has no `from`"),
        ("scratch: {path: /etc/x, purge: 1d}", "cannot be opened to all users"),
        ("scratch: true\nmounts: {/scratch/all: 'a:/b'}", "overlaps the shared mount"),
        ("scratch: true\nmounts: {/scratch: {from: gpfs0, type: gpfs}}", "overlaps the shared mount"),
        ("mounts: {/home: 'a:/b'}\nfiles: {/home/x: x}", "cannot write below /home"),
        ("files: {/etc/provision/key: x}", "cannot write below /etc/provision"),
        ("files: {/etc/../x: x}", "is not a file's absolute path"),
        ("files: {/etc/x: {text: a, template: b}}", "exactly one of"),
        ("files: {/etc/x: {text: a, mode: 999}}", "is not a file's mode"),
        ("files: {/etc/x: {template: absent}}", "cannot make /etc/x"),
        ("services: {provision-agent: false}", "is not a service's name"),
        ("interfaces: {ib0: 10.20.0.1}", "have the same address"),
        ("interfaces: {ib0: '10.99.0.{n}'}", "in none of the networks"),
        ("interfaces: {eth1: '192.0.2.{n+50}'}", "like the port that it boots from"),
        ("interfaces: {b: {ports: [boot, eth1], address: '10.30.0.{n}'}}", "takes over the node's own address"),
        ("interfaces: {a: {ports: [eth1]}, b: {ports: [eth1]}}", "listed twice"),
        ("interfaces: {v: {vlan: 3, address: '10.30.0.{n}'}}", "larger MTU than what it is on"),
        ("interfaces: {eth1: {parent: eth2}}", "`parent` has no effect"),
    ];
    for (settings, message) in mistakes {
        head.write("site.yaml", site(settings));
        assert_has(&head.messages("check", 1), &[message]);
    }
}
