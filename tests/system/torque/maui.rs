//! What Maui remembers, and what it has no room for.

use super::*;

#[test]
fn a_node_that_loses_its_only_property_loses_it_in_maui_too() {
    let torque = Torque::start();
    let batch = "manage: all, queues: {parallel: {needs: [myrinet]}, serial: {default: true}}";
    let probe = "    cpus: 1\n    probes: {myrinet: \"true\"}\n";
    let head = Head::serving(&(SITE.replace("    cpus: 1\n", probe) + &torque.yaml(batch)));
    torque.start_moms(&["n01"]);
    head.run("batch apply");
    let key = install(&head, "boot-1");
    assert_eq!(torque.place("-q parallel"), ["n01"]);

    report(&head, &key, "boot-2", "probe myrinet 1\n");
    head.reaches("n01", "ready", "");
    assert_eq!(torque.node("n01").hardware(), "1 no_features");
    let job = torque.submit("ada", "-q parallel").unwrap();
    torque.assert_waits(&job, "-q serial");
    report(&head, &key, "boot-3", "probe myrinet 0\n");
    assert_eq!(torque.hosts_of(&job), ["n01"]);
    // The job can start between the directive that adds and the one that takes away.
    head.reaches("n01", "ready", "");
    assert_eq!(torque.node("n01").hardware(), "1 myrinet");
}

#[test]
fn what_a_queue_no_longer_needs_is_forgotten_even_if_the_first_restart_fails() {
    let torque = Torque::start();
    let keys = |needs| format!("queues: {{q: {{default: true, needs: [{needs}]}}}}");
    let head = with_queues(&torque, &keys("N1"));
    assert_eq!(torque.place(""), ["n01"]);
    head.apply(&queues_site(&torque, &keys("N2")));
    head.run("batch apply");
    assert_eq!(torque.place(""), ["n02"]);

    let site = queues_site(&torque, &keys("N3"));
    head.apply(&site.replace("reload: ", "reload: false && "));
    has(&head.messages("batch apply", 1), "maui.cfg: `false");
    head.apply(&site);
    has(&head.run("batch plan"), "+loaded = yes");
    head.run("batch apply");
    assert_eq!(torque.place(""), ["n03"]);
}

#[test]
fn a_job_whose_nodes_are_drained_starts_when_they_return() {
    let torque = Torque::start();
    let head = with_queues(&torque, "queues: {q: {needs: [N1]}, other: {needs: [N2]}}");
    shows(&head, "n01", "idle");
    head.run("drain n01 --reason x");
    let job = torque.submit("ada", "-q q").unwrap();
    torque.assert_waits(&job, "-q other");
    head.run("resume n01");
    assert_eq!(torque.hosts_of(&job), ["n01"]);
}

const NAMED: &str = "queues: {front: {routes: [some]}, some: {nodes: 'n[02-03]'}, \
    both: {nodes: 'n[01-02]', needs: [N2]}, any: }";

#[test]
#[ignore = "needs the real Maui"]
fn a_job_of_several_nodes_or_with_features_stays_within_its_queues_nodes() {
    let torque = Torque::start();
    torque.require_real();
    let _head = with_queues(&torque, NAMED);
    assert_eq!(torque.place("-q some -l nodes=2:ppn=4"), ["n02", "n03"]);
    assert_eq!(torque.place("-q front -l nodes=2:ppn=4"), ["n02", "n03"]);
    for nodes in ["1:N1", "3:ppn=4"] {
        let options = format!("-q some -l nodes={nodes}");
        let outsider = torque.submit("ada", &options).unwrap();
        torque.assert_waits(&outsider, "-q any -l nodes=1:N1");
        torque.delete(&outsider);
    }
}

#[test]
fn a_job_lands_only_on_its_queues_nodes() {
    let torque = Torque::start();
    let head = with_queues(&torque, NAMED);
    for name in ["n01", "n02", "n03"] {
        torque.wait_until_up(name);
    }
    assert_eq!(torque.node("n02").hardware(), "4 N2 q_both q_some");
    assert_eq!(torque.place("-q both"), ["n02"]);
    assert_eq!(torque.place("-q some -l nodes=n03"), ["n03"]);
    let outsider = torque.submit("ada", "-q some -l nodes=n01").unwrap();
    torque.assert_waits(&outsider, "-q any -l nodes=n01");
    torque.delete(&outsider);

    head.apply(&queues_site(&torque, &NAMED.replace("n[02-03]", "n01")));
    head.run("batch apply");
    until("the nodes have their new properties", || {
        let hardware = ["n01", "n02", "n03"].map(|name| torque.node(name).hardware());
        hardware == ["4 N1 q_both q_some", "4 N2 q_both", "4 N3"]
    });
    assert_eq!(torque.place("-q some"), ["n01"]);
}

fn numbered_queues(count: usize, needs: &str) -> String {
    let queue = |number| format!("q{number}: {{needs: [{needs}]}}, ");
    String::from_iter((1..=count).map(queue))
}

#[test]
fn thirteen_queues_have_their_needs_whatever_torque_had_first() {
    let torque = Torque::start();
    for name in ["front", "last"] {
        torque.qmgr(&format!("create queue {name}"));
    }
    let queues = numbered_queues(13, "N2");
    let keys = format!("queues: {{front: {{routes: [q13]}}, {queues} last: }}");
    let _head = with_queues(&torque, &keys);
    for name in ["n01", "n02", "n03"] {
        torque.wait_until_up(name);
    }
    for queue in ["q1", "q12", "q13", "front"] {
        assert_eq!(torque.place(&format!("-q {queue}")), ["n02"], "{queue}");
    }
    assert_eq!(torque.place("-q last").len(), 1);
}

#[test]
fn what_maui_cannot_do_is_refused_but_stays_in_service() {
    let torque = Torque::start();
    let good = queues_site(&torque, "queues: {q: }");
    let bad = queues_site(
        &torque,
        &format!("queues: {{{}}}", numbered_queues(14, "N1")),
    );
    let bad = bad.replace("cpus: 4", "cpus: 4\n    gpus: 2");
    let mut head = Head::stopped(&bad);
    for command in ["check", "serve"] {
        let said = head.messages(command, 1);
        has(&said, "error: Maui cannot give jobs the `gpus` of n01");
        has(&said, "would ignore the `needs` of `q14`");
    }

    // As a release that knew no better left it.
    let sources = provision::inventory::Sources::read(&head.path("site.yaml")).unwrap();
    let database = provision::store::Database::open(&head.path("state")).unwrap();
    database.push_inventory(&sources).unwrap();
    drop(database);
    head.start();
    has(
        &head.warnings(),
        "the inventory in service has an error: Maui",
    );
    until("its nodes are in Torque", || torque.nodes().len() == 3);
    head.run("nodes");
    has(
        &head.messages("batch apply", 1),
        "`provision check` has the fix",
    );

    head.apply(&good);
    assert!(!head.warnings().contains("Maui"));
    head.write("site.yaml", &bad);
    has(&head.messages("apply", 1), "Maui cannot give jobs");
}

#[test]
fn all_cores_are_used_of_a_node_that_reports_them_late_or_gains_some() {
    let torque = Torque::start();
    let site = SITE.to_owned() + &torque.yaml("manage: all");
    let head = Head::serving(
        &site
            .replace("    cpus: 1\n", "")
            .replace("boot: memory", "cpus: 1"),
    );
    torque.start_moms(&["n01", "n03"]);
    head.run("batch apply");
    assert_eq!(torque.place(""), ["n03"]);
    let fill = |cores| {
        let jobs =
            Vec::from_iter((0..cores).map(|_| torque.submit("ada", "-l nodes=n01").unwrap()));
        jobs.iter().for_each(|id| drop(torque.hosts_of(id)));
        jobs.iter().for_each(|id| torque.delete(id));
    };

    head.run("install n01 --yes");
    let n01 = Blade::new(&head.nodes, 1);
    let key = n01.install();
    n01.report_in(&key, "boot-1", &GOOD_REPORT.replace("cpus 1", "cpus 2"));
    head.reaches("n01", "ready", "");
    fill(2);

    n01.report_in(&key, "boot-2", &GOOD_REPORT.replace("cpus 1", "cpus 3"));
    warns(&head, "run `provision batch apply`");
    head.run("batch apply");
    fill(3);
    until("status is quiet", || !head.warnings().contains("Maui"));
}

#[test]
fn a_maui_that_does_not_return_gets_its_last_good_file_also_after_a_kill() {
    let torque = Torque::start();
    let mut head = with_queues(&torque, "queues: {q: {default: true, needs: [N1]}}");
    let file = || std::fs::read_to_string(torque.path("maui/maui.cfg")).unwrap();
    let (good, site) = (
        file(),
        queues_site(&torque, "queues: {q: {default: true, needs: [N1]}}"),
    );
    head.apply(&site.replace("settings: [", "settings: [ADMIN1 ada, "));
    let is_up = || torque.attempt("root", &["diagnose", "-S"]).status.success();

    // A restart would undo the admin's stop.
    torque.run(&["schedctl", "-s"]);
    until("Maui stops", || {
        torque.run(&["diagnose", "-S"]).contains("stopped")
    });
    has(&head.messages("batch apply", 1), "run `schedctl -r`");
    torque.run(&["schedctl", "-r"]);
    until("Maui goes on", || {
        !torque.run(&["diagnose", "-S"]).contains("stopped")
    });

    let _apply = testkit::Background::start(&mut head.command("batch apply"));
    until("Maui is gone", || !is_up());
    head.restart();
    until("Maui is back", is_up);
    assert_eq!(file(), good);

    has(
        &head.messages("batch apply", 1),
        "again with the last good file",
    );
    assert_eq!(file(), good);
    assert_eq!(torque.place(""), ["n01"]);
}
