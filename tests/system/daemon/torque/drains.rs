//! Who has a node offline, and until when.

use super::*;

fn offline_and_note(torque: &Torque) -> (bool, String) {
    let node = torque.server().nodes["n01"].clone();
    (node.offline, node.note.unwrap_or_default())
}

#[test]
fn an_admins_drain_lasts_until_resume() {
    let torque = torque();
    let mut head = Head::serving(&inventory(&torque));
    let job = start_job(&torque, "n01");
    head.messages("drain n01", 2);
    assert_eq!(
        head.messages("drain n[01-02] --reason fan<2|$(id)", 0),
        "n02: drained\nn01: draining, with the jobs 0.head\n"
    );
    let held = (true, "provision: fan(2/$(id)".to_owned());
    assert_eq!(offline_and_note(&torque), held);
    torque.run(&["qsig", "-s", "suspend", &job]);
    has(
        &head.messages("install n01 --yes", 1),
        "it has running jobs",
    );
    torque.run(&["qdel", &job]);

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
    torque.server().authorized = false;
    has(
        &head.messages("drain n01 --reason x", 1),
        "Torque did not drain n01",
    );
    torque.server().authorized = true;
    shows(&head, "n01", "drained");
    has(&head.messages("resume n01", 0), "n01: resumed");
    shows(&head, "n01", "idle");
}

#[test]
fn f48_someone_elses_offline_or_note_outlives_a_reinstall() {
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
    torque.server().moms.clear();
    install(&head, "boot-1");
    head.reaches("n01", "checking", "pbs_mom has not registered");
    torque.server().moms.insert("n01".into());
    head.reaches("n01", "ready", "");
}
