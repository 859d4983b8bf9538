//! A real controller and one node, driven through the library.

use std::sync::Arc;

use provision::batch::{self, BatchFile, BatchNode, Measured, Scheduler, Step, Want};
use provision::inventory::{
    Batch, BatchKind, Cluster, Manage, Network, Node, Secret, Settings, Site,
};
use provision::render::Templates;
use testkit::{Background, Netns, Slurm, SlurmVersion, eventually};

pub const HEAD: &str = "10.0.0.1";

/// A controller, and a network for `n01`.
pub struct Lab {
    pub slurm: Slurm,
    pub wire: Netns,
    pub batch: Batch,
    pub names: Vec<&'static str>,
    pub settings: Settings,
    pub measured: Measured,
}

pub fn wait<T>(work: impl Future<Output = T>) -> T {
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
    pub fn new() -> Self {
        Self::of_version(SlurmVersion::chosen())
    }

    pub fn of_version(version: SlurmVersion) -> Self {
        let (head, wire) = (Netns::new(), Netns::new());
        head.connect("eth0", &wire, "eth0");
        head.ip("address add 10.0.0.1/24 dev eth0");
        // Where a site's own configuration has the controller.
        head.ip("address add 192.0.2.1/24 dev eth0");
        wire.ip("address add 10.0.0.11/24 dev eth0");
        let slurm = Slurm::of_version(&head, version);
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
    pub fn running() -> (Self, Background) {
        let lab = Self::new();
        lab.install().unwrap();
        let slurmd = lab.boot();
        assert_eq!(lab.settle(&Want::InService), Step::Settled);
        (lab, slurmd)
    }

    pub fn cluster(&self) -> Cluster {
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

    pub fn text(&self) -> String {
        self.files().remove(0).text
    }

    pub fn files(&self) -> Vec<BatchFile> {
        let cluster = self.cluster();
        let templates = Templates::new(&Default::default()).unwrap();
        batch::render(&cluster, &templates, &|_| self.measured.clone()).unwrap()
    }

    /// A new one each time, as after a restart of the daemon.
    pub fn scheduler(&self) -> Box<dyn Scheduler> {
        batch::scheduler(&self.cluster()).unwrap()
    }

    pub fn install(&self) -> anyhow::Result<bool> {
        wait(
            batch::Slurm::new(&self.cluster(), &self.batch)
                .install_config(&self.text(), &Default::default()),
        )
    }

    /// Puts all the files in service, as far as running jobs allow.
    pub fn load(&self) -> anyhow::Result<()> {
        wait(self.scheduler().load(&self.files()))
    }

    /// As an admin would, with whatever files are there.
    pub fn restart_controller(&self) {
        self.slurm.run(&[
            "sh",
            "-c",
            &self.batch.reload.replace(&self.batch.prefix.join(" "), ""),
        ]);
    }

    pub fn stop_controller(&self) {
        let stop = "pid=$(cat /run/slurmctld.pid); kill $pid
            while grep -qsv ') Z ' /proc/$pid/stat; do sleep 0.1; done";
        self.slurm.run(&["sh", "-c", stop]);
    }

    pub fn boot(&self) -> Background {
        self.slurm.boot("n01", &self.wire, HEAD)
    }

    pub fn seen(&self) -> Option<BatchNode> {
        wait(self.scheduler().nodes()).unwrap().remove("n01")
    }

    pub fn until(&self, what: &str, holds: impl Fn(&BatchNode) -> bool) -> BatchNode {
        eventually(what, || self.seen().filter(&holds))
    }

    /// Takes the steps that the daemon would.
    pub fn settle(&self, want: &Want) -> Step {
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

    pub fn assert_runs_jobs(&self) {
        assert_eq!(self.settle(&Want::InService), Step::Settled);
        let job = ["srun", "--immediate=60", "-wn01", "hostname"];
        assert_eq!(self.slurm.run(&job), "n01\n");
    }

    pub fn admin(&self, state: &str, reason: &str) {
        let (state, reason) = (format!("State={state}"), format!("Reason={reason}"));
        (self.slurm).run(&["scontrol", "update", "NodeName=n01", &state, &reason]);
    }
}

pub fn held() -> Want {
    Want::Held("it's \"being\" installed; $(true) [a@b]".into())
}
