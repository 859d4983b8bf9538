//! Machines whose agents do as the head says, each with a network of its own and, if the site has
//! Slurm, a real slurmd.

use serde_json::Value;
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT, PROTOCOL_URL};
use testkit::simulators::redfish::Bmc;
use testkit::{Background, Netns, Slurm, eventually};

/// Runs an errand's script, and returns what it printed.
pub type Shell = Box<dyn Fn(&Netns, &str) -> String>;

pub struct Machine {
    slurmd: Option<Background>,
    pub network: Netns,
    number: u8,
    /// The port that it boots from.
    pub mac: [u8; 6],
    pub key: String,
    pub boots: u32,
    /// Whether the network is first in its boot order.
    pub netboots: bool,
    pub report: String,
    pub shell: Option<Shell>,
}

pub struct Lab {
    pub machines: Vec<Machine>,
    pub head: Head,
    pub slurm: Option<Slurm>,
    /// The check fails on a machine that starts this build.
    pub bad_image: String,
    /// By machine, its manager, if the test has given them any.
    pub bmcs: Vec<Bmc>,
}

impl Machine {
    fn name(&self) -> String {
        format!("n{:02}", self.number)
    }

    pub fn post(&self, route: &str, fields: &str) -> String {
        let body = format!("key {}\nboot {}\n{fields}", self.key, self.boots);
        let url = format!("{PROTOCOL_URL}/{route}");
        let (status, text) = Blade::new(&self.network, self.number).as_user(&url, Some(&body));
        assert_eq!(status, 200, "{route}: {text}");
        text
    }

    /// One round of its agent. Returns whether it was told to reboot.
    pub fn greet(&self) -> bool {
        let script = self.post("hello", "");
        let is_errand = script.starts_with("ATTEMPT=");
        match &self.shell {
            Some(shell) if is_errand => drop(self.post("report", &shell(&self.network, &script))),
            _ if script.contains("report_hardware") => drop(self.post("report", &self.report)),
            _ => {}
        }
        is_errand && script.contains("$(reboot ")
    }
}

impl Lab {
    /// With `n01` to `n03` ready. `edit` is given the inventory.
    pub fn new(with_slurm: bool, edit: impl FnOnce(&Head, String) -> String) -> Self {
        let mut lab = Self::declared(3, with_slurm, edit);
        lab.head.run("install n[01-03] --yes --no-power");
        (0..3).for_each(|at| lab.boot(at));
        for name in ["n01", "n02", "n03"] {
            lab.head.reaches(name, "ready", "");
        }
        lab
    }

    /// With so many machines, none of them installed.
    pub fn declared(
        count: u8,
        with_slurm: bool,
        edit: impl FnOnce(&Head, String) -> String,
    ) -> Self {
        let mut head = Head::stopped(SITE);
        head.nodes.ip("address flush dev eth0");
        head.nodes.ip("link add switch up type bridge");
        head.nodes.ip("link set eth0 master switch");
        let machine = |number: u8| {
            let (network, port) = (Netns::new(), format!("port{number}"));
            head.nodes.connect(&port, &network, "eth0");
            head.nodes.ip(&format!("link set {port} master switch"));
            network.ip(&format!("address add 192.0.2.1{number}/24 dev eth0"));
            Machine {
                slurmd: None,
                mac: Blade::new(&network, number).mac,
                network,
                number,
                key: String::new(),
                boots: 0,
                netboots: true,
                report: GOOD_REPORT.into(),
                shell: None,
            }
        };
        let machines = Vec::from_iter((1..=count).map(machine));
        let slurm = with_slurm.then(|| Slurm::new(&head.network));
        let site = SITE.to_owned() + &slurm.as_ref().map(Slurm::yaml).unwrap_or_default();
        head.write("site.yaml", edit(&head, site));
        head.start();
        if with_slurm {
            eventually("Slurm answers", || {
                head.node("n01")["batch"].as_object().map(drop)
            });
        }
        Self {
            machines,
            head,
            slurm,
            bad_image: String::new(),
            bmcs: Vec::new(),
        }
    }

    /// From whatever it is doing to its first report.
    pub fn boot(&mut self, at: usize) {
        let machine = &mut self.machines[at];
        let name = machine.name();
        if let Some(slurm) = &self.slurm {
            let jobs = slurm.run(&["squeue", "--noheader", "--nodelist", &name]);
            assert_eq!(jobs, "", "{name} was rebooted under a job");
        }
        machine.slurmd = None;
        machine.boots += 1;
        if let Some(mut service) = self.bmcs.get(at).map(Bmc::lock) {
            // Its first start is its manager's doing.
            if machine.boots > 1 {
                service.start();
            }
            machine.netboots = service.starts.last() == Some(&true);
        }
        let mut blade = Blade::new(&machine.network, machine.number);
        blade.mac = machine.mac;
        if machine.netboots && blade.boot_script().contains("provision.url=") {
            machine.key = blade.install();
            machine.report = match self.head.node(&name)["image"] == self.bad_image {
                true => GOOD_REPORT.replace("scratch 0", "scratch 1 no driver"),
                false => GOOD_REPORT.into(),
            };
        }
        machine.greet();
        let slurm = self.slurm.as_ref();
        machine.slurmd = slurm.map(|slurm| slurm.boot(&name, &machine.network, "192.0.2.1"));
    }

    /// Lets the agents work until `holds`.
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        eventually(what, || {
            for at in 0..self.machines.len() {
                if self.machines[at].greet() {
                    self.boot(at);
                }
            }
            std::thread::sleep(std::time::Duration::from_millis(150));
            holds(self).then_some(())
        });
    }

    /// Lets the agents work until the last rollout stands so, in the words of [`Self::standing`].
    pub fn reach(&mut self, standing: &str) {
        self.until(standing, |lab| lab.standing() == standing);
    }

    pub fn rollout(&self) -> Value {
        let mut all: Value = serde_json::from_str(&self.head.run("rollout status --json")).unwrap();
        all["rollouts"].as_array_mut().unwrap().pop().unwrap()
    }

    /// The last rollout's state and each node's stage, as in `running: done waiting`.
    pub fn standing(&self) -> String {
        let rollout = self.rollout();
        let nodes = rollout["nodes"].as_array().unwrap().iter();
        let stages = Vec::from_iter(nodes.map(|node| node["stage"].as_str().unwrap()));
        format!(
            "{}: {}",
            rollout["state"].as_str().unwrap(),
            stages.join(" ")
        )
    }

    pub fn boots(&self) -> Vec<u32> {
        self.machines.iter().map(|one| one.boots).collect()
    }

    pub fn admin(&self, words: &[&str]) -> String {
        self.slurm.as_ref().unwrap().run(words).trim().to_owned()
    }

    /// What Slurm shows for a node, in `sinfo`'s format.
    pub fn sinfo(&self, name: &str, format: &str) -> String {
        self.admin(&["sinfo", "-h", "-p", "main", "-n", name, "-o", format])
    }

    pub fn edit(&self, old: &str, new: &str) {
        let site = std::fs::read_to_string(self.head.path("site.yaml")).unwrap();
        assert!(site.contains(old), "the inventory has no `{old}`");
        self.head.apply(&site.replace(old, new));
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.head.command("rollout status").status();
        }
    }
}
