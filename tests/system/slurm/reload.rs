//! What reaches a running controller with no restart, and a controller's backup.

use std::fs;
use std::process::{Command, Stdio};

use provision::batch::{Step, Want};
use provision::inventory::{Backup, Queue};
use testkit::{Background, eventually};

use super::lab::{HEAD, Lab, held};

fn queue(name: &str, settings: &[&str]) -> Queue {
    Queue {
        name: name.into(),
        settings: settings.iter().map(|it| it.to_string()).collect(),
        ..Queue::default()
    }
}

#[test]
fn the_controller_is_restarted_only_for_what_its_version_does_not_read_again() {
    let mut lab = Lab::new();
    lab.batch.queues = vec![Queue {
        min_walltime: Some(std::time::Duration::from_secs(1)),
        ..queue("main", &[])
    }];
    lab.load().unwrap();
    let _slurmd = lab.boot();
    lab.settle(&Want::InService);
    let restarts = lab.slurm.path("restarts");
    lab.batch.reload += &format!(" && touch {restarts:?}");
    let is_restarted = |lab: &Lab| {
        lab.load().unwrap();
        fs::remove_file(&restarts).is_ok()
    };
    let sinfo = |lab: &Lab, format| lab.slurm.run(&["sinfo", "-hN", format]);

    lab.measured.probed = vec!["ib".into()];
    lab.settings.batch_attributes = [("Weight".into(), "7".into())].into();
    lab.batch.settings = vec!["KillWait=7".into()];
    lab.batch.queues = vec![Queue {
        default: true,
        nodes: Some(["n01".into()].into()),
        min_walltime: Some(std::time::Duration::from_secs(600)),
        ..queue("main", &[])
    }];
    assert!(!is_restarted(&lab));
    assert_eq!(sinfo(&lab, "-o%N %f %w"), "n01 ib 7\n");
    let config = lab.slurm.run(&["scontrol", "show", "config"]);
    assert!(config.replace(' ', "").contains("\nKillWait=7sec"));
    let short = |lab: &Lab| {
        let submit = "sbatch --test-only -t5 --wrap=true 2>&1 && echo taken; :";
        lab.slurm.run(&["sh", "-c", submit]).ends_with("taken\n")
    };
    assert!(!short(&lab));
    lab.batch.queues[0].min_walltime = Some(std::time::Duration::from_secs(60));
    assert!(!is_restarted(&lab) && short(&lab));
    for (settings, state) in [(&["State=DOWN"][..], "down\n"), (&[], "up\n")] {
        lab.batch.queues[0].settings = queue("", settings).settings;
        assert!(!is_restarted(&lab));
        assert_eq!(sinfo(&lab, "-o%a"), state);
    }

    let is_earlier = lab.slurm.version.release() < (23, 11);
    lab.batch.queues[0].nodes = None;
    lab.names.push("n03");
    lab.settings.memory = Some(768 << 20);
    assert_eq!(is_restarted(&lab), is_earlier);
    assert_eq!(sinfo(&lab, "-o%N %m"), "n01 537\nn02 537\nn03 537\n");
    lab.batch.topology = true;
    assert_eq!(is_restarted(&lab), is_earlier);
    let tree = lab.slurm.run(&["scontrol", "show", "topology"]);
    assert!(tree.contains("=unracked ") && tree.contains("n[01-03]"));
    lab.assert_runs_jobs();

    (lab.batch.settings).push("SlurmctldPort=6817-6818".into());
    assert!(is_restarted(&lab));
}

#[test]
fn files_that_a_reconfigure_fails_on_are_not_left_for_the_next_start() {
    let mut lab = Lab::new();
    lab.load().unwrap();
    let good = fs::read_to_string(&lab.batch.config).unwrap();
    let refuse = r#"case "$*" in *reconfigure) exit 1 ;; esac; exec "$@""#;
    (lab.batch.prefix).splice(..0, ["sh", "-c", refuse, "sh"].map(String::from));
    lab.batch.settings = vec!["KillWait=7".into()];
    assert!(lab.load().is_err());
    assert_eq!(fs::read_to_string(&lab.batch.config).unwrap(), good);
    lab.batch.prefix.drain(..4);
    lab.batch.reload = "false".into();
    lab.load().unwrap();
}

#[test]
fn a_plugin_that_does_not_load_is_tried_once() {
    let mut lab = Lab::new();
    lab.load().unwrap();
    let good = fs::read_to_string(&lab.batch.config).unwrap();
    // As `systemctl restart` does where slurmctld tells systemd when it is ready.
    lab.batch.reload += &format!("; {} sinfo", lab.batch.prefix.join(" "));
    lab.batch.settings = vec!["JobSubmitPlugins=nope".into()];
    for said in ["with the last good files", "to try it unchanged"] {
        let error = format!("{:#}", lab.install().unwrap_err());
        assert!(error.contains(said), "{error}");
        assert_eq!(fs::read_to_string(&lab.batch.config).unwrap(), good);
    }
    lab.slurm.run(&["sbatch", "--hold", "--wrap=true"]);
}

#[test]
fn a_reconfigure_whose_answer_comes_too_late_is_kept() {
    let mut lab = Lab::new();
    lab.load().unwrap();
    let late = r#""$@" && case "$*" in *reconfigure) echo Socket timed out; exit 1 ;; esac"#;
    (lab.batch.prefix).splice(..0, ["sh", "-c", late, "sh"].map(String::from));
    lab.batch.settings = vec!["KillWait=7".into()];
    assert!(lab.install().unwrap());
    assert!(!lab.install().unwrap());
}

#[test]
fn a_controller_that_reads_a_copy_gets_it_from_reload() {
    let mut lab = Lab::new();
    let copy = std::mem::replace(&mut lab.batch.config, lab.slurm.path("head/slurm.conf"));
    fs::create_dir(lab.slurm.path("head")).unwrap();
    lab.batch.reload = format!(
        "cp $SLURM_CONF {copy:?} && SLURM_CONF={copy:?} {}",
        lab.batch.reload
    );
    lab.load().unwrap();
    lab.batch.queues = vec![queue("other", &[])];
    lab.load().unwrap();
    assert_eq!(lab.slurm.run(&["sinfo", "-ho%R"]), "other\n");
}

/// A second controller with the first's files and state, and a pid file of its own.
const BACKUP: &str = r#"set -e
hostname spare
: >/run/spare.pid
mount --bind /run/spare.pid /run/slurmctld.pid
SLURM_CONF=$1 slurmctld -D -L "$2" &
read -r _"#;

#[test]
fn a_backup_controller_takes_over_the_nodes_and_our_commands() {
    let mut lab = Lab::new();
    lab.wire.ip("address add 10.0.0.2/24 dev eth0");
    lab.batch.backups = vec![Backup {
        name: "spare".into(),
        address: [10, 0, 0, 2].into(),
    }];
    // It is not running yet, which stops no load.
    lab.load().unwrap();
    let mut spare = Command::new("env");
    spare.args(lab.slurm.beside().split(' '));
    spare.args(["--uts", "--pid", "--kill-child", "sh", "-c", BACKUP, "sh"]);
    spare.args([&lab.batch.config, &lab.slurm.path("spare.log")]);
    (spare.stdin(Stdio::piped()).stdout(Stdio::null())).stderr(Stdio::null());
    let _spare = lab.wire.run(|| Background::start(&mut spare));
    let ping = || lab.slurm.run(&["sh", "-c", "scontrol ping; :"]);
    eventually("both answer", || {
        (ping().matches(" is UP").count() == 2).then_some(())
    });
    lab.slurm.run(&["scontrol", "takeover"]);
    eventually("the first is gone", || {
        ping().contains("head is DOWN").then_some(())
    });

    let both = format!("{HEAD}:6817,10.0.0.2:6817");
    let _slurmd = lab.slurm.boot("n01", &lab.wire, &both);
    eventually("the backup has n01", || {
        let nodes = super::lab::wait(lab.scheduler().nodes()).ok()?;
        nodes["n01"].responding.then_some(())
    });
    assert_eq!(lab.settle(&held()), Step::Settled);
    assert_eq!(lab.settle(&Want::InService), Step::Settled);
    lab.assert_runs_jobs();
}

#[test]
fn with_our_drop_in_a_controller_starts_as_slurms_user_on_a_bare_machine() {
    let mut lab = Lab::new();
    lab.slurm.run(&["rm", "-r", "/var/lib/slurm/slurmctld"]);
    let unit = include_str!("../../../packaging/slurm/slurmctld.conf").lines();
    for step in unit.filter_map(|line| line.strip_prefix("ExecStartPre=+")) {
        lab.slurm.run(&Vec::from_iter(step.split(' ')));
    }
    lab.batch.reload = format!(
        "{} setpriv --reuid=slurm --regid=slurm --init-groups slurmctld",
        lab.batch.prefix.join(" ")
    );
    lab.load().unwrap();
    let named = lab
        .slurm
        .run(&["sh", "-c", "cat /proc/$(cat /run/slurmctld.pid)/comm"]);
    assert_eq!(named, "slurmctld\n");
}
