//! `batch plan` and `batch apply` with the daemon, slurmctld and slurmdbd.

use std::fs;

use serde_json::{Value, json};
use testkit::head::{Head, SITE};
use testkit::{Slurm, eventually, succeed};

use super::{ASLEEP, add_people, as_user, assert_trials, changed};

const NOTHING: [&str; 0] = [];
/// A setting that no version takes without a restart.
const NEEDS_RESTART: &str = "SlurmctldPort=6817-6818";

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
            ("root", "-p express", "in partition express"),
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
        "create reservation ReservationName=repair StartTime=now+1hours Duration=5 Users=root Nodes=n03",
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

    // Slurm refuses the new time. Its first day, the only one that Slurm compares, meets the admin's
    // reservation at any hour of the week.
    scontrol("update ReservationName=repair Duration=UNLIMITED");
    keys["reservations"]["day"]["nodes"] = json!("n03");
    keys["reservations"]["day"]["hours"] = json!("9:00-21:00");
    head.apply(&inventory(&slurm, &keys));
    head.messages("batch apply", 1);
    has(&scontrol("show reservation provision-day"), "T08:00:00 ");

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
fn whole_days_end_before_midnight_and_an_admins_variables_change_no_plan() {
    let keys = json!({
        "queues": {"work": {"default": true}},
        "reservations": {"end": {"nodes": "n01", "queues": ["work"], "days": "weekends"}},
    });
    let (head, slurm) = running(&keys, &[]);
    head.run("batch apply");
    let shown = slurm.run(&["scontrol", "show", "reservations"]);
    has(&shown, "T23:59:00 Duration=23:59:00");
    let mut plan = head.command("batch plan");
    plan.env("SLURM_TIME_FORMAT", "relative");
    plan.env("SLURM_CLUSTERS", "another").env("TZ", "EAST-9");
    assert_eq!(succeed(&mut plan), head.run("batch plan"));
    assert_eq!(changed(&head, "plan"), NOTHING);
}

#[test]
fn a_reservation_first_starts_by_the_controllers_time_and_that_of_the_release_is_kept() {
    let mut head = Head::stopped(SITE);
    let slurm = Slurm::new(&head.network);
    // It is between noon and one on the head, and twelve hours earlier on the controller.
    let hour = jiff::Timestamp::now().as_second() / 3600 % 24;
    let [on_head, on_controller] = [12, 0].map(|local| format!("TZ=LAB{:+}", hour - local));
    let prefix = [slurm.prefix(), vec!["env".into(), on_controller.clone()]].concat();
    let keys = json!({
        "prefix": prefix,
        "queues": {"work": {"default": true}},
        "reservations": {"day": {"nodes": "n01", "queues": ["work"], "hours": "6:00-7:00"}},
    });
    head.write("site.yaml", inventory(&slurm, &keys));
    head.start_by(head.command_behind(&["env", &on_head], "serve"));
    succeed(&mut head.command_behind(&["env", &on_head], "batch apply"));
    let there = |line: &str| slurm.run(&["env", &on_controller, "sh", "-c", line]);
    let start = format!("StartTime={}T06:00:00", there("date +%F").trim());
    has(&there("scontrol show reservation"), &start);

    // By its number, since later versions do not take that user's name.
    there(&format!(
        "scontrol delete ReservationName=provision-day && scontrol create reservation \
         ReservationName=provision-day {start} Duration=60 Nodes=n01 Users=-$(id -u nobody) \
         Flags=FLEX,IGNORE_JOBS,NO_HOLD_JOBS_AFTER,DAILY"
    ));
    assert_eq!(changed(&head, "plan"), NOTHING);
}

#[test]
fn a_reservation_is_made_where_accounting_demands_associations() {
    let mut keys = with_setting("AccountingStorageEnforce=associations");
    keys["fairshare"] = json!(true);
    keys["queues"] = json!({"work": {"default": true}});
    keys["reservations"] = json!({"day": {"nodes": "n01", "queues": ["work"], "days": "weekdays"}});
    let (head, slurm) = running(&keys, &[]);
    slurm.start_accounting();
    head.run("batch apply");
    eventually("ada's job gets the reservation", || {
        as_user(&slurm, "ada", "sbatch --hold -t5 --wrap true");
        (slurm.run(&["squeue", "-ho%v"]) == "provision-day\n").then_some(())
    });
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
        let mut rows = Vec::from_iter(rows.filter(|row| !row.starts_with("root")));
        rows.sort_by_key(|row| row.replace('|', " "));
        rows.join(" ")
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

    // Cyd has a limit, and the account `chem` another below it. A move would drop both.
    let by_hand =
        "sacctmgr -i modify user cyd set maxjobs=0 && sacctmgr -i add account sub parent=chem";
    slurm.run(&["sh", "-c", by_hand]);
    keys["fairshare"] = json!({"shares": {}});
    head.apply(&inventory(&slurm, &keys));
    settle_on(
        "chem||25 chem|cyd|1 others||100 others|ada|1 others|bob|1 others|dan|1 own||1 own|dan|1 sub||1",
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
fn a_partition_made_by_hand_keeps_its_jobs_and_outlives_a_restart() {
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
    loaded(&slurm, "Features=new");
    has(&admin("scontrol show partition extra"), " Nodes=n01\n");
}

/// Waits until the daemon has finished loading a file that has `part`.
fn loaded(slurm: &Slurm, part: &str) {
    eventually(&format!("{part} is loaded"), || {
        let text = fs::read_to_string(slurm.path("slurm.conf.loaded")).ok()?;
        (text.contains(part) && !slurm.path("slurm.conf.undo").exists()).then_some(())
    });
}

fn with_setting(line: &str) -> Value {
    json!({"settings": ([&ASLEEP[..], &[line]].concat())})
}

#[test]
fn apply_refuses_what_slurm_would_not_run_with() {
    let (head, slurm) = running(&json!({}), &[]);
    head.run("batch apply");
    let controller = || slurm.run(&["cat", "/run/slurmctld.pid"]);
    let (first, good) = (controller(), fs::read(slurm.path("slurm.conf")).unwrap());
    for (line, why) in [
        ("TaskPlugin=task/afinity", "no plugin `task/afinity`"),
        ("NodeName=n01", "Duplicated NodeName n01"),
        ("TaskPlugn=task/affinity", "unrecognized key: TaskPlugn"),
    ] {
        head.write("site.yaml", inventory(&slurm, &with_setting(line)));
        has(&head.messages("apply", 1), why);
    }
    head.run("apply --force");
    eventually("status says why", || {
        head.warnings().contains("TaskPlugn").then_some(())
    });
    assert_eq!(fs::read(slurm.path("slurm.conf")).unwrap(), good);
    assert_eq!(controller(), first);

    head.apply(&inventory(
        &slurm,
        &with_setting("TaskPlugin=task/affinity"),
    ));
    loaded(&slurm, "task/affinity");
    slurm.run(&["sbatch", "--hold", "--wrap=true"]);
    let moved = with_setting("StateSaveLocation=/run");
    head.write("site.yaml", inventory(&slurm, &moved));
    has(&head.messages("apply", 1), "would forget its jobs");
}

#[test]
fn a_controller_that_does_not_return_gets_its_last_good_files_also_after_a_kill() {
    let mut keys = json!({"queues": {"main": {"default": true, "min_walltime": "1m"}}});
    let (mut head, slurm) = running(&keys, &[]);
    head.run("batch apply");
    slurm.run(&["scontrol", "update", "PartitionName=main", "State=DOWN"]);
    let files = || ["slurm.conf", "job_submit.lua"].map(|it| fs::read(slurm.path(it)).unwrap());
    let good = files();

    // As `systemctl restart` does where slurmctld tells systemd when it is ready.
    let (reload, prefix) = (slurm.reload(), slurm.prefix().join(" "));
    let (tries, go_on) = (slurm.path("tries"), slurm.path("go-on"));
    keys["reload"] = json!(format!(
        "{reload}; echo >>{tries:?}; test -e {go_on:?} || sleep 80; {prefix} sinfo"
    ));
    keys["settings"] = with_setting(NEEDS_RESTART)["settings"].take();
    head.write("templates/slurm-submit.tera", "this is not Lua");
    head.apply(&(inventory(&slurm, &keys) + "templates: templates/\n"));
    eventually("the controller is gone", || tries.exists().then_some(()));
    head.kill();
    assert_ne!(files(), good);
    fs::write(go_on, "").unwrap();
    head.start();
    eventually("it is not tried again", || {
        head.warnings()
            .contains("to try it unchanged")
            .then_some(())
    });
    has(&head.warnings(), "runs again with the last good files");
    assert_eq!(fs::read_to_string(tries).unwrap().len(), 3);
    assert_eq!(files(), good);
    has(&slurm.run(&["scontrol", "show", "partition"]), "State=DOWN");

    head.apply(&inventory(&slurm, &with_setting("KillWait=7")));
    loaded(&slurm, "KillWait=7");
}

#[test]
fn a_daemon_that_is_stopped_during_a_reload_leaves_the_controller_up_and_open() {
    let mut keys = with_setting(NEEDS_RESTART);
    let (mut head, slurm) = running(&json!({}), &[]);
    head.run("batch apply");
    let [begun, go_on] = ["begun", "go-on"].map(|name| slurm.path(name));
    keys["reload"] = json!(format!(
        "touch {begun:?}; until test -e {go_on:?}; do sleep 0.1; done; {}",
        slurm.reload()
    ));
    head.apply(&inventory(&slurm, &keys));
    eventually("the reload has begun", || begun.exists().then_some(()));
    head.signal(nix::sys::signal::Signal::SIGTERM);
    eventually("the daemon waits for it", || {
        head.log().contains("stopping once").then_some(())
    });
    fs::write(go_on, "").unwrap();
    head.await_end();
    has(&slurm.run(&["scontrol", "show", "config"]), "6817-6818");
    has(&slurm.run(&["scontrol", "show", "partition"]), "State=UP");
    assert!(!slurm.path("slurm.conf.undo").exists());
}

#[test]
fn what_an_admin_set_by_hand_outlives_a_restart_and_no_job_slips_in() {
    let mut keys = with_setting("PrivateData=cloud");
    keys["queues"] = json!({"main": {"default": true}, "short": {"max_walltime": "1h"}});
    let (head, slurm) = running(&keys, &[]);
    // Time for the scheduler to start what it can.
    keys["reload"] = json!(slurm.reload() + " && sleep 4");
    head.run("batch apply");
    let scontrol = |line: &str| slurm.run(&["sh", "-c", &format!("scontrol {line}")]);
    scontrol("update PartitionName=main State=DOWN MaxTime=10 Nodes=n01,n03 DenyAccounts=x");
    scontrol("update PartitionName=short MaxTime=5 RootOnly=YES");
    scontrol("update NodeName=n02 Weight=7 AvailableFeatures=mine");
    scontrol("update NodeName=n03 State=DRAIN Reason=fan");
    scontrol(
        "create reservation ReservationName=repair StartTime=now+1days Duration=5 Users=root Nodes=n02",
    );
    slurm.run(&["sbatch", "-t1", "-o/dev/null", "--wrap=true"]);

    keys["queues"]["short"]["max_walltime"] = json!("2h");
    (keys["settings"].as_array_mut().unwrap()).push(NEEDS_RESTART.into());
    let site = inventory(&slurm, &keys).replace("n[01-03]", "n[01-04]");
    head.apply(&site.replace("cpus: 1", "cpus: 1\n    features: [new]"));
    loaded(&slurm, "Features=new");
    assert_eq!(slurm.run(&["squeue", "-ho%T"]), "PENDING\n");
    let kept = [
        ("partition main", "State=DOWN"),
        ("partition main", "DenyAccounts=x"),
        ("partition short", "RootOnly=YES"),
        ("partition short", "MaxTime=02:00:00"),
        ("node n02", "Weight=7"),
        ("node n02", "ActiveFeatures=mine,new"),
        ("node n03", "Reason=fan"),
        ("reservation", "ReservationName=repair"),
    ];
    let compared = [
        ("partition main", "MaxTime=00:10:00"),
        ("partition main", " Nodes=n[01,03-04]"),
    ];
    for (what, part) in kept.iter().chain(&compared) {
        has(&scontrol(&format!("show {what}")), part);
    }

    // It takes back only what its plan shows.
    assert_eq!(changed(&head, "apply"), ["queue main"]);
    for (what, part) in kept {
        has(&scontrol(&format!("show {what}")), part);
    }
    assert!(!scontrol("show reservation").contains("provision"));
}

#[test]
fn bad_files_are_tried_once_though_the_good_ones_seem_to_fail_too() {
    let mut keys = json!({"queues": {"main": {"default": true, "min_walltime": "1m"}}});
    let (head, slurm) = running(&keys, &[]);
    head.run("batch apply");
    let (reload, prefix) = (slurm.reload(), slurm.prefix().join(" "));
    let [script, tried, once] = ["job_submit.lua", "tried", "once"].map(|it| slurm.path(it));
    keys["reload"] = json!(format!(
        "{reload}; cat {script:?} >>{tried:?}; {prefix} sinfo && ! mkdir {once:?}"
    ));
    keys["settings"] = with_setting(NEEDS_RESTART)["settings"].take();
    head.write("templates/slurm-submit.tera", "this is not Lua");
    head.apply(&(inventory(&slurm, &keys) + "templates: templates/\n"));
    eventually("the good files are back", || once.exists().then_some(()));
    eventually("the change has ended", || {
        (head.warnings().contains("to try it unchanged")).then_some(())
    });
    let tried = fs::read_to_string(tried).unwrap();
    assert_eq!(tried.matches("not Lua").count(), 1);
    slurm.run(&["sinfo"]);
}

#[test]
fn a_prefix_may_pass_no_input_and_reload_may_leave_a_process_running() {
    let (head, slurm) = running(&json!({}), &[]);
    head.run("batch apply");
    let mut keys = with_setting(NEEDS_RESTART);
    // As `ssh -n` and `docker exec` do.
    head.write("deaf", r#"exec "$@" </dev/null"#);
    let deaf = ["sh".to_owned(), head.path("deaf").display().to_string()];
    keys["prefix"] = json!([&deaf[..], &slurm.prefix()[..]].concat());
    let (reload, noted) = (slurm.reload(), slurm.path("server"));
    keys["reload"] = json!(format!(
        "{reload}; tail --pid=$PPID -f /dev/null & echo $! >{noted:?}"
    ));
    head.apply(&inventory(&slurm, &keys));
    loaded(&slurm, NEEDS_RESTART);
    let server = fs::read_to_string(noted).unwrap();
    let line = fs::read_to_string(format!("/proc/{}/cmdline", server.trim()));
    has(&line.unwrap(), "tail");
}
