//! Draining and resuming nodes.

use provision::batch::{self, BatchNode, Step, Want};
use provision::inventory::Manage;
use testkit::{Slurm, eventually};

use super::lab::{HEAD, Lab, held, wait};

#[test]
fn a_drain_outlives_a_controller_restart_and_a_quick_reinstall_ends_in_service() {
    let (mut lab, slurmd) = Lab::running();
    assert_eq!(lab.settle(&held()), Step::Settled);
    lab.names.push("n03");
    assert!(lab.install().unwrap());
    lab.until("n01 registers again", |node| node.responding);
    assert_eq!(batch::step(&held(), lab.seen().as_ref()), Step::Settled);

    // The node reports before its slurmd starts, while Slurm has not yet missed the old one.
    Slurm::cut_power(slurmd);
    wait(lab.scheduler().resume(&["n01"])).unwrap();
    let step = batch::step(&Want::InService, lab.seen().as_ref());
    assert!(matches!(step, Step::Wait(_)), "{step:?}");
    let _slurmd = lab.boot();
    lab.assert_runs_jobs();
}

#[test]
fn a_node_that_rebooted_by_itself_is_resumed() {
    let (lab, slurmd) = Lab::running();
    Slurm::cut_power(slurmd);
    let _slurmd = lab.boot();
    let node = lab.until("Slurm sees the reboot", BatchNode::awaits_resume);
    assert_eq!(node.reason.unwrap(), "Node unexpectedly rebooted");
    lab.assert_runs_jobs();
}

#[test]
fn running_and_suspended_jobs_are_seen_and_outlive_a_drain_and_a_resume() {
    let (lab, _slurmd) = Lab::running();
    assert!(!lab.seen().unwrap().has_jobs);
    let job = ["sbatch", "-wn01", "-o/dev/null", "--wrap=sleep 300"];
    lab.slurm.run(&job);
    lab.until("the job starts", |node| node.has_jobs);
    // From 23.11 this starts a new controller, which has yet to hear from the node.
    lab.slurm.run(&["scontrol", "reconfigure"]);
    assert!(lab.seen().unwrap().has_jobs);
    lab.settle(&held());
    assert_eq!(lab.seen().unwrap().state, "draining");
    lab.slurm.run(&["scontrol", "suspend", "1"]);
    assert!(lab.seen().unwrap().has_jobs);
    assert_eq!(wait(lab.scheduler().jobs()).unwrap()["n01"], ["1"]);
    lab.settle(&Want::InService);
    assert_eq!(lab.slurm.run(&["squeue", "-h", "-o%T"]), "SUSPENDED\n");
}

#[test]
fn a_node_with_too_little_memory_is_refused_with_slurms_reason() {
    let mut lab = Lab::new();
    lab.settings.memory = Some(1 << 50);
    lab.install().unwrap();
    let _slurmd = lab.boot();
    let step = lab.settle(&Want::InService);
    assert!(
        matches!(&step, Step::Refused(why) if why.contains("Low RealMemory")),
        "{step:?}"
    );
}

#[test]
fn hardware_that_is_measured_after_slurmd_started_is_accepted() {
    let mut lab = Lab::new();
    (lab.settings.cpus, lab.settings.memory) = (None, None);
    lab.install().unwrap();
    lab.settle(&held());
    let _slurmd = lab.boot();
    lab.until("n01 registers", |node| node.responding);
    let cpus = std::thread::available_parallelism().unwrap().get();
    (lab.measured.cpus, lab.measured.memory) = (Some(cpus as u32), Some(1 << 30));
    assert!(lab.install().unwrap());
    lab.assert_runs_jobs();
}

#[test]
fn a_node_is_not_handed_over_until_slurm_knows_it_and_has_heard_from_it() {
    let mut lab = Lab::new();
    lab.names = vec!["other"];
    lab.install().unwrap();
    let step = |lab: &Lab| batch::step(&Want::InService, lab.seen().as_ref());
    assert!(matches!(step(&lab), Step::Wait(why) if why.contains("does not know")));
    let error = wait(lab.scheduler().drain(&["n01"], "install")).unwrap_err();
    assert_eq!(error.to_string(), "Slurm does not know n01");

    lab.names = vec!["n01"];
    lab.install().unwrap();
    assert!(matches!(step(&lab), Step::Wait(why) if why.contains("not registered")));
    let _slurmd = lab.slurm.boot("n01.cluster.test", &lab.wire, HEAD);
    assert_eq!(lab.settle(&Want::InService), Step::Settled);
    assert_eq!(lab.seen().unwrap().state, "idle");
}

#[test]
fn an_admins_drain_or_down_outlives_a_reinstall() {
    for state in ["DRAIN", "DOWN"] {
        let (lab, slurmd) = Lab::running();
        lab.admin(state, "bad DIMM");
        wait(lab.scheduler().drain(&["n01", "n02"], "install")).unwrap();
        let boot_time = || lab.slurm.run(&["scontrol", "show", "node", "n01"]);
        let boot_time = || boot_time().split("BootTime=").nth(1).unwrap()[..19].to_owned();
        let before = boot_time();
        Slurm::cut_power(slurmd);
        let _slurmd = lab.boot();
        eventually("n01 is back", || (boot_time() != before).then_some(()));
        wait(lab.scheduler().resume(&["n01"])).unwrap();
        let node = lab.seen().unwrap();
        assert_eq!(node.reason.unwrap(), "bad DIMM");
        assert!(["drained", "down"].contains(&&*node.state));
    }
}

#[test]
fn an_observed_slurm_is_never_changed() {
    let mut lab = Lab::new();
    lab.install().unwrap();
    lab.batch.manage = Manage::Observe;
    assert!(lab.install().is_err());
    assert!(wait(lab.scheduler().drain(&["n01"], "install")).is_err());
    assert!(!lab.seen().unwrap().drained);
}

#[test]
fn nodes_are_found_and_drained_however_slurm_spells_them() {
    let mut lab = Lab::new();
    lab.names = vec!["n01", "n02", "n03", "n04", "n05", "n06", "n07"];
    lab.settings.system = None;
    lab.batch.manage = Manage::Nodes;
    // A node that is off to save power can be given a job, and needs no slurmd.
    lab.slurm.start_as_the_sites_own(
        "SuspendTime=600\nSuspendProgram=/bin/true\nResumeProgram=/bin/true\n\
         PrivateData=cloud\nNodeName=DEFAULT State=CLOUD\n\
         NodeName=N01\nNodeName=n02.Cluster.test\nNodeName=third NodeHostname=n03\n\
         NodeName=fourth NodeAddr=10.0.0.14\nNodeName=n05.campus.test\n\
         NodeName=n06\nNodeName=sixth NodeAddr=10.0.0.16\n\
         NodeName=n07\nNodeName=n07.campus.test",
    );
    let nodes = || wait(lab.scheduler().nodes()).unwrap();
    eventually("Slurm answers", || wait(lab.scheduler().nodes()).ok());
    assert!(lab.names.iter().all(|name| !nodes()[*name].has_jobs));
    let theirs = "N01,n02.Cluster.test,third,fourth,n05.campus.test,sixth,n07.campus.test";
    (lab.slurm).run(&["sbatch", "-w", theirs, "-o/dev/null", "--wrap=true"]);
    eventually("the job starts", || nodes()["n01"].has_jobs.then_some(()));
    let (seen, jobs) = (nodes(), wait(lab.scheduler().jobs()).unwrap());
    for name in &lab.names {
        assert!(seen[*name].has_jobs && jobs[*name] == ["1"], "{name}");
    }

    // The namesake of n07 may be someone else's machine.
    wait(lab.scheduler().drain(&lab.names, "install")).unwrap();
    let open = ["sinfo", "--all", "-hN", "-o%N %E"];
    let open = lab.slurm.run(&open);
    let open = Vec::from_iter(
        open.lines()
            .filter(|it| !it.ends_with("provision: install")),
    );
    assert_eq!(open, ["n07.campus.test none"]);
}
