//! The one scenario that every test run has. An install takes minutes, so all of it shares one.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::jobs::memory_limit_holds;
use crate::rehearsal::{Kept, rehearse, small_inventory, wait_until};
use testkit::FileServer;
use testkit::slapd::{READER_PASSWORD, Slapd};

/// The rehearsal stands in for both servers, so neither needs to exist.
const WITH_USERS: [(&str, &str); 2] = [
    (
        "    cpus: 1\n",
        "    cpus: 1\n    mounts: {/home: 'nfs.small.test:/home'}\n    files: {/etc/notice: old}\n",
    ),
    (
        "\nbatch:",
        "\nldap: {upstream: ['ldaps://ldap.small.test'], base: 'dc=example,dc=org'}\nbatch:",
    ),
];
const ALICE: &str = "uid=2001(alice) gid=2001(alice) groups=2001(alice),3000(physics)";

#[test]
fn two_blank_blades_are_installed_and_serve_a_user_of_the_directory() {
    let output = tempfile::NamedTempFile::new().unwrap();
    let inventory = small_inventory(&WITH_USERS);
    let lab = Kept::of(rehearse(inventory.path()).stdout(output.reopen().unwrap()));
    let printed = fs::read_to_string(&output).unwrap();
    let (status, job) = printed.split_once("$ srun -N2 hostname\n").unwrap();
    assert!(
        status.contains("ready") && status.contains("idle"),
        "{status}"
    );
    let mut names: Vec<_> = job.lines().collect();
    names.sort();
    assert_eq!(names, ["n01", "n02"]);
    assert_eq!(lab.on_node("cat /etc/notice"), "old");
    memory_limit_holds(&lab);

    let key = fs::read_to_string(lab.path("ssh-key.pub")).unwrap();
    let slapd = Slapd::in_network(&lab.network(), key.trim());
    let homes = FileServer::start(&lab.network());
    let apt = lab.on_node("apt-get update && apt-get install --yes hello && hello");
    assert!(apt.contains("http://10.10.0.1/mirror/debian"), "{apt}");
    assert!(apt.ends_with("Hello, world!"), "{apt}");
    // Nobody logs in meanwhile, since the change restarts n01's sshd.
    apply_real_servers(&lab, &slapd);
    lab.settle();

    alice_works_on_both_nodes(&lab, &homes);
    slapd.stop();
    alice_outlasts_the_directory(&lab);
}

fn apply_real_servers(lab: &Kept, slapd: &Slapd) {
    fs::remove_file(lab.path("inventory/users.yaml")).unwrap();
    fs::write(lab.path("inventory/ca.pem"), &slapd.ca).unwrap();
    fs::write(lab.path("inventory/reader"), READER_PASSWORD).unwrap();
    lab.edit(|site| {
        site["ldap"] = json!({
            "upstream": ["ldaps://127.0.0.1:6361"],
            "base": "dc=example,dc=org",
            "ca": "ca.pem",
            "bind": {"dn": "cn=reader,dc=example,dc=org", "password": {"file": "reader"}},
            "cache": "1s",
        });
        for node in site["nodes"].as_object_mut().unwrap().values_mut() {
            node["mounts"]["/home"] = json!("10.10.0.1:/home");
            node["files"]["/etc/notice"] = json!("new");
        }
        site["nodes"]["n01"]["aliases"] = json!(["front"]);
    });
    lab.run(&["provision", "apply"]);
}

/// She comes in by a name that the node's first certificate did not have.
fn alice_works_on_both_nodes(lab: &Kept, homes: &FileServer) {
    let line = lab.run(&["provision", "export", "known-hosts"]);
    fs::write(lab.path("printed"), line + "\n").unwrap();
    let ssh = "/usr/bin/ssh -F none -i /run/rehearsal/ssh-key -oBatchMode=yes \
        -oStrictHostKeyChecking=yes -oGlobalKnownHostsFile=/dev/null \
        -oUserKnownHostsFile=/run/rehearsal/printed -oHostKeyAlias=front alice@n01";
    let as_alice = |script| Vec::from_iter(ssh.split(' ').chain([script]));
    wait_until("alice logs in", || {
        lab.attempt(&as_alice("true")).status.success()
    });
    assert!(!lab.attempt(&["id", "2001"]).status.success());

    let work = "id; echo shared >input
        timeout 900 srun -N2 sh -c 'echo $(id -u) $(cat input /etc/notice) >$(hostname)'";
    assert_eq!(lab.run(&as_alice(work)), ALICE);
    for node in ["n01", "n02"] {
        let result = homes.path("alice").join(node);
        assert_eq!(fs::read_to_string(&result).unwrap(), "2001 shared new\n");
        assert_eq!(result.metadata().unwrap().uid(), 2001);
    }

    // She has no key there, so a refusal is as far as it gets.
    let hop = "ssh -oBatchMode=yes -oStrictHostKeyChecking=yes n02 true 2>&1 || :";
    let said = lab.run(&as_alice(hop));
    assert!(said.contains("alice@n02: Permission denied"), "{said}");
}

fn alice_outlasts_the_directory(lab: &Kept) {
    lab.on_node("systemctl stop sssd && rm /var/lib/sss/db/* /var/lib/sss/mc/* && ! id alice");
    lab.on_node("systemctl start sssd");
    wait_until("alice resolves again", || {
        let id = lab.attempt(&["ssh", "n01", "id alice"]).stdout;
        String::from_utf8_lossy(&id).trim() == ALICE
    });
    let status = lab.run(&["provision", "status", "--json"]);
    assert!(status.contains("no directory server answers"), "{status}");
}
