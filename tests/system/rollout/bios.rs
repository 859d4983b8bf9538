//! BIOS settings from the inventory, on simulated Redfish managers.

use serde_json::{Value, json};
use testkit::eventually;
use testkit::head::{Head, SITE};
use testkit::simulators::redfish::{Bmc, Service, Vendor};

use super::has;
use super::lab::Lab;
use crate::builds::build_image;

const OFF: &str = "{LogicalProc: Disabled}";

pub fn small(vendors: [Vendor; 3]) -> [Service; 3] {
    std::array::from_fn(|at| Service::small(vendors[at], &format!("02:00:00:0a:00:0{}", at + 1)))
}

/// Serves these as the managers of `n01` to `n03`, and gives each node its `bios`.
fn manage(head: &Head, site: &str, services: [Service; 3], bios: [&str; 3]) -> (Vec<Bmc>, String) {
    let bmcs = services.map(|service| head.network.run(|| Bmc::serve("127.0.0.1:0", service)));
    head.write("password", "right");
    let mut keys = "credentials: {bmc: {user: admin, password: {file: password}}}\n".to_owned();
    keys += "overrides:\n";
    for (at, boot) in ["disk", "disk", "memory"].into_iter().enumerate() {
        let (number, port, bios) = (at + 1, bmcs[at].port, bios[at]);
        keys += &format!(
            "  n0{number}: {{bios: {bios}, boot: {boot}, manager: {{type: redfish, \
             address: 127.0.0.1, port: {port}, credentials: bmc, verify: false}}}}\n"
        );
    }
    let site = site.replace("overrides:\n  n03: {boot: memory}\n", &keys);
    (bmcs.into(), site)
}

pub fn lab(with_slurm: bool, services: [Service; 3], bios: [&str; 3]) -> Lab {
    let mut served = Vec::new();
    let mut lab = Lab::new(with_slurm, |head, site| {
        let (bmcs, site) = manage(head, &site, services, bios);
        served = bmcs;
        site
    });
    served
        .iter()
        .for_each(|bmc| bmc.lock().system()["PowerState"] = "On".into());
    lab.bmcs = served;
    lab
}

pub fn reaches(head: &Head, name: &str, state: &str) -> Value {
    eventually(&format!("the BIOS of {name} is {state}"), || {
        Some(head.node(name)["bios"].take()).filter(|bios| bios["state"] == state)
    })
}

fn count(bmc: &Bmc, part: &str) -> usize {
    let service = bmc.lock();
    let requests = service.requests.iter();
    requests.filter(|line| line.contains(part)).count()
}

#[test]
fn a_rollout_changes_a_setting_under_slurm_and_leaves_a_running_job_alone() {
    let services = small([Vendor::Dell, Vendor::Hpe, Vendor::Lenovo]);
    let settings = [
        ("LogicalProc", json!("Disabled")),
        ("BootDelay", json!(10)),
        ("QuietBoot", json!(false)),
    ];
    let declared = settings
        .each_ref()
        .map(|(name, to)| json!({*name: to}).to_string());
    let mut lab = lab(true, services, declared.each_ref().map(String::as_str));
    let has_it = |lab: &Lab| {
        [0, 1, 2].map(|at| lab.bmcs[at].lock().bios()[settings[at].0] == settings[at].1)
    };
    let names = ["n01", "n02", "n03"];
    for (name, (setting, to)) in names.iter().zip(&settings) {
        let drift = &reaches(&lab.head, name, "drifted")["drift"][0];
        assert_eq!((&drift["name"], &drift["declared"]), (&json!(setting), to));
    }
    lab.admin(&["salloc", "--no-shell", "--nodelist=n01", "--time=30"]);
    let image = lab.head.node("n03")["image"].take();
    assert_ne!(image, build_image(&lab.head).hash);
    (lab.head).run("rollout start n[01-03] --method bios --max 3 --yes");

    lab.until("the canary restarts", |lab| lab.boots() != [1, 1, 1]);
    assert_eq!(has_it(&lab), [false, true, false]);
    lab.reach("running: draining done done");
    assert_eq!(has_it(&lab), [false, true, true]);
    assert_eq!(lab.bmcs[2].lock().starts, [true]);
    assert_eq!(lab.head.node("n03")["image"], image);
    assert_eq!(lab.admin(&["squeue", "-h", "-o", "%T %N"]), "RUNNING n01");
    let requests = lab.bmcs[0].lock().requests.clone();
    assert!(requests.iter().all(|line| line.starts_with("GET ")));

    lab.admin(&["scancel", "--nodelist=n01"]);
    lab.reach("done: done done done");
    assert_eq!((has_it(&lab), lab.boots()), ([true; 3], vec![2; 3]));
    assert_eq!(lab.sinfo("n[01-03]", "%T"), "idle");
    for name in names {
        assert_eq!(lab.head.node(name)["bios"]["state"], "current");
    }
    let said = (lab.head).messages("rollout start n[01-03] --method bios --yes", 0);
    has(&said, "n[01-03]: left out");

    // Only a rollout may change a node that gets jobs.
    lab.bmcs[0].lock().bios()["LogicalProc"] = "Enabled".into();
    let said = lab.head.messages("bios n01 --stage --yes", 1);
    has(&said, "n01: it has jobs or may get some");
}

#[test]
fn a_value_that_does_not_take_halts_at_the_canary_and_a_rollback_restores_the_others() {
    let declared = "{LogicalProc: Disabled, AssetTag: 010}";
    let mut lab = lab(false, small([Vendor::Plain; 3]), [declared; 3]);
    lab.bmcs[0].lock().stubborn.push("LogicalProc".into());
    let said = (lab.head).messages("rollout start n[01-03] --method bios --max 3 --yes", 0);
    let change = r#"set AssetTag from "" to 010, LogicalProc from Enabled to Disabled"#;
    has(&said, &format!("n[01-03]: {change}, and reboot"));
    // The target is what was agreed to.
    lab.edit("AssetTag: 010", "AssetTag: later");
    lab.reach("halted: failed waiting waiting");
    let why = "n01: its BIOS change failed: after its restart LogicalProc is Enabled, not Disabled";
    has(&lab.head.warnings(), why);
    assert_eq!(lab.bmcs[0].lock().bios()["AssetTag"], "010");
    assert_eq!(count(&lab.bmcs[1], "PATCH"), 0);

    lab.head.run("rollout rollback --yes");
    lab.reach("done: done");
    assert_eq!(lab.bmcs[0].lock().bios()["AssetTag"], "");
    assert_eq!(lab.boots(), [3, 1, 1]);
}

#[test]
fn a_failed_change_is_withdrawn_and_a_node_that_no_longer_boots_is_power_cycled_back() {
    let mut lab = lab(false, small([Vendor::Dell; 3]), [OFF; 3]);
    let is_pending = |lab: &Lab| !lab.bmcs[0].lock().pending().is_empty();
    let stage = |lab: &Lab| {
        lab.head.run("rollout start n01 --method bios --yes");
        eventually("it is staged", || {
            (lab.rollout()["nodes"][0]["reason"] == "rebooting").then_some(())
        });
        assert!(is_pending(lab));
    };

    // It may no longer be restarted, and its manager has another password.
    stage(&lab);
    lab.bmcs[0].lock().login = Some("admin:other".into());
    lab.edit("n01: {", "n01: {protected: true, ");
    lab.head.run("rollout cancel");
    lab.reach("cancelled: skipped");
    lab.head.restart();
    let reason = reaches(&lab.head, "n01", "pending")["reason"].to_string();
    has(
        &reason,
        "LogicalProc did not finish, and is not withdrawn yet",
    );
    eventually("the timeline says why", || {
        let log = lab.head.run("log n01");
        log.contains("yet: its manager refused the login")
            .then_some(())
    });
    lab.head.write("password", "other");
    lab.head.run("bios n01");
    reaches(&lab.head, "n01", "drifted");
    assert!(!is_pending(&lab));
    assert_eq!(lab.boots(), [1, 1, 1]);

    // It starts with the new value, and hangs.
    lab.head.run("apply --rollback --force");
    lab.edit("protected: true, ", "");
    stage(&lab);
    eventually("it is told to reboot", || {
        lab.machines[0].greet().then_some(())
    });
    lab.bmcs[0].lock().start();
    lab.edit("n01: {", "n01: {limits: {reboot: 1s, silence: 1s}, ");
    lab.head.reaches("n01", "offline", "");
    eventually("it halts", || {
        (lab.standing() == "halted: failed").then_some(())
    });
    lab.edit("limits: {reboot: 1s, silence: 1s}, ", "");
    lab.head.run("rollout rollback --yes");
    eventually("its manager starts it", || {
        (lab.bmcs[0].lock().starts.len() == 2).then_some(())
    });
    assert_eq!(lab.bmcs[0].lock().bios()["LogicalProc"], "Enabled");
    lab.boot(0);
    lab.reach("done: done");
}

#[test]
fn a_rollback_reaches_a_diskless_proliant_that_hangs_in_its_firmware() {
    let lab = lab(false, small([Vendor::Hpe; 3]), [OFF; 3]);
    lab.head.run("rollout start n03 --method bios --yes");
    eventually("it is told to reboot", || {
        lab.machines[2].greet().then_some(())
    });
    lab.bmcs[2].lock().start();
    lab.bmcs[2].lock().in_firmware = true;
    lab.edit("n03: {", "n03: {limits: {reboot: 1s, silence: 1s}, ");
    lab.head.reaches("n03", "offline", "");
    eventually("it halts", || {
        (lab.standing() == "halted: failed").then_some(())
    });
    lab.edit("limits: {reboot: 1s, silence: 1s}, ", "");
    lab.head.run("rollout rollback --yes");
    eventually("its manager starts it", || {
        (lab.bmcs[2].lock().starts == [true; 2]).then_some(())
    });
    assert_eq!(lab.bmcs[2].lock().bios()["LogicalProc"], "Enabled");
}

#[test]
fn drift_is_shown_and_mistakes_are_refused_with_one_registry_and_one_wrong_password() {
    let mut head = Head::stopped(SITE);
    let (bmcs, site) = manage(&head, SITE, small([Vendor::Plain; 3]), ["null"; 3]);
    bmcs[2].lock().login = Some("admin:other".into());
    head.write("site.yaml", &site);
    head.start();
    assert_eq!(head.node("n01")["bios"], Value::Null);
    let with = |bios: &str| site.replace("bios: null", &format!("bios: {bios}"));

    for (bios, why) in [
        ("{LogicalProcs: x}", "did you mean `LogicalProc`?"),
        ("{LogicalProc: Off}", "only `Enabled` or `Disabled`"),
        ("{BootDelay: 61}", "only a whole number from 0 to 60"),
        ("{CpuModel: x}", "`CpuModel` is read-only"),
    ] {
        head.write("site.yaml", with(bios));
        let said = head.messages("apply", 1);
        has(&said, "n[01-02]: ");
        has(&said, why);
        let plan: Value = serde_json::from_str(&head.run("plan --json")).unwrap();
        has(plan["refused"][0].as_str().unwrap(), why);
    }
    head.messages("apply --force", 0);
    has(&head.run("status"), "bios: n[01-02] refused: `CpuModel`");
    let said = head.messages("rollout start n01 --method bios --yes", 1);
    has(&said, "`CpuModel` is read-only");

    head.write("site.yaml", with(OFF));
    let drift = "drifted: LogicalProc is Enabled, not Disabled";
    has(
        &head.run("plan"),
        &format!("bios         n[01-02]: {drift}"),
    );
    head.run("apply");
    has(&head.run("plan"), "is already in service");
    let answering = bmcs[0].lock();
    let status = head.run("status");
    drop(answering);
    has(&status, &format!("bios: n[01-02] {drift}"));
    has(&status, "bios: n03 unknown: its manager refused the login");

    assert_eq!(
        head.run("bios n[01-02] logical DELAY"),
        "SETTING      VALUE    NODES     NOTES\n\
         BootDelay    5        n[01-02]  a whole number from 0 to 60\n\
         LogicalProc  Enabled  n[01-02]  declared Disabled; `Enabled` or `Disabled`\n"
    );
    let listing: Value = serde_json::from_str(&head.run("bios n01 quiet --json")).unwrap();
    let quiet = json!({
        "name": "QuietBoot", "nodes": "n01", "value": true, "pending": null, "declared": null,
        "allows": "`true` or `false`",
    });
    assert_eq!(listing, json!({"settings": [quiet], "errors": []}));
    let registries = bmcs.iter().map(|bmc| count(bmc, "registrystore"));
    assert_eq!(registries.sum::<usize>(), 1);
    assert_eq!(count(&bmcs[2], ""), 1);
}

#[test]
fn a_node_that_is_protected_or_not_installed_is_staged_on_request_and_never_restarted() {
    let mut head = Head::stopped(SITE);
    let (bmcs, site) = manage(&head, SITE, small([Vendor::Supermicro; 3]), [OFF; 3]);
    head.write(
        "site.yaml",
        site.replace("n02: {", "n02: {protected: true, "),
    );
    head.start();
    let said = head.messages("rollout start n[01-02] --method bios --yes", 1);
    has(
        &said,
        "n01: it has never reported to us; `provision bios NODES --stage`",
    );
    has(
        &said,
        "n02: it is protected; `provision bios NODES --stage`",
    );
    has(&head.messages("bios n01 --stage", 1), "nothing was staged");

    // Someone else has staged a value.
    bmcs[0].lock().at("/bios/next")["Attributes"]["BootDelay"] = 9.into();
    let said = head.messages("bios n[01-02] --stage --yes", 1);
    has(&said, "n01: its next start would also change BootDelay");
    has(&said, "n02: its next start changes LogicalProc");
    has(
        &head.run("status"),
        "bios: n02 pending: its next start changes",
    );
    has(&head.messages("bios n01 --cancel", 0), "withdrew BootDelay");
    head.run("bios n01 --stage --yes");
    has(&head.run("history"), "bios --stage n01");
    assert!(bmcs.iter().all(|bmc| count(bmc, "POST") == 0));

    head.run("install n01 --yes");
    let bios = bmcs[0].lock().bios().clone();
    assert_eq!(
        (&bios["LogicalProc"], &bios["BootDelay"]),
        (&json!("Disabled"), &json!(5))
    );

    bmcs[0].lock().at("/bios/next")["Attributes"]["LogicalProc"] = "Enabled".into();
    head.run("bios n01");
    has(
        &head.run("status"),
        "n01 drifted: another value is pending for LogicalProc",
    );

    // The manager at this address has another node's machine.
    bmcs[2].lock().at("/ports/1")["MACAddress"] = "02:00:00:0a:00:02".into();
    has(
        &head.messages("bios n03 --stage --yes", 1),
        "another machine",
    );
    assert_eq!(count(&bmcs[2], "PATCH"), 0);
}

#[test]
fn plan_asks_no_manager_whose_password_is_a_commands_output() {
    let mut head = Head::stopped(SITE);
    let (bmcs, site) = manage(&head, SITE, small([Vendor::Plain; 3]), [OFF; 3]);
    let command = "{command: [sh, -c, 'echo >>runs; echo right']}";
    let site = site.replace("{file: password}", command);
    head.write("site.yaml", &site);
    head.start();
    for name in ["n01", "n02", "n03"] {
        reaches(&head, name, "drifted");
    }
    let runs = || std::fs::read_to_string(head.path("runs")).unwrap();
    // What the command printed is dropped here, so the next question would run it.
    head.apply(&site);
    let before = (runs(), count(&bmcs[0], "GET"));
    has(&head.run("plan"), "LogicalProc");
    assert_eq!((runs(), count(&bmcs[0], "GET")), before);

    head.run("power status n[01-03]");
    assert_eq!(runs(), before.0 + "\n");
}
