//! Who has a node offline, and until when.

use super::*;

fn offline_and_note(torque: &Torque) -> (bool, String) {
    let node = torque.node("n01");
    (node.is("offline"), node.get("note").into())
}

#[test]
fn an_admins_drain_lasts_until_resume() {
    let torque = torque();
    torque.qmgr("set server managers += ada@head, query_other_jobs = true");
    let [root, ada] = [torque.prefix(), torque.prefix_as("ada")].map(|it| format!("{it:?}"));
    let mut head = Head::serving(&inventory(&torque).replace(&root, &ada));
    let job = torque.start_job("n01");
    head.messages("drain n01", 2);
    assert_eq!(
        head.messages("drain n[01-02] --reason fan<2|$(id)", 0),
        format!("n02: drained\nn01: draining, with the jobs {job}\n")
    );
    let held = (true, "provision: fan(2/$(id)".to_owned());
    assert_eq!(offline_and_note(&torque), held);
    torque.suspend(&job);
    has(
        &head.messages("install n01 --yes", 1),
        "it has running jobs",
    );
    torque.delete(&job);

    let key = install(&head, "boot-1");
    head.reaches("n01", "ready", "");
    head.run("install n01 --cancel");
    torque.run(&["pbsnodes", "-c", "n01"]);
    head.restart();
    assert_eq!(shows(&head, "n01", "drained"), held.1);
    assert_eq!(offline_and_note(&torque), held);

    // It does not put a node that fails its checks in service.
    let bad = GOOD_REPORT.replace("scratch 0", "scratch 1 gone");
    Blade::new(&head.nodes, 1).report_in(&key, "boot-2", &bad);
    has(
        &head.messages("resume n01 --reason mended", 1),
        "it stays drained until this is over: the check `scratch`",
    );
    has(&head.run("log n01"), "an admin asked to resume it: mended");
    report(&head, &key, "boot-3", "");
    head.reaches("n01", "ready", "");
    assert_eq!(offline_and_note(&torque), (false, String::new()));

    // pbsnodes exits 0 all the same.
    torque.qmgr("set server managers -= ada@head");
    has(
        &head.messages("drain n01 --reason x", 1),
        "Torque did not drain n01",
    );
    torque.qmgr("set server managers += ada@head");
    shows(&head, "n01", "drained");
    has(&head.messages("resume n01", 0), "n01: resumed");
    shows(&head, "n01", "idle");
}

#[test]
fn someone_elses_offline_or_note_outlives_a_reinstall() {
    let torque = torque();
    let head = Head::serving(&inventory(&torque));
    shows(&head, "n01", "idle");
    for (boot, note) in [("boot-1", "bad DIMM"), ("boot-2", "")] {
        torque.run(&["pbsnodes", "-o", "-N", note, "n01"]);
        install(&head, boot);
        head.reaches("n01", "ready", "");
        has(
            &head.messages("drain n01 --reason x", 0),
            "keeps that reason",
        );
        has(&head.messages("resume n01", 1), "someone else drained it");
        assert_eq!(offline_and_note(&torque), (true, note.into()));
    }

    let note = format!("<loud> fan = {}", "é".repeat(110));
    torque.run(&["pbsnodes", "-c", "-N", &note, "n01"]);
    head.run("drain n01 --reason more-than-the-note-has-room-for");
    assert_eq!(
        offline_and_note(&torque),
        (true, format!("provision: more-than | {note}"))
    );
    head.run("resume n01");
    assert_eq!(offline_and_note(&torque), (false, note));
}

#[test]
fn a_reinstalled_node_is_not_ready_on_the_word_of_its_old_mom() {
    let torque = torque();
    let head = Head::serving(&inventory(&torque));
    shows(&head, "n01", "idle");
    torque.stop_mom("n01");
    install(&head, "boot-1");
    head.reaches("n01", "checking", "pbs_mom has not registered");
    torque.start_moms(&["n01"]);
    head.reaches("n01", "ready", "");
}

#[test]
fn an_account_that_cannot_see_all_jobs_takes_no_node_for_idle() {
    let torque = torque();
    torque.qmgr("create node n01");
    torque.suspend(&torque.start_job("n01"));
    let prefix = torque.prefix_as("ada");
    let batch = format!("batch: {{type: torque, manage: observe, prefix: {prefix:?}}}\n");
    let head = Head::serving(&(SITE.to_owned() + &batch));
    let refusal = || head.messages("install n01 --yes", 1);
    has(
        &refusal(),
        "Torque hides other users' jobs from this account",
    );
    torque.qmgr("set server query_other_jobs = true");
    has(&refusal(), "it has running jobs");
}

#[test]
fn a_drain_holds_on_a_node_that_torque_has_only_just_been_given() {
    let torque = torque();
    let head = Head::serving(&inventory(&torque));
    assert_eq!(head.messages("drain n01 --reason x", 0), "n01: drained\n");
    until("Torque has admitted the others", || {
        !torque.node("n02").is("offline")
    });
    assert_eq!(offline_and_note(&torque), (true, "provision: x".into()));
}

#[test]
fn a_node_is_found_and_drained_under_an_alias_in_capitals() {
    let torque = Torque::start();
    torque.add_queue();
    let hosts = torque.path("etc/hosts");
    let listed = std::fs::read_to_string(&hosts).unwrap();
    std::fs::write(hosts, listed.replace("b01", "B01")).unwrap();
    torque.qmgr("create node B01.cluster.test");
    torque.start_mom_at("B01.cluster.test", [10, 0, 1, 5].into());
    let job = torque.start_job("B01.cluster.test");
    let site = SITE.replace(
        "profile: compute}",
        "profile: compute, aliases: ['b{n:02}']}",
    );
    let head = Head::serving(&(site + &torque.yaml("")));
    assert_eq!(
        head.messages("drain n01 --reason fan", 0),
        format!("n01: draining, with the jobs {job}\n")
    );
    assert!(torque.node("B01.cluster.test").is("offline"));
    assert!(!torque.nodes().contains_key("n01"));
}
