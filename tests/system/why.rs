//! Each cause, provoked against the real daemon. Those of chassis and managers are in `four`, and
//! those of the batch system in `daemon::handoff`.

mod faults;

use serde_json::Value;
use testkit::eventually;
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};

use self::faults::{FAULTS, Victim};

#[track_caller]
fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

/// A node for each fault, and `n39` and `n40`, which have none.
fn site(limits: &str) -> String {
    let number = |words| 1 + FAULTS.iter().position(|one| one.1 == words).unwrap();
    let overrides = format!(
        "n{:02}: {{limits: {{silence: 1s}}}}\n  n{:02}: {{switch: {{name: s1, port: p7}}}}",
        number("reports have stopped"),
        number("from its switch port"),
    );
    let profile = format!("cpus: 2\n    probes: {{gpu: nvidia-smi}}\n    limits: {limits}");
    SITE.replace("n[01-03]", "n[01-40]")
        .replace("00:{n:02x}", "{n:02x}:00")
        .replace("n03: {boot: memory}", &overrides)
        .replace("cpus: 1", &profile)
        + "repos:\n  site: {type: rpm, dir: rpms/}\n"
}

#[test]
fn every_fault_of_a_boot_is_told_from_the_others() {
    let mut head = Head::stopped(&site("{boot: 1h, install: 1h, silence: 1h}"));
    head.write("rpms/README", "");
    for host in 14..=50 {
        (head.nodes).ip(&format!("address add 192.0.2.{host}/24 dev eth0"));
    }
    head.start();
    head.run(&format!("install n[01-{}],n40 --yes", FAULTS.len()));
    let early = head.why("n40");
    assert_eq!(early["cause"], Value::Null);
    has(early["summary"].as_str().unwrap(), "nothing is overdue yet");
    Victim::new(&head, 40).report(|good| good);
    let victims = Vec::from_iter((1..).zip(FAULTS).map(|(number, (_, _, provoke))| {
        let victim = Victim::new(&head, number);
        provoke(&victim);
        victim
    }));

    // Only now does time run out, so that a slow machine cannot cut a boot short.
    head.apply(&site(
        "{boot: 1s, install: 1s, reboot: 1s, check: 1s, silence: 1h}",
    ));
    // The first takes longest.
    for (victim, (cause, words, _)) in victims.iter().zip(FAULTS).rev() {
        let diagnosis = head.is_diagnosed(&victim.name, cause);
        has(&diagnosis.to_string(), words);
        assert!(diagnosis["step"].is_string() && diagnosis["advice"].is_string());
        assert!(diagnosis["commands"][0].is_string(), "{diagnosis}");
        let text = head.run(&format!("why {}", victim.name));
        assert!(text.lines().count() <= 20, "{text}");
        assert!(
            text.lines().all(|line| line.chars().count() <= 80),
            "{text}"
        );
        println!("{text}");
    }
    drop(victims);

    let summary = head.run("status");
    println!("{summary}");
    let memory = summary.lines().find(|line| line.contains("less memory"));
    has(memory.expect(&summary), " 2  n[");
    has(&head.run("why n40"), "nothing is wrong");
    has(&head.run("why n39"), "$ provision install n39");
    has(&head.messages("why n[01-02]", 1), "is 2 nodes; name one");

    // `log` waits until all is on disk.
    head.run("log n01");
    head.restart();
    head.is_diagnosed("n01", "transfer_fails");
}

#[test]
fn what_a_loader_tries_in_vain_or_a_user_asks_for_later_is_no_fault() {
    let site = format!("{SITE}repos:\n  site: {{type: rpm, dir: rpms/}}\n");
    let mut head = Head::stopped(&site);
    head.write("rpms/README", "");
    head.start();
    head.run("install n01 --yes");
    let blade = Blade::new(&head.nodes, 1);
    let victim = Victim::of(&head, blade);
    blade.boot_script();
    assert!(!victim.fetch("revocations.efi"));
    eventually("the miss is seen", || {
        (head.run("why n01").contains("revocations.efi")).then_some(())
    });
    assert_eq!(head.node("n01")["cause"], Value::Null);
    blade.report_in(&blade.install(), "boot-1", GOOD_REPORT);
    victim.miss_a_package();
    assert!(!victim.fetch("anything"));
    has(&head.run("why n01"), "nothing is wrong");
}
