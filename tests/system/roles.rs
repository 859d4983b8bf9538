//! Machines that are in the inventory, but run no jobs.

use std::process::Command;

use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::succeed;

const OTHERS: [(&str, u8); 5] = [
    ("login", 4),
    ("storage", 5),
    ("service", 6),
    ("unmanaged", 7),
    ("retired", 8),
];

/// A machine of each role, named after it, with the compute nodes' profile.
fn site() -> String {
    let machine = |(role, n)| {
        let identity = format!("address: 192.0.2.1{n}, mac: '02:00:00:0a:00:0{n}'");
        format!("  {role}1: {{{identity}, profile: compute, role: {role}}}\n")
    };
    let machines = OTHERS.map(machine).concat();
    SITE.replace("overrides:\n", &(machines + "overrides:\n"))
        + "batch: {type: slurm, manage: observe, prefix: ['false'], munge_key: {file: munge.key}}\n"
}

#[test]
fn every_role_is_in_dns_and_only_compute_nodes_are_in_the_batch_system() {
    let head = Head::serving(&site());
    let dig = |question: String| {
        let mut dig = Command::new("dig");
        dig.args(["@192.0.2.1", "+short"]).args(question.split(' '));
        head.nodes.run(|| succeed(&mut dig))
    };
    head.write("site.yaml", site().replace("observe", "all"));
    let slurm = head.run("render --batch slurm.conf");
    assert!(slurm.contains("NodeName=n"), "{slurm}");
    for (role, n) in OTHERS {
        let (name, address) = (format!("{role}1.cluster.test"), format!("192.0.2.1{n}"));
        assert_eq!(dig(name.clone()).trim(), address);
        assert_eq!(dig(format!("-x {address}")).trim(), name + ".");
        assert!(!slurm.contains(&format!("{role}1")), "{slurm}");
        assert_eq!(
            head.node(&format!("@role:{role}"))["name"],
            role.to_owned() + "1"
        );
    }
}

#[test]
fn they_are_installed_only_once_unprotected_and_retired_ones_never() {
    let head = Head::serving(&site());
    let refusals = head.messages("install *!@role:compute --yes", 1);
    assert!(refusals.contains("login1,service1,storage1: it is protected"));
    assert!(refusals.contains("retired1,unmanaged1: it is unmanaged or retired"));
    let unprotected = "  login1: {protected: false}\n  retired1: {protected: false}\nbatch:";
    head.write("munge.key", "a munge key, of at least thirty-two bytes");
    head.apply(&site().replace("batch:", unprotected));
    head.messages("install retired1 --yes --force", 1);
    head.reaches("retired1", "unmanaged", "it is retired");

    head.run("install login1 --yes");
    head.nodes.ip("address add 192.0.2.14/24 dev eth0");
    let login = Blade::new(&head.nodes, 4);
    login.report_in(&login.install(), "boot-1", GOOD_REPORT);
    assert!(head.reaches("login1", "ready", "")["batch"].is_null());

    let has_munge_key = |node| {
        head.run(&format!("render {node} secrets"))
            .contains("munge.key")
    };
    assert!(has_munge_key("login1") && !has_munge_key("storage1"));
    let environment = head.run("render login1 /etc/environment");
    assert_eq!(environment, "SLURM_CONF_SERVER=192.0.2.1:6817\n");
    assert!(!head.run("render login1").contains("slurmd"));
}
