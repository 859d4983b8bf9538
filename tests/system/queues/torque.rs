//! `batch plan` and `batch apply` against the simulator of Torque. No Maui reads maui.cfg.

use std::fs;

use super::{changed, example};
use crate::support::head::{Head, SITE};
use crate::torque::Torque;

/// The mixed site's queues, on three nodes.
fn inventory(torque: &Torque) -> String {
    let mixed = example("mixed").replace("node201", "n01");
    let batch = &mixed[mixed.find("batch:").unwrap()..];
    let site = SITE.replace("cpus: 1", "cpus: 1\n    packages: [torque-mom]");
    let prefix = torque.prefix();
    format!(
        "{site}{batch}  server: head\n  prefix: {prefix:?}\n  config: maui.cfg\n  reload: 'true'\n"
    )
}

/// The queue that a job ends up in, or why it is refused.
fn submit(torque: &Torque, options: &str) -> String {
    let words = Vec::from_iter(["qsub"].into_iter().chain(options.split_whitespace()));
    let reply = torque.attempt(&words);
    if reply.status != 0 {
        return reply.stderr;
    }
    let line = torque.run(&["qstat", reply.stdout.trim()]);
    torque.run(&["qdel", reply.stdout.trim()]);
    line.split_whitespace().last().unwrap().to_owned()
}

#[test]
fn the_mixed_sites_queues_are_made_kept_and_removed() {
    let torque = Torque::start();
    let site = inventory(&torque);
    let head = Head::serving(&site);
    torque.qmgr("create queue old queue_type=execution, enabled=true");
    head.write("maui.cfg", "SERVERHOST theirs\n");
    assert!(head.run("batch plan").contains("queue old (needs --force)"));
    let refusal = head.messages("batch apply", 1);
    assert!(refusal.contains("maui.cfg, queue old"), "{refusal}");
    assert_eq!(torque.server().queues.len(), 1);

    let busy = torque.run(&["qsub", "-q", "old", "-l", "nodes=9"]);
    let failure = head.messages("batch apply --force", 1);
    assert!(failure.contains("Cannot delete busy queue"), "{failure}");
    torque.run(&["qdel", busy.trim()]);
    assert_eq!(changed(&head, "apply --force"), ["queue old"]);
    assert!(changed(&head, "plan").is_empty());

    for (options, expected) in [
        ("", "s1"),
        ("-l walltime=6:00:01", "s2"),
        ("-l nodes=17", "rejected by all"),
        ("-l walltime=49:00:00", "rejected by all"),
        ("-l walltime=49:00:00 -W group_list=longjobs", "s3"),
        ("-W group_list=lifesci", "ls_normal"),
        ("-q iband -l nodes=1", "exceeds queue resource limits"),
        ("-q opteron -l walltime=1:00:00,nodes=5", "owork"),
        ("-q twork -l walltime=2:00:00", "Unauthorized"),
    ] {
        let answer = submit(&torque, options);
        assert!(answer.contains(expected), "{options}: {answer}");
    }
    let s2 = torque.qmgr("print queue s2");
    assert!(s2.contains("neednodes = em64t:gbit\n") && s2.contains("kill_delay = 60\n"));
    let maui = fs::read_to_string(head.path("maui.cfg")).unwrap();
    for line in [
        "SERVERHOST head",
        "FSPOLICY DEDICATEDPS",
        "FSINTERVAL 42:00:00",
        "SRCFG[express] PERIOD=DAY DAYS=Mon,Tue,Wed,Thu,Fri STARTTIME=08:00:00 ENDTIME=21:00:00 DEPTH=14",
        "SRCFG[express] HOSTLIST=^n01$",
        "SRCFG[express] CLASSLIST=oexpress",
    ] {
        assert!(maui.lines().any(|one| one == line), "{line}\n{maui}");
    }

    torque.qmgr("set queue s1 max_running = 3, resources_max.walltime = 60");
    torque.qmgr("set server mail_from = admin");
    assert_eq!(
        head.run("batch plan"),
        "queue s1\n  -max_running = 3\n  -resources_max.walltime = 00:01:00\n  +resources_max.walltime = 06:00:00\n"
    );
    torque.server().authorized = false;
    assert!(head.messages("batch apply", 1).contains("Unauthorized"));
    torque.server().authorized = true;

    // Torque prints these otherwise than they are written.
    let settings = "swork: {priority: 5, users: [bob, ada], settings: [from_route_only=t, resources_max.cput = 90],";
    let edited = site.replace("swork: {", settings)
        + "  settings: [set server keep_completed = 30, ADMIN1 maui root]\n";
    head.apply(&edited);
    let expected = ["maui.cfg", "queue s1", "queue swork", "server"];
    assert_eq!(changed(&head, "apply"), expected);
    assert!(changed(&head, "plan").is_empty());
    assert!(torque.qmgr("print server").contains("mail_from = admin"));
    let maui = head.run("render --batch maui.cfg");
    assert_eq!(maui.matches("ADMIN1").count(), 1);

    head.apply(&site.replace("manage: all", "manage: nodes"));
    assert!(
        head.messages("batch apply", 1)
            .contains("add `manage: all`")
    );
}
