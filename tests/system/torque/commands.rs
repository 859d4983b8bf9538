//! The awkward ways of Torque's commands that the product is written around. Run on both
//! counterparts, this holds the simulator to the real ones.

use super::*;

#[test]
fn commands_refuse_hide_and_falsely_succeed() {
    let torque = torque();
    let status = |user, words: &[&str]| torque.attempt(user, words).status.code().unwrap();
    assert_eq!(status("root", &["pbsnodes", "-a"]), 1);
    assert_eq!(
        status("root", &["qmgr", "-a", "-c", "create queue main"]),
        2
    );
    assert_eq!(status("root", &["qselect", "-s", "S"]), 2);
    assert_eq!(status("root", &["qselect", "-s", ".eq.S"]), 2);

    torque.qmgr("create node n01");
    assert!(torque.node("n01").is("offline"));
    torque.attempt("root", &["pbsnodes", "-o", "n01"]);
    torque.wait_until_up("n01");
    assert_eq!(status("ada", &["pbsnodes", "-o", "n01"]), 0);
    assert!(!torque.node("n01").is("offline"));

    let job = torque.start_job("n01");
    torque.suspend(&job);
    assert_eq!(torque.node("n01").get("jobs"), "");
    let suspended = ["qselect", "-s", ".ne.CEHQRTW"];
    assert_eq!(torque.run(&suspended).trim(), job);
    let hidden = torque.attempt("ada", &suspended);
    assert!(hidden.status.success() && hidden.stdout.is_empty());

    torque.qmgr("set queue main resources_max.walltime = 3600, acl_groups = \"a,b\"");
    torque.qmgr("set queue main resources_max.mem = 1024M, resources_max.vmem = 2048");
    let printed = torque.qmgr("print server");
    for line in [
        "acl_groups += ",
        "walltime = 01:00:00",
        "mem = 1024mb",
        "vmem = 2048b",
    ] {
        has(&printed, line);
    }
}

#[test]
fn a_routing_queue_gives_no_walltime_and_a_limit_binds_only_what_is_asked() {
    let torque = torque();
    torque.qmgr("set queue main resources_max.walltime = 60, resources_min.nodect = 2");
    torque.qmgr("create queue front queue_type=route, route_destinations=main, enabled=true");
    torque.qmgr("set queue front resources_default.walltime = 30, started=true");
    let job = torque
        .job(&torque.submit("ada", "-q front").unwrap())
        .unwrap();
    assert_eq!(
        (job.get("queue"), job.get("Resource_List.walltime")),
        ("main", "")
    );
}
