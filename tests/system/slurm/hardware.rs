//! Sockets, cores and GPUs, which reach Slurm only while their node has no job.

use std::fs;

use provision::batch::Want;
use provision::inventory::{Gpus, Manage};
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::{Slurm, eventually};

use super::lab::Lab;

/// Lets a slurmd on this machine pass for any hardware.
const ANY_HARDWARE: &str = "SlurmdParameters=config_overrides";
const FLAT: &str = "8:1:1\n";
const REAL: &str = "2:2:2\n";

/// A node's sockets, cores and threads.
fn shape(slurm: &Slurm, node: &str) -> String {
    slurm.run(&["sinfo", "-hN", "-n", node, "-o%z"])
}

fn start_job(slurm: &Slurm, options: &[&str]) {
    let sbatch = ["sbatch", "-wn01", "-o/dev/null", "--wrap=sleep 900"];
    slurm.run(&[&sbatch, options].concat());
    eventually("the job runs", || runs_job(slurm).then_some(()));
}

/// Whether there is one job, which is on its first run.
fn runs_job(slurm: &Slurm) -> bool {
    let jobs = slurm.run(&["scontrol", "show", "jobs"]);
    jobs.contains("JobState=RUNNING") && jobs.contains("Restarts=0")
}

fn end_job(slurm: &Slurm) {
    slurm.run(&["scancel", "--user=root"]);
    eventually("the job has ended", || {
        slurm.run(&["squeue", "-h"]).is_empty().then_some(())
    });
}

/// Eight CPUs in a file that says no more of them, and a report that does.
fn flat_lab() -> Lab {
    let mut lab = Lab::new();
    lab.batch.settings = vec![ANY_HARDWARE.into()];
    (lab.settings.cpus, lab.measured.cpus) = (None, Some(8));
    lab
}

fn measure(lab: &mut Lab) {
    (lab.measured.sockets, lab.measured.cores) = (Some(2), Some(4));
}

#[test]
fn a_job_outlives_the_upgrade_that_brings_its_nodes_topology() {
    let mut head = Head::stopped(SITE);
    head.nodes.ip("address del 192.0.2.12/24 dev eth0");
    head.nodes.ip("address del 192.0.2.13/24 dev eth0");
    let slurm = Slurm::new(&head.network);
    let batch = (slurm.yaml()).replace("[\"Slurmd", &format!("[{ANY_HARDWARE:?},\"Slurmd"));
    head.write("site.yaml", SITE.replace("cpus: 1", "cpus: 8") + &batch);
    head.start();
    head.run("batch apply");
    head.run("install n01 --yes");
    let (n01, old) = (Blade::new(&head.nodes, 1), format!("cpus 8\n{GOOD_REPORT}"));
    let key = n01.install();
    n01.report_in(&key, "one", &old);
    let _slurmd = slurm.boot("n01", &head.nodes, "192.0.2.1");
    head.reaches("n01", "ready", "");
    assert_eq!(shape(&slurm, "n01"), FLAT);
    start_job(&slurm, &[]);

    // The inventory no longer confines by choice, as one that an earlier release served.
    let site = SITE.replace("cpus: 1", "cpus: 8") + &batch.replace("\"confine\":false,", "");
    head.apply(&site.replace("scratch: mountpoint", "scratch: /bin/mountpoint"));
    n01.report_in(&key, "one", &format!("sockets 2\ncores 4\n{old}"));
    eventually("status says what waits", || {
        (head.warnings().contains("old CPUs or GPUs of n01,")).then_some(())
    });
    assert!(head.warnings().contains("set `batch.confine`"));
    assert!(head.run("batch plan").contains(" Sockets=2 "));
    let said = head.messages("batch apply", 1);
    assert!(said.contains("differs for nodes that have jobs"), "{said}");
    assert!(runs_job(&slurm) && shape(&slurm, "n01") == FLAT);
    assert!(
        !slurm
            .run(&["scontrol", "show", "config"])
            .contains("/cgroup\n")
    );

    end_job(&slurm);
    eventually("Slurm has the topology", || {
        let is_done = head.warnings().lines().count() == 1;
        (is_done && shape(&slurm, "n01") == REAL).then_some(())
    });
    head.run("batch apply");
    let job = ["srun", "--immediate=60", "-wn01", "hostname"];
    assert_eq!(slurm.run(&job), "n01\n");
}

#[test]
fn only_a_node_with_a_job_waits_and_all_do_while_the_controller_is_away() {
    let mut lab = flat_lab();
    lab.load().unwrap();
    let _slurmd = lab.boot();
    lab.settle(&Want::InService);
    start_job(&lab.slurm, &[]);
    measure(&mut lab);
    let error = lab.install().unwrap_err().to_string();
    assert!(error.contains("would end the jobs on n01"), "{error}");

    // A new node makes us start the controller, whose jobs we cannot see.
    lab.stop_controller();
    lab.names.push("n03");
    lab.load().unwrap();
    let shapes = |lab: &Lab| ["n01", "n02", "n03"].map(|node| shape(&lab.slurm, node));
    assert_eq!(shapes(&lab), [FLAT, FLAT, REAL]);
    lab.measured.probed = vec!["ib".into()];
    lab.load().unwrap();
    assert_eq!(shapes(&lab), [FLAT, REAL, REAL]);
    assert_eq!(lab.slurm.run(&["sinfo", "-h", "-nn01", "-o%f"]), "ib\n");
    assert!(runs_job(&lab.slurm));

    lab.slurm.run(&["scontrol", "suspend", "1"]);
    lab.load().unwrap();
    lab.slurm.run(&["scontrol", "resume", "1"]);
    assert!(runs_job(&lab.slurm) && shapes(&lab)[0] == FLAT);

    // This is what the job was spared.
    fs::write(&lab.batch.config, lab.text()).unwrap();
    lab.restart_controller();
    eventually("Slurm aborts the job", || {
        let log = fs::read_to_string(lab.slurm.path("slurmctld.log")).unwrap();
        log.contains("change in socket/core").then_some(())
    });
}

#[test]
fn no_job_starts_on_a_node_between_the_look_at_it_and_its_change() {
    let mut lab = flat_lab();
    lab.load().unwrap();
    let _slurmd = lab.boot();
    lab.settle(&Want::InService);
    // Just before the controller reads the new file, a user submits, and the scheduler has time.
    let (script, once) = (lab.slurm.path("late"), lab.slurm.path("once"));
    let late = format!(
        "mkdir {once:?} && sbatch -wn01 -o/dev/null --wrap='sleep 900' && sleep 4 && squeue -ho%T >{once:?}/state"
    );
    let before = format!("case $* in *reconfigure | *slurmctld*) {late} ;; esac; exec \"$@\"");
    fs::write(&script, before).unwrap();
    let plain = lab.batch.prefix.join(" ");
    (lab.batch.prefix).extend(["sh".into(), script.display().to_string()]);
    lab.batch.reload = (lab.batch.reload).replace(&plain, &lab.batch.prefix.join(" "));
    measure(&mut lab);
    lab.load().unwrap();
    assert_eq!(fs::read_to_string(once.join("state")).unwrap(), "PENDING\n");
    assert_eq!(shape(&lab.slurm, "n01"), REAL);
    eventually("the job runs", || runs_job(&lab.slurm).then_some(()));
}

#[test]
fn a_node_that_moves_from_the_sites_file_to_ours_keeps_its_job() {
    let mut lab = flat_lab();
    lab.batch.manage = Manage::Nodes;
    lab.batch.config = lab.slurm.path("nodes.conf");
    let theirs = "NodeName=n01 NodeAddr=10.0.0.11 Sockets=2 CoresPerSocket=2 ThreadsPerCore=2";
    let more = format!("{ANY_HARDWARE}\nSelectType=select/cons_tres\n{theirs}");
    lab.slurm.start_as_the_sites_own(&more);
    lab.wire.ip("route add default dev eth0");
    let _slurmd = lab.boot();
    start_job(&lab.slurm, &[]);
    let conf = lab.slurm.path("slurm.conf");
    let text = fs::read_to_string(&conf).unwrap();
    fs::write(&conf, text.replace(theirs, "Include nodes.conf")).unwrap();
    lab.load().unwrap();
    assert!(runs_job(&lab.slurm));
    assert_eq!(["n01", "n02"].map(|it| shape(&lab.slurm, it)), [REAL, FLAT]);
}

#[test]
fn gpus_of_either_vendor_reach_jobs_and_change_only_after_them() {
    let mut lab = Lab::new();
    // Devices of the right names, which are all /dev/null.
    let devices = "mkdir -p /run/dev/dri /run/dev/shm; cd /run/dev; cp -a /dev/null /dev/zero /dev/urandom /dev/fd .
        for name in nvidia0 nvidia1 dri/renderD128 dri/renderD136; do mknod $name c 1 3; done
        mount --bind /run/dev /dev";
    lab.slurm.run(&["sh", "-ec", devices]);
    let gpus = |kind: &str, count| {
        let kind = Some(kind.into());
        Some(Gpus { kind, count })
    };
    lab.settings.gpus = gpus("h100", 1);
    lab.load().unwrap();
    let _slurmd = lab.boot();
    lab.settle(&Want::InService);
    let given = |lab: &Lab, gres: &str| {
        let show = "echo cuda=$CUDA_VISIBLE_DEVICES rocr=$ROCR_VISIBLE_DEVICES";
        (lab.slurm).run(&["srun", "--immediate=60", "-wn01", gres, "sh", "-c", show])
    };
    assert!(given(&lab, "--gres=gpu:h100:1").starts_with("cuda=0 "));
    start_job(&lab.slurm, &["--gres=gpu:h100:1"]);

    let amd = ["/dev/dri/renderD128", "/dev/dri/renderD136"];
    (lab.settings.gpus, lab.measured.gpus) = (gpus("mi300x", 2), amd.map(String::from).into());
    let gres = |lab: &Lab| lab.slurm.run(&["sinfo", "-hN", "-o%N %G"]);
    lab.load().unwrap();
    assert_eq!(gres(&lab), "n01 gpu:h100:1\nn02 gpu:mi300x:2\n");
    let wanted = lab.settings.gpus.take();
    lab.load().unwrap();
    assert!(gres(&lab).starts_with("n01 gpu:h100:1\n"));
    assert!(runs_job(&lab.slurm));

    end_job(&lab.slurm);
    lab.settings.gpus = wanted;
    lab.load().unwrap();
    eventually("n01 has its new GPUs", || {
        lab.settle(&Want::InService);
        gres(&lab).starts_with("n01 gpu:mi300x:2\n").then_some(())
    });
    assert_eq!(given(&lab, "--gres=gpu:mi300x:2"), "cuda= rocr=0,1\n");

    lab.until("the job has ended", |node| !node.has_jobs);
    lab.settings.gpus = None;
    lab.load().unwrap();
    eventually("n01 has no GPUs", || {
        gres(&lab).starts_with("n01 (null)\n").then_some(())
    });
    lab.assert_runs_jobs();
}

#[test]
fn attributes_reach_the_node() {
    let mut lab = Lab::new();
    let attributes = [("Weight", "7"), ("TmpDisk", "1"), ("gres", "nvme:100")];
    lab.settings.batch_attributes = attributes.map(|(k, v)| (k.into(), v.into())).into();
    lab.load().unwrap();
    let _slurmd = lab.boot();
    lab.settle(&Want::InService);
    let shown = lab.slurm.run(&["sinfo", "-h", "-nn01", "-o%w %d %G"]);
    assert_eq!(shown, "7 1 nvme:100\n");
    let job = [
        "srun",
        "--immediate=60",
        "-wn01",
        "--gres=nvme:60",
        "hostname",
    ];
    assert_eq!(lab.slurm.run(&job), "n01\n");
}

#[test]
fn our_first_file_waits_for_the_jobs_of_a_controller_that_ran_with_another() {
    let lab = Lab::new();
    (lab.slurm).start_as_the_sites_own("NodeName=n01 NodeAddr=10.0.0.11");
    lab.wire.ip("route add default dev eth0");
    let _slurmd = lab.boot();
    start_job(&lab.slurm, &[]);
    let (conf, aside) = (&lab.batch.config, lab.slurm.path("aside"));
    fs::rename(conf, &aside).unwrap();
    let error = format!("{:#}", lab.load().unwrap_err());
    assert!(
        error.contains("another slurm.conf and has 1 job"),
        "{error}"
    );
    fs::rename(aside, conf).unwrap();
    assert!(runs_job(&lab.slurm));
}

#[test]
fn a_node_that_slurm_refused_during_its_change_returns_by_itself() {
    let mut head = Head::stopped(SITE);
    head.nodes.ip("address del 192.0.2.12/24 dev eth0");
    head.nodes.ip("address del 192.0.2.13/24 dev eth0");
    let slurm = Slurm::new(&head.network);
    let site = SITE.to_owned() + &slurm.yaml();
    head.write("site.yaml", &site);
    head.start();
    head.run("batch apply");
    let _slurmd = slurm.boot("n01", &head.nodes, "192.0.2.1");
    let reaches = |state: &str| {
        eventually(&format!("Slurm shows n01 as {state}"), || {
            (head.node("n01")["batch"]["state"] == state).then_some(())
        })
    };
    reaches("idle");
    // Like a slurmd with its old file, it registers with less than the controller expects.
    let too_large = "cpus: 2\n    batch_attributes: {TmpDisk: 4000000000}";
    head.apply(&site.replace("cpus: 1", too_large));
    reaches("invalid");
    head.apply(&site.replace("cpus: 1", "cpus: 1\n    features: [mended]"));
    reaches("idle");
    eventually("it is forgotten", || {
        (!slurm.path("slurm.conf.changed").exists()).then_some(())
    });
}
