//! The other tests rely on the simulator being as awkward as Torque.

use super::*;

#[test]
fn the_simulator_has_torques_false_successes_and_spellings() {
    let torque = torque();
    let status = |words: &[&str]| torque.attempt(words).status;
    assert_eq!(status(&["pbsnodes", "-a"]), 2);
    assert_eq!(status(&["qmgr", "-c", "create queue main"]), 0);
    assert_eq!(status(&["qmgr", "-a", "-c", "create queue main"]), 1);
    assert_eq!(status(&["pbsnodes", "-o", "nobody"]), 0);

    torque.qmgr("set queue main resources_max.walltime = 3600, acl_groups = \"a,b\"");
    torque.qmgr("c q front queue_type=r, route_destinations=main, enabled=t");
    has(
        &torque.qmgr("print server"),
        "create queue main\nset queue main queue_type = Execution\nset queue main acl_groups = a\n\
         set queue main acl_groups += b\nset queue main resources_max.walltime = 01:00:00\n\
         set queue main enabled = True\n",
    );
    let submit = |walltime: &str| status(&["qsub", "-q", "front", "-l", walltime]);
    assert_eq!(["walltime=1:00:00", "walltime=1:00:01"].map(submit), [0, 1]);
    has(
        &torque.attempt(&["qmgr", "-c", "delete queue main"]).stderr,
        "Cannot delete busy queue",
    );

    torque.qmgr("create node n01 properties=1st");
    has(
        &torque.run(&["pbsnodes", "-x"]),
        "<Data><Node><name>n01</name><state>down</state>",
    );
    torque.server().restart();
    assert_eq!(status(&["pbsnodes", "-a"]), 1);
}
