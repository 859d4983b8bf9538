//! Which clusters confine their jobs, and what the controller then gives a job. Only a VM has the
//! cgroups to show that a node holds a job to that.

use std::fs;

use provision::batch::Want;
use testkit::eventually;

use super::lab::{Lab, wait};

fn setting(lab: &Lab, key: &str) -> String {
    let shown = lab.slurm.run(&["scontrol", "show", "config"]);
    let line = shown.lines().find(|it| it.split(' ').next() == Some(key));
    line.unwrap().split_once("= ").unwrap().1.to_owned()
}

#[test]
fn a_new_cluster_confines_and_jobs_that_ask_for_no_memory_share_a_node() {
    let mut lab = Lab::new();
    (lab.batch.confine, lab.settings.cpus) = (None, Some(4));
    // A node that is off to save power can be given jobs, and needs no slurmd.
    let asleep = "SuspendTime=600 SuspendProgram=/bin/true ResumeProgram=/bin/true";
    lab.batch.settings = asleep.split(' ').map(String::from).collect();
    (lab.batch.settings).push("NodeName=DEFAULT State=CLOUD".into());
    let error = lab.load().unwrap_err().to_string();
    assert!(error.contains("cgroup.conf is not ours"), "{error}");
    fs::remove_file(lab.slurm.path("cgroup.conf")).unwrap();
    lab.load().unwrap();
    assert_eq!(setting(&lab, "ProctrackType"), "proctrack/cgroup");
    for key in ["Cores", "RAMSpace", "SwapSpace", "Devices"] {
        assert_eq!(setting(&lab, &format!("Constrain{key}")), "yes");
    }
    for _ in 0..5 {
        (lab.slurm).run(&["sbatch", "-wn01", "-o/dev/null", "--wrap=true"]);
    }
    eventually("four jobs have the node", || {
        let placed = lab.slurm.run(&["squeue", "-h", "-tCF,R", "-o%m"]);
        (placed == "195M\n".repeat(4)).then_some(())
    });

    lab.names.push("n03");
    lab.load().unwrap();
    assert_eq!(setting(&lab, "ProctrackType"), "proctrack/cgroup");
}

#[test]
fn a_running_cluster_is_confined_only_when_asked_and_while_no_job_runs() {
    let (mut lab, slurmd) = Lab::running();
    lab.batch.confine = None;
    lab.names.push("n03");
    lab.load().unwrap();
    assert_eq!(setting(&lab, "ProctrackType"), "proctrack/linuxproc");

    lab.settle(&Want::InService);
    let job = ["sbatch", "-wn01", "-o/dev/null", "--wrap=sleep 900"];
    lab.slurm.run(&job);
    lab.until("the job starts", |node| node.has_jobs);
    fs::rename(lab.slurm.path("cgroup.conf"), lab.slurm.path("aside")).unwrap();
    lab.batch.confine = Some(true);
    let refused = wait(lab.scheduler().vet(&lab.files())).unwrap_err();
    for error in [refused, lab.load().unwrap_err()] {
        let error = format!("{error:#}");
        assert!(error.contains("only while no job runs"), "{error}");
    }
    assert_eq!(setting(&lab, "ProctrackType"), "proctrack/linuxproc");
    assert_eq!(lab.slurm.run(&["squeue", "-ho%T"]), "RUNNING\n");

    // Its saved state still has the job.
    lab.stop_controller();
    let error = format!("{:#}", lab.load().unwrap_err());
    assert!(error.contains("does not answer; start it"), "{error}");
    fs::copy(lab.slurm.path("aside"), lab.slurm.path("cgroup.conf")).unwrap();
    lab.restart_controller();
    lab.slurm.run(&["scancel", "1"]);
    lab.until("the job has ended", |node| !node.has_jobs);
    drop(slurmd);
    fs::remove_file(lab.slurm.path("cgroup.conf")).unwrap();
    wait(lab.scheduler().vet(&lab.files())).unwrap();
    lab.load().unwrap();
    assert_eq!(setting(&lab, "SelectTypeParameters"), "CR_CORE_MEMORY");
    let left = lab.slurm.run(&["scontrol", "show", "reservations"]);
    assert!(!left.contains("provision"), "{left}");
}
