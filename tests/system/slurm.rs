//! The hand-off against a real slurmctld and slurmd.

use std::fs;
use std::sync::Arc;

use provision::batch::{self, BatchNode, Measured, Scheduler, Step, Want};
use provision::inventory::{
    Batch, BatchKind, Cluster, Manage, Network, Node, Secret, Settings, Site,
};
use provision::render::Templates;
use testkit::{Background, Netns, Slurm, eventually};

const HEAD: &str = "10.0.0.1";

/// A controller, and a network for `n01`.
struct Lab {
    slurm: Slurm,
    wire: Netns,
    batch: Batch,
    names: Vec<&'static str>,
    settings: Settings,
    measured: Measured,
}

fn wait<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(work)
}

/// What [`Slurm::yaml`] declares.
fn settings_for(slurm: &Slurm) -> Batch {
    Batch {
        domain: "cluster.test".into(),
        server: Some("head".into()),
        reload: slurm.reload(),
        config: slurm.path("slurm.conf"),
        prefix: slurm.prefix(),
        munge_key: Secret::File(slurm.path("munge.key")),
        confine: Some(false),
        ..Batch::new(BatchKind::Slurm, Manage::All)
    }
}

impl Lab {
    fn new() -> Self {
        let (head, wire) = (Netns::new(), Netns::new());
        head.connect("eth0", &wire, "eth0");
        head.ip("address add 10.0.0.1/24 dev eth0");
        // Where a site's own configuration has the controller.
        head.ip("address add 192.0.2.1/24 dev eth0");
        wire.ip("address add 10.0.0.11/24 dev eth0");
        let slurm = Slurm::new(&head);
        Self {
            batch: settings_for(&slurm),
            slurm,
            wire,
            names: vec!["n01", "n02"],
            settings: Settings {
                system: Some("debian".into()),
                cpus: Some(1),
                memory: Some(1 << 30),
                probes: [("ib".into(), "true".into())].into(),
                ..Settings::default()
            },
            measured: Measured::default(),
        }
    }

    /// With `n01` in service.
    fn running() -> (Self, Background) {
        let lab = Self::new();
        lab.install().unwrap();
        let slurmd = lab.boot();
        assert_eq!(lab.settle(&Want::InService), Step::Settled);
        (lab, slurmd)
    }

    fn cluster(&self) -> Cluster {
        let node = |(name, host): (&&str, u8)| Node {
            name: name.to_string(),
            address: [10, 0, 0, host].into(),
            macs: Vec::new(),
            aliases: Vec::new(),
            interfaces: Vec::new(),
            rack: None,
            chassis: None,
            slot: None,
            switch: None,
            manager: None,
            profile: None,
            settings: Arc::new(self.settings.clone()),
        };
        let site = Site {
            name: "test".into(),
            networks: vec![Network {
                subnet: "10.0.0.0/24".parse().unwrap(),
                head: HEAD.parse().ok(),
                ..Network::default()
            }],
            batch: Some(self.batch.clone()),
            ..Site::default()
        };
        Cluster::new(site, self.names.iter().zip(11..).map(node).collect())
    }

    fn text(&self) -> String {
        let cluster = self.cluster();
        let templates = Templates::new(&Default::default()).unwrap();
        let rendered = batch::render(&cluster, &templates, &|_| self.measured.clone());
        rendered.unwrap().remove(0).text
    }

    /// A new one each time, as after a restart of the daemon.
    fn scheduler(&self) -> Box<dyn Scheduler> {
        batch::scheduler(&self.cluster()).unwrap()
    }

    fn install(&self) -> anyhow::Result<bool> {
        wait(
            batch::Slurm::new(&self.cluster(), &self.batch)
                .install_config(&self.text(), &Default::default()),
        )
    }

    fn boot(&self) -> Background {
        self.slurm.boot("n01", &self.wire, HEAD)
    }

    fn seen(&self) -> Option<BatchNode> {
        wait(self.scheduler().nodes()).unwrap().remove("n01")
    }

    fn until(&self, what: &str, holds: impl Fn(&BatchNode) -> bool) -> BatchNode {
        eventually(what, || self.seen().filter(&holds))
    }

    /// Takes the steps that the daemon would.
    fn settle(&self, want: &Want) -> Step {
        eventually("n01 settles", || {
            match batch::step(want, self.seen().as_ref()) {
                Step::Drain(reason) => wait(self.scheduler().drain(&["n01"], &reason)).unwrap(),
                Step::Resume => wait(self.scheduler().resume(&["n01"])).unwrap(),
                Step::Wait(_) => {}
                end => return Some(end),
            }
            None
        })
    }

    fn assert_runs_jobs(&self) {
        assert_eq!(self.settle(&Want::InService), Step::Settled);
        let job = ["srun", "--immediate=60", "-wn01", "hostname"];
        assert_eq!(self.slurm.run(&job), "n01\n");
    }

    fn admin(&self, state: &str, reason: &str) {
        let (state, reason) = (format!("State={state}"), format!("Reason={reason}"));
        (self.slurm).run(&["scontrol", "update", "NodeName=n01", &state, &reason]);
    }
}

fn held() -> Want {
    Want::Held("it's \"being\" installed; $(true) [a@b]".into())
}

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
fn a_held_node_is_refused_until_its_declaration_is_corrected() {
    let mut lab = Lab::new();
    lab.settings.memory = Some(1 << 50);
    lab.install().unwrap();
    lab.settle(&held());
    let _slurmd = lab.boot();
    let step = lab.settle(&Want::InService);
    assert!(
        matches!(&step, Step::Refused(why) if why.contains("too little memory")),
        "{step:?}"
    );
    lab.settings.memory = Some(1 << 30);
    lab.install().unwrap();
    lab.until("n01 is valid", |node| node.state != "invalid");
    lab.assert_runs_jobs();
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
fn an_admins_drain_outlives_an_invalid_registration() {
    let (mut lab, _slurmd) = Lab::running();
    lab.admin("DRAIN", "bad DIMM");
    lab.settings.memory = Some(1 << 50);
    lab.install().unwrap();
    lab.until("Slurm refuses n01", |node| node.state == "invalid");
    lab.settings.memory = Some(1 << 30);
    lab.install().unwrap();
    lab.until("n01 registers", |n| n.responding && n.state != "invalid");
    lab.settle(&Want::InService);
    assert_eq!(lab.seen().unwrap().reason.unwrap(), "bad DIMM");
}

#[test]
fn a_probed_feature_needs_no_restart() {
    let (mut lab, _slurmd) = Lab::running();
    lab.batch.reload = "false".into();
    lab.measured.probed = vec!["ib".into()];
    assert!(lab.install().unwrap());
    let job = ["srun", "--immediate=60", "-Cib", "-wn01", "hostname"];
    assert_eq!(lab.slurm.run(&job), "n01\n");
}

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
fn an_observed_slurm_is_never_changed() {
    let mut lab = Lab::new();
    lab.install().unwrap();
    lab.batch.manage = Manage::Observe;
    assert!(lab.install().is_err());
    assert!(wait(lab.scheduler().drain(&["n01"], "install")).is_err());
    assert!(!lab.seen().unwrap().drained);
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
