//! `batch plan` and `batch apply` with the daemon, slurmctld and slurmdbd.

use std::fs;

use serde_json::{Value, json};

use super::{ASLEEP, add_people, as_user, assert_trials, changed};
use crate::support::head::{Head, SITE};
use crate::support::{Slurm, eventually};

const NOTHING: [&str; 0] = [];

fn inventory(slurm: &Slurm, keys: &Value) -> String {
    let mut batch: Value = serde_json::from_str(&slurm.yaml()["batch: ".len()..]).unwrap();
    batch["settings"] = json!(ASLEEP);
    (batch.as_object_mut().unwrap()).extend(keys.as_object().unwrap().clone());
    format!("{SITE}batch: {batch}\n")
}

fn running(keys: &Value, groups: &[(&str, &str)]) -> (Head, Slurm) {
    let mut head = Head::stopped(SITE);
    let slurm = Slurm::new(&head.network);
    add_people(&slurm, groups);
    head.write("site.yaml", inventory(&slurm, keys));
    head.start();
    (head, slurm)
}

fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in {text}");
}

#[test]
fn reservations_and_partitions_are_compared_and_made_so() {
    let mut keys = json!({
        "queues": {
            "work": {"default": true, "max_walltime": "36h", "settings": ["OverTimeLimit=5"]},
            "express": {"max_walltime": "1h", "users": ["ada"], "groups": ["support"], "priority": 3},
        },
        "reservations": {"day": {"nodes": "n01", "queues": ["express"], "days": "weekdays", "hours": "8:00-21:00"}},
    });
    let (head, slurm) = running(&keys, &[("support", "bob")]);
    assert!(changed(&head, "apply").contains(&"reservation day".into()));
    assert_eq!(changed(&head, "plan"), NOTHING);
    let shown = slurm.run(&["scontrol", "show", "reservation", "provision-day"]);
    for part in ["T08:00:00 ", "Duration=13:00:00", "Nodes=n01 ", "WEEKDAY"] {
        has(&shown, part);
    }
    let shown = slurm.run(&["scontrol", "show", "partitions"]);
    has(&shown, "PriorityTier=4");
    has(&shown, "OverTimeLimit=5");
    assert_trials(
        &slurm,
        &[
            ("ada", "-p express", "in partition express"),
            ("bob", "-p express", "in partition express"),
            ("cyd", "-p express", "express is not open to you"),
            ("ada", "--reservation=provision-day", "is for other queues"),
        ],
    );

    // The queue's jobs get the reservation, must give it up to leave, and others cannot move in.
    let submit = |user, queue: &str| {
        let job = as_user(
            &slurm,
            user,
            &format!("sbatch --parsable --hold -t5 -p {queue} --wrap true"),
        );
        job.trim().parse::<u32>().expect(&job)
    };
    let place = |job: u32| slurm.run(&["squeue", "-h", "-j", &job.to_string(), "-o", "%P %v"]);
    let (ours, theirs) = (submit("ada", "express"), submit("cyd", "work"));
    assert_eq!(place(ours), "express provision-day\n");
    let leave = format!("scontrol update job={ours} partition=work");
    as_user(&slurm, "ada", &leave);
    assert_eq!(place(ours), "express provision-day\n");
    as_user(&slurm, "ada", &format!("{leave} reservation="));
    as_user(
        &slurm,
        "cyd",
        &format!("scontrol update job={theirs} partition=express"),
    );
    assert_eq!([place(ours), place(theirs)], ["work (null)\n"; 2]);

    // What an admin changed by hand shows, and their own reservation is left alone.
    let scontrol = |line: &str| slurm.run(&["sh", "-c", &format!("scontrol {line}")]);
    scontrol("update PartitionName=work MaxTime=10");
    scontrol("update ReservationName=provision-day Nodes=n02");
    scontrol(
        "create reservation ReservationName=repair StartTime=now+1days Duration=5 Users=root Nodes=n03",
    );
    assert_eq!(
        head.run("batch plan"),
        "queue work\n  -MaxTime = 00:10:00\n  +MaxTime = 2160\nreservation day\n  -Nodes = n02\n  +Nodes = n01\n"
    );
    scontrol("create PartitionName=extra Nodes=n01");
    has(
        &head.messages("batch apply", 1),
        "remove or replace queue extra",
    );
    head.run("batch apply --force");
    assert_eq!(changed(&head, "plan"), NOTHING);

    keys = json!({"queues": {"other": {"default": true}}});
    head.write("site.yaml", inventory(&slurm, &keys));
    has(&head.run("batch plan"), "  +PartitionName=other ");
    has(&head.messages("batch apply", 1), "run `provision apply`");
    has(
        &head.messages("apply", 1),
        "remove the queue work, and end its jobs",
    );
    slurm.run(&["scancel", &ours.to_string(), &theirs.to_string()]);
    head.messages("apply", 0);
    head.run("batch apply");
    let left = scontrol("show reservations");
    assert!(
        left.contains("=repair ") && !left.contains("provision-"),
        "{left}"
    );
    assert!(!slurm.path("job_submit.lua").exists());

    fs::write(slurm.path("job_submit.lua"), "-- the site's own\n").unwrap();
    keys["queues"]["other"]["min_walltime"] = json!("1h");
    head.apply(&inventory(&slurm, &keys));
    has(
        &head.messages("batch apply", 1),
        "job_submit.lua is not ours",
    );
}

#[test]
fn shares_follow_the_groups_into_slurmdbd() {
    let mut keys = json!({"fairshare": {"shares": {"physics": 60, "chem": 10}}});
    let (head, slurm) = running(&keys, &[("physics", "ada,bob"), ("chem", "bob,cyd")]);
    slurm.start_accounting();
    let shares = || {
        let rows = slurm.run(&["sshare", "-anP", "--format=account,user,rawshares"]);
        let known =
            |row: &&str| ["", "ada", "bob", "cyd", "dan"].contains(&row.split('|').nth(1).unwrap());
        let rows = rows.lines().map(str::trim).filter(known);
        Vec::from_iter(rows.filter(|row| !row.starts_with("root"))).join(" ")
    };
    let settle_on = |wanted: &str| {
        head.run("batch apply");
        assert_eq!(changed(&head, "plan"), NOTHING);
        eventually(wanted, || (shares() == wanted).then_some(()));
    };
    settle_on(
        "chem||10 chem|bob|1 chem|cyd|1 others||30 others|dan|1 physics||60 physics|ada|1 physics|bob|1",
    );

    // Dan is placed by hand, and stays there.
    let by_hand = "sacctmgr -i add account own && sacctmgr -i add user dan account=own";
    slurm.run(&["sh", "-c", by_hand]);
    keys["fairshare"]["shares"] = json!({"chem": 25});
    head.apply(&inventory(&slurm, &keys));
    settle_on(
        "chem||25 chem|bob|1 chem|cyd|1 others||75 others|ada|1 others|dan|1 own||1 own|dan|1",
    );

    keys["fairshare"]["shares"] = json!({"typo": 25});
    head.apply(&inventory(&slurm, &keys));
    has(&head.messages("batch apply", 1), "knows no group `typo`");
}

#[test]
fn fairshare_without_slurmdbd_leaves_the_controller_running() {
    let (head, slurm) = running(&json!({}), &[]);
    head.run("batch apply");
    head.apply(&inventory(&slurm, &json!({"fairshare": true})));
    has(
        &head.messages("batch apply", 1),
        "needs slurmdbd, which does not answer",
    );
    assert_trials(&slurm, &[("ada", "", "in partition main")]);
}

#[test]
fn a_partition_made_by_hand_keeps_its_jobs_and_a_reconfigure_opens_none() {
    let (head, slurm) = running(&json!({}), &[]);
    head.run("batch apply");
    let admin = |line: &str| slurm.run(&["sh", "-c", line]);
    admin("scontrol update PartitionName=main State=DOWN; scontrol reconfigure");
    has(&admin("scontrol show partition main"), "State=DOWN");
    admin("scontrol create PartitionName=extra Nodes=n01; sbatch --hold -p extra --wrap true");
    head.apply(&inventory(&slurm, &json!({})).replace("cpus: 1", "cpus: 1\n    features: [new]"));
    eventually("status says why the file waits", || {
        head.run("status --json")
            .contains("partition extra, which was made by hand")
            .then_some(())
    });
    assert_eq!(admin("squeue -h -o %P"), "extra\n");
    admin("scancel -p extra");
    eventually("the file is loaded", || {
        // The controller is away for a moment.
        let shown = admin("scontrol show partitions || :");
        (shown.contains("=main") && !shown.contains("=extra")).then_some(())
    });
    has(
        &fs::read_to_string(slurm.path("slurm.conf")).unwrap(),
        "Features=new",
    );
}
