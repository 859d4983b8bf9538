//! What makes a node fit for jobs whoever packaged its Slurm, and the launch that proves it.

use std::fs;

use testkit::head::Head;
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::{Slurm, SlurmVersion, eventually, has};

use super::node::{Packaging, RealNode, inventory, site};

fn chosen(head: &Head) -> Slurm {
    Slurm::new(&head.network)
}

fn state(slurm: &Slurm) -> String {
    slurm.run(&["sinfo", "-h", "-n", "n01", "-o", "%T %E"])
}

fn stays_drained(head: &Head, slurm: &Slurm, node: &RealNode, reason: &str) {
    node.reports_until(head, "unhealthy", reason);
    let diagnosis = head.is_diagnosed("n01", "cannot_launch");
    has(diagnosis["summary"].as_str().unwrap(), reason);
    eventually("Slurm has the reason", || {
        let state = state(slurm);
        (state.starts_with("drained") && state.contains("its test launch failed")).then_some(())
    });
}

fn runs_a_job(head: &Head, slurm: &Slurm, node: &RealNode) {
    node.reports_until(head, "ready", "");
    // A batch job is launched by the controller's user, and the node's own commands submit it.
    node.sh("cd /srv; sbatch -w n01 -o out --wrap hostname");
    eventually("the job has run", || {
        (node.sh("cat /srv/out || :") == "n01").then_some(())
    });
    assert!(!state(slurm).contains("drain"));
}

#[test]
fn a_red_hat_node_runs_a_job_with_our_defaults() {
    let (head, slurm) = site(&[], chosen);
    let node = RealNode::install(&head, &slurm, Packaging::Fedora, "! id slurm || exit 1");
    node.boot();
    head.reaches("n01", "checking", "slurmd has not started");
    assert_eq!(node.sh("ls /run/provision/soon"), "/run/provision/soon");
    runs_a_job(&head, &slurm, &node);
    assert_eq!(node.sh("ls /etc/slurm"), "slurm.conf.sample");
    assert_eq!(head.node("n01")["config"]["state"], "current");
}

#[test]
fn the_checks_are_not_run_again_for_the_launch() {
    let (head, slurm) = site(&[], chosen);
    let counted = "    checks: {counted: 'echo ran >>/srv/checks'}\n    memory:";
    head.apply(&inventory(&slurm, &[]).replace("    memory:", counted));
    let node = RealNode::install(&head, &slurm, Packaging::Fedora, "");
    node.boot();
    node.reports_until(&head, "ready", "");
    assert_eq!(node.sh("cat /srv/checks"), "ran");
}

#[test]
fn openhpcs_user_gets_the_controllers_uid_and_its_folders_are_made() {
    let settings = [
        "SlurmdSpoolDir=/var/spool/site/%n/d",
        "SlurmdLogFile=/var/log/site/slurmd.log",
    ];
    let (head, slurm) = site(&settings, chosen);
    let before = "test $(id -u slurm) = 202";
    let node = RealNode::install(&head, &slurm, Packaging::OpenHpc, before);
    let uid = slurm.run(&["id", "-u", "slurm"]);
    assert_eq!(node.sh("id -u slurm"), uid.trim());
    assert_eq!(node.sh("stat -c %u /var/spool/slurm"), uid.trim());
    node.sh("test -d /var/log/site; test -d /var/spool/site/n01/d");
    node.boot();
    runs_a_job(&head, &slurm, &node);
}

#[test]
fn a_uid_that_another_account_holds_keeps_the_node_drained() {
    let (head, slurm) = site(&[], chosen);
    let uid = slurm.run(&["id", "-u", "slurm"]);
    let taken = format!("echo other:x:{}:1::/:/bin/false >>/etc/passwd", uid.trim());
    let node = RealNode::install(&head, &slurm, Packaging::OpenHpc, &taken);
    node.boot();
    stays_drained(&head, &slurm, &node, "its user slurm has the uid 202");
    let config = head.node("n01")["config"].to_string();
    has(&config, "which is that of other here");
}

#[test]
fn a_node_that_registers_but_cannot_launch_is_drained_until_it_can() {
    let (head, slurm) = site(&[], chosen);
    let broken = "mount --bind /bin/false /usr/sbin/slurmstepd";
    let node = RealNode::install(&head, &slurm, Packaging::Fedora, broken);
    node.boot();
    stays_drained(&head, &slurm, &node, "its test launch failed: ");
    has(&head.run("log n01"), "its test launch failed");
    node.sh("umount /usr/sbin/slurmstepd");
    runs_a_job(&head, &slurm, &node);
}

#[test]
fn a_sites_prolog_is_not_run_for_a_job_that_does_not_exist() {
    let (head, slurm) = site(&["Prolog=/srv/prolog"], chosen);
    let prolog = "printf '#!/bin/sh\\ntouch /srv/ran\\n' >/srv/prolog; chmod +x /srv/prolog";
    let node = RealNode::install(&head, &slurm, Packaging::Fedora, prolog);
    node.boot();
    node.reports_until(&head, "ready", "");
    node.sh("test ! -e /srv/ran");
}

#[test]
fn a_missing_prolog_fails_the_test_unless_the_site_turns_that_off() {
    let settings = ["TaskProlog=/srv/absent"];
    let (head, slurm) = site(&settings, chosen);
    let node = RealNode::install(&head, &slurm, Packaging::Fedora, "");
    node.boot();
    stays_drained(&head, &slurm, &node, "its prolog /srv/absent cannot be run");
    let off = inventory(&slurm, &settings).replace("batch: {", r#"batch: {"test_launch":false,"#);
    head.apply(&off);
    node.reports_until(&head, "ready", "");
}

#[test]
fn slurmd_is_found_under_the_prefix_that_its_unit_names() {
    let (head, slurm) = site(&[], chosen);
    let elsewhere = "mkdir -p /srv/own/sbin; cp /usr/sbin/slurmd /srv/own/sbin/
        echo 'ExecStart={ path=/srv/own/sbin/slurmd ; argv[]=slurmd -D }' >/srv/exec-start
        mount --bind /dev/null /usr/sbin/slurmd
        sed -i 's|slurmd -D|/srv/own/sbin/&|' /srv/bin/systemctl";
    let node = RealNode::install(&head, &slurm, Packaging::Fedora, elsewhere);
    node.boot();
    runs_a_job(&head, &slurm, &node);
    has(
        &node.sh("cat /run/provision/fields"),
        &slurm.version.number(),
    );
}

#[test]
fn in_a_new_system_a_packages_account_makes_way_for_the_controllers_uid() {
    let (head, slurm) = site(&[], chosen);
    let taken = "sed -i 's/^BATCH_UID=.*/BATCH_UID=777/' config
        echo other:x:777:1::/:/bin/false >>/etc/passwd; install -d -o other /var/lib/other";
    let node = RealNode::install(&head, &slurm, Packaging::OpenHpc, taken);
    let owners = node.sh("id -u slurm; stat -c %U /var/lib/other /var/spool/slurm");
    assert_eq!(owners, "777\nother\nslurm");
}

#[test]
fn slurmd_is_restarted_once_for_other_plugins_and_its_job_and_the_sites_file_stay() {
    let (mut head, slurm) = site(&[], chosen);
    let node = RealNode::install(&head, &slurm, Packaging::Fedora, "");
    node.boot();
    node.reports_until(&head, "ready", "");
    let wait = "touch began; until [ -e go ]; do sleep 1; done; touch ended";
    node.sh(&format!("cd /srv; sbatch -o out --wrap '{wait}'"));
    let appears = |file: &str| {
        let listed = || node.sh("ls /srv").lines().any(|name| name == file);
        eventually(file, || listed().then_some(()));
    };
    appears("began");
    node.sh("cp /run/slurm/conf/slurm.conf /etc/slurm/");

    head.apply(&inventory(&slurm, &["GresTypes=licence"]));
    head.reaches("n01", "checking", "the controller's new settings");
    node.reports_until(&head, "ready", "");
    head.restart();
    node.report();
    assert_eq!(node.sh("wc -l </srv/restarts; touch /srv/go"), "1");
    appears("ended");
    node.sh("test -f /etc/slurm/slurm.conf");
    head.stop();
    let options = head.run("render n01 /etc/sysconfig/slurmd");
    has(&options, "GresTypes=licence");
}

#[test]
fn status_and_why_give_both_versions_if_they_cannot_talk() {
    let (old, new) = (SlurmVersion::INSTALLED, SlurmVersion::of_suite("trixie"));
    let (head, slurm) = site(&[], |head| Slurm::of_version(&head.network, new.clone()));
    let node = RealNode::install(&head, &slurm, Packaging::Fedora, "umount --lazy /usr");
    node.boot();
    let (old, new) = (old.number(), new.number());
    let both = format!("slurmd {old} cannot talk to the controller's {new}");
    head.reaches("n01", "unhealthy", &both);
    has(&head.run("why n01"), &both);
}

#[test]
fn a_node_without_srun_still_becomes_ready() {
    let (head, slurm) = site(&[], chosen);
    let without = "mount --bind /dev/null /usr/bin/srun; ! command -v srun || exit 1";
    let node = RealNode::install(&head, &slurm, Packaging::Fedora, without);
    node.boot();
    runs_a_job(&head, &slurm, &node);
}

#[test]
fn a_report_that_comes_during_a_pass_reaches_slurm_before_the_node_is_resumed() {
    let (head, slurm) = site(&[], chosen);
    let gate = format!(
        "cd {:?}
        case $* in
        *'show config'*) while [ -e closed ]; do touch reached; sleep 0.1; done ;;
        *State=RESUME*) cp -n $SLURM_CONF at-resume ;;
        esac
        exec \"$@\"",
        head.path("")
    );
    head.write("gate", gate);
    let prefix = format!(r#""prefix":["sh",{:?},"#, head.path("gate"));
    let gated = inventory(&slurm, &[]).replace(r#""prefix":["#, &prefix);
    head.apply(&gated.replace("    memory: 1GiB\n", ""));
    let unmeasured = head.run("render --batch slurm.conf");
    head.run("install n01 --yes");
    let blade = Blade::new(&head.nodes, 1);
    let key = blade.install();
    let _slurmd = slurm.boot("n01", &head.nodes, "192.0.2.1");
    eventually("slurmd has registered", || {
        let shown = slurm.run(&["scontrol", "show", "node", "n01"]);
        (!shown.contains("BootTime=None") && !shown.contains("NOT_RESPONDING")).then_some(())
    });

    head.write("closed", "");
    eventually("a pass has made the files", || {
        head.path("reached").exists().then_some(())
    });
    blade.report_in(&key, "boot-1", GOOD_REPORT);
    fs::remove_file(head.path("closed")).unwrap();
    head.reaches("n01", "ready", "");
    let at_resume = fs::read_to_string(head.path("at-resume")).unwrap();
    let measured = head.run("render --batch slurm.conf");
    assert_ne!(measured, unmeasured);
    assert_eq!(at_resume, measured);
}
