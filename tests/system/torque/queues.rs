//! `batch plan` and `batch apply`, and what the queues then do with jobs.

use std::fs;

use super::*;
use crate::queues::{changed, example};

/// The nodes that have a MOM, one or two of each kind.
const RUNNING: [u16; 6] = [101, 141, 142, 201, 202, 301];

/// `inventory/mixed.yaml`, without what is outside the site.
fn mixed(torque: &Torque) -> String {
    let site = example("mixed");
    let parts = site.split("\n\n").filter(|part| !part.starts_with("ldap:"));
    let upstream = r#"url: "https://mirror.example.org/el/9/BaseOS/x86_64/os""#;
    has(&site, upstream);
    let site = Vec::from_iter(parts).join("\n\n");
    torque.lead_here(&site.replace(upstream, "dir: rpms/")) + "services: {dns: {forward: []}}\n"
}

fn mixed_site() -> (Torque, Head) {
    let torque = Torque::start_as("head", [10, 20, 0, 1].into());
    let mut head = Head::stopped(&mixed(&torque));
    head.write("keys/admin.pub", "ssh-rsa AAAA admin\n");
    head.write("rpms/README", "");
    head.network.ip("address add 10.20.0.1/16 dev boot0");
    torque.use_dns(&head, "mixed.test");
    torque.configure_moms(&head, "node101");
    head.start();
    (torque, head)
}

/// The job's queue and walltime, or why it is refused.
fn fate(torque: &Torque, user: &str, options: &str) -> String {
    let queued = |id: String| {
        let job = torque.job(&id).unwrap();
        format!("{} {}", job.get("queue"), job.get("Resource_List.walltime"))
    };
    torque.submit(user, options).map_or_else(|why| why, queued)
}

#[test]
fn the_mixed_sites_routes_and_limits_hold() {
    let (torque, head) = mixed_site();
    head.run("batch apply");
    assert_eq!(head.run("batch plan"), "");
    assert_eq!(torque.nodes().len(), 155);
    assert_eq!(torque.node("node225").hardware(), "4 gbit opteron");

    for number in RUNNING {
        let address = u32::from_be_bytes([10, 20, 1, 0]) + u32::from(number);
        torque.start_mom_at(&format!("node{number}"), address.into());
    }
    // On weekdays node201 is kept for oexpress.
    assert_eq!(
        torque.node("node201").hardware(),
        "4 gbit opteron rsv_express"
    );
    for (user, options, hosts) in [
        ("ada", "-l walltime=7:00:00", "node101"),
        ("ada", "-q iband", "node141 node142"),
        ("ada", "-q opteron -l nodes=2", "node201 node202"),
        ("dan", "-q townsend -l walltime=2:00:00", "node301"),
    ] {
        let id = torque.submit(user, options).unwrap();
        assert_eq!(torque.hosts_of(&id).join(" "), hosts, "{options}");
        torque.delete(&id);
    }

    for (user, options, expected) in [
        ("ada", "", "s1 00:10:00"),
        ("ada", "-l walltime=6:00:00,nodes=16", "s1 06:00:00"),
        ("ada", "-l walltime=6:00:01", "s2 06:00:01"),
        ("ada", "-l nodes=17", "rejected by all"),
        ("ada", "-l walltime=49:00:00", "rejected by all"),
        ("bob", "-l walltime=49:00:00", "s3 49:00:00"),
        ("bob", "-l walltime=241:00:00", "rejected by all"),
        ("cyd", "", "ls_normal 00:01:00"),
        ("cyd", "-l walltime=100:00:00,nodes=4", "ls_long"),
        ("ada", "-q serial", "swork 00:10:00"),
        ("ada", "-q serial -l walltime=7:00:00", "swork48h"),
        ("ada", "-q serial -l nodes=2", "rejected by all"),
        (
            "ada",
            "-q iband -l nodes=1",
            "exceeds queue resource limits",
        ),
        ("ada", "-q opteron -l walltime=1:00:00,nodes=5", "owork"),
        ("ada", "-q twork -l walltime=2:00:00", "Unauthorized"),
        // These queues have a longest time and no default.
        ("ada", "-q s2", "s2 48:00:00"),
        ("bob", "-q s3", "s3 240:00:00"),
        ("cyd", "-q ls_long", "ls_long 240:00:00"),
        ("ada", "-q swork48h", "swork48h 48:00:00"),
        ("ada", "-q opteron -l nodes=5", "owork 48:00:00"),
        ("dan", "-q twork", "twork 24:00:00"),
    ] {
        let fate = fate(&torque, user, options);
        assert!(fate.contains(expected), "{user} {options}: {fate}");
    }
}

#[test]
fn queues_are_made_kept_and_removed() {
    let (torque, head) = mixed_site();
    let (site, maui) = (mixed(&torque), torque.path("maui/maui.cfg"));
    torque.qmgr("create queue old queue_type=execution, enabled=true");
    fs::write(&maui, "SERVERHOST theirs\n").unwrap();
    has(&head.run("batch plan"), "queue old (needs --force)");
    has(&head.messages("batch apply", 1), "maui.cfg, queue old");
    assert!(!torque.qmgr("print server").contains("s1"));

    let busy = torque.submit("ada", "-q old").unwrap();
    has(
        &head.messages("batch apply --force", 1),
        "Cannot delete busy queue",
    );
    torque.delete(&busy);
    until("the queue is gone", || {
        let mut apply = head.command("batch apply --force");
        apply.output().unwrap().status.success()
    });
    assert!(changed(&head, "plan").is_empty());
    let printed = torque.qmgr("print server");
    has(&printed, "s2 kill_delay = 60\n");
    let submit_hosts = printed.lines().filter(|line| line.contains("submit_hosts"));
    let submit_hosts = submit_hosts.filter_map(|line| line.rsplit(' ').next());
    assert_eq!(Vec::from_iter(submit_hosts), ["login1", "login2"]);

    torque.qmgr("set queue s1 max_running = 3, resources_max.walltime = 60");
    torque.qmgr("set server mail_from = admin");
    assert_eq!(
        head.run("batch plan"),
        "queue s1\n  -max_running = 3\n  -resources_max.walltime = 00:01:00\n  +resources_max.walltime = 06:00:00\n"
    );

    // Torque prints these otherwise than they are written.
    let settings = "swork: {priority: 5, users: [bob, ada], settings: [from_route_only=t, \
        resources_max.cput = 90, resources_max.mem = 1024M, resources_max.vmem = 2048],";
    let edited = site.replace("swork: {", settings);
    let more = "  settings: [set server keep_completed = 30, ADMIN1 root ada, ";
    head.apply(&edited.replace("  settings: [", more));
    let expected = ["maui.cfg", "queue s1", "queue swork", "server"];
    assert_eq!(changed(&head, "apply"), expected);
    assert!(changed(&head, "plan").is_empty());
    has(&torque.qmgr("print server"), "mail_from = admin");
    let maui = fs::read_to_string(maui).unwrap();
    assert_eq!(maui.matches("ADMIN1").count(), 1);

    head.apply(&site.replace("manage: all", "manage: nodes"));
    has(&head.messages("batch apply", 1), "add `manage: all`");
}

#[test]
fn a_job_that_asks_for_no_nodes_is_held_to_min_nodes() {
    let torque = Torque::start();
    let queues = "queues: {any: {default: true, routes: [big, low]}, big: {min_nodes: 2}, \
        low: {needs: [N3]}, wide: {routes: [plain], min_nodes: 3}, plain: }";
    let _head = with_queues(&torque, queues);
    assert_eq!(torque.place(""), ["n03"]);
    assert_eq!(torque.place("-q big").len(), 2);
    assert_eq!(torque.place("-q wide").len(), 3);
}

#[test]
fn pbs_sched_looks_often_and_has_no_file() {
    let torque = Torque::start();
    let head =
        Head::serving(&(SITE.to_owned() + &torque.yaml("scheduler: pbs_sched, manage: all")));
    assert_eq!(changed(&head, "apply"), ["queue main", "server"]);
    has(&torque.qmgr("print server"), "scheduler_iteration = 30\n");
}

#[test]
fn a_closed_queue_stays_closed_and_one_that_is_refused_stays_as_it_was() {
    let torque = Torque::start();
    let site = |keys: &str| {
        let keys = format!("manage: all, queues: {{{keys}}}");
        SITE.to_owned() + &torque.yaml(&keys)
    };
    let head = Head::serving(&site("q: {users: [ada, bob], priority: 3}"));
    head.run("batch apply");
    torque.qmgr("set queue q enabled = false, started = false");
    torque.qmgr("set server scheduling = false");
    let printed = || {
        let mut lines = Vec::from_iter(torque.qmgr("print server").lines().map(String::from));
        lines.sort();
        lines.join("\n")
    };
    let before = printed();
    head.apply(&site(
        "q: {max_walltime: 1h, settings: [typo = 1]}, r: {settings: [typo = 1]}",
    ));
    head.messages("batch apply", 1);
    assert_eq!(printed(), before);

    head.apply(&site(
        "q: {max_walltime: 1h}, r: {settings: [started = false]}",
    ));
    assert_eq!(changed(&head, "apply"), ["queue q", "queue r"]);
    for line in ["q enabled", "q started", "r started", "server scheduling"] {
        has(&printed(), &format!("{line} = False"));
    }
}
