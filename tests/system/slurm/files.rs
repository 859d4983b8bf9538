//! Writing the controller's files, and having it load them.

use std::fs;

use provision::batch::{self, Step};
use provision::inventory::Manage;

use super::lab::{Lab, held};

#[test]
fn a_controller_behind_ssh_is_sent_every_change() {
    let mut lab = Lab::new();
    // Like ssh, this joins its arguments and gives them to a shell.
    let ssh = lab.slurm.path("ssh");
    fs::write(&ssh, r#"exec sh -c "$*""#).unwrap();
    lab.batch
        .prefix
        .extend(["sh".into(), ssh.display().to_string()]);
    let copy = lab.slurm.path("copy");
    lab.batch.reload += &format!(" && cp $SLURM_CONF {}", copy.display());
    lab.install().unwrap();
    lab.measured.probed = vec!["ib".into()];
    lab.install().unwrap();
    assert_eq!(fs::read_to_string(copy).unwrap(), lab.text());
    assert_eq!(lab.settle(&held()), Step::Settled);
}

#[test]
fn an_include_file_is_reloaded_until_that_works_and_drift_is_seen() {
    let mut lab = Lab::new();
    let whole = lab.text();
    let ours = |line: &&str| line.starts_with("NodeName=");
    let site = whole.replace(whole.lines().find(ours).unwrap(), "Include nodes.conf");
    fs::write(&lab.batch.config, &site).unwrap();
    lab.batch.manage = Manage::Nodes;
    lab.batch.config = lab.slurm.path("nodes.conf");
    let drift = |lab: &Lab| {
        batch::Slurm::new(&lab.cluster(), &lab.batch)
            .drift(&lab.text())
            .unwrap()
    };

    let reload = std::mem::replace(&mut lab.batch.reload, "echo not now >&2; false".into());
    assert!(lab.install().unwrap_err().to_string().ends_with("not now"));
    assert!(drift(&lab).unwrap().contains("has not been loaded"));
    lab.batch.reload = reload;
    assert!(lab.install().unwrap());
    assert!(!lab.install().unwrap());
    assert_eq!(drift(&lab), None);
    let _slurmd = lab.boot();
    lab.assert_runs_jobs();

    fs::write(&lab.batch.config, lab.text() + "# mine\n").unwrap();
    assert!(drift(&lab).unwrap().contains("edited by someone else"));
    assert_eq!(
        fs::read_to_string(lab.slurm.path("slurm.conf")).unwrap(),
        site
    );
}

#[test]
fn a_slurm_conf_that_was_never_ours_is_left_alone() {
    let lab = Lab::new();
    fs::write(&lab.batch.config, "NodeName=theirs\n").unwrap();
    assert!(
        lab.install()
            .unwrap_err()
            .to_string()
            .contains("move it aside")
    );
    assert_eq!(fs::read(&lab.batch.config).unwrap(), b"NodeName=theirs\n");
}

#[test]
fn a_reconfigure_that_fails_does_not_restart_the_controller_again() {
    let mut lab = Lab::new();
    let working = lab.batch.prefix.clone();
    let refuse = r#"case "$*" in *reconfigure) exit 1 ;; esac; exec "$@""#;
    (lab.batch.prefix).splice(..0, ["sh", "-c", refuse, "sh"].map(String::from));
    assert!(lab.install().is_err());
    (lab.batch.prefix, lab.batch.reload) = (working, "false".into());
    assert!(lab.install().unwrap());
}

#[test]
fn a_restart_opens_no_partition_of_the_sites_own_file_and_a_clash_is_refused() {
    let mut lab = Lab::new();
    lab.batch.manage = Manage::Nodes;
    lab.batch.config = lab.slurm.path("nodes.conf");
    fs::write(&lab.batch.config, "").unwrap();
    (lab.slurm).start_as_the_sites_own("NodeName=n03 NodeAddr=10.0.0.13\nInclude nodes.conf");
    let sinfo = |lab: &Lab| lab.slurm.run(&["sinfo", "-ho%a %N"]);
    sinfo(&lab);
    (lab.slurm).run(&["scontrol", "update", "PartitionName=all", "State=DOWN"]);
    fs::remove_file(&lab.batch.config).unwrap();
    lab.install().unwrap();
    assert_eq!(sinfo(&lab), "down n[01-03]\n");

    lab.names.push("n03");
    let error = lab.install().unwrap_err().to_string();
    assert!(error.contains("Duplicated NodeName n03"), "{error}");
    assert_eq!(sinfo(&lab), "down n[01-03]\n");
}
