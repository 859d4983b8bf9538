//! The daemon keeps track of who holds a node, also where Slurm loses or keeps a reason.

use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::{Background, Slurm, eventually};

struct Site {
    head: Head,
    slurm: Slurm,
    key: String,
}

impl Site {
    /// With `n01` ready. It claims more memory than its slurmd will find.
    fn running() -> (Self, Background) {
        let mut head = Head::stopped(SITE);
        // n01's slurmd would answer for the other two.
        head.nodes.ip("address del 192.0.2.12/24 dev eth0");
        head.nodes.ip("address del 192.0.2.13/24 dev eth0");
        let slurm = Slurm::new(&head.network);
        head.write("site.yaml", format!("{SITE}{}", slurm.yaml()));
        head.start();
        eventually("Slurm answers", || {
            head.node("n01")["batch"].is_object().then_some(())
        });
        head.run("install n01 --yes");
        let key = Blade::new(&head.nodes, 1).install();
        let site = Self { head, slurm, key };
        let slurmd = site.boot("boot-1");
        site.head.reaches("n01", "ready", "");
        (site, slurmd)
    }

    fn boot(&self, id: &str) -> Background {
        let report = GOOD_REPORT.replace("1000000", &(8u64 << 30).to_string());
        Blade::new(&self.head.nodes, 1).report_in(&self.key, id, &report);
        self.slurm.boot("n01", &self.head.nodes, "192.0.2.1")
    }

    fn declare_memory(&self, size: &str) {
        let site = SITE.replace("memory: 1GiB", &format!("memory: {size}"));
        self.head.apply(&(site + &self.slurm.yaml()));
    }

    fn admin(&self, change: &[&str]) {
        (self.slurm).run(&[&["scontrol", "update", "NodeName=n01"], change].concat());
    }

    /// Waits until `status` has this state, and this reason unless it is `None`.
    fn shows(&self, state: &str, reason: Option<&str>) {
        eventually(&format!("n01 is {state}, for {reason:?}"), || {
            let batch = self.head.node("n01")["batch"].take();
            let has_reason = |it| batch["reason"].as_str().unwrap_or_default() == it;
            (batch["state"] == state && reason.is_none_or(has_reason)).then_some(())
        });
    }

    fn assert_runs_jobs(&self) {
        self.shows("idle", Some(""));
        let job = ["srun", "--immediate=60", "-wn01", "hostname"];
        assert_eq!(self.slurm.run(&job), "n01\n");
    }
}

#[test]
fn a_node_that_we_held_returns_by_itself_once_slurm_accepts_it() {
    let (mut site, _slurmd) = Site::running();
    site.head.run("drain n01 --reason memory");
    site.declare_memory("8TiB");
    site.shows("invalid", None);
    site.head.messages("resume n01", 1);
    site.head.stop();
    site.head.start();
    site.declare_memory("1GiB");
    site.assert_runs_jobs();
}

#[test]
fn a_node_that_we_held_returns_by_itself_once_its_gpus_are_as_declared() {
    let (site, _slurmd) = Site::running();
    site.head.run("drain n01 --reason GPUs");
    let gpus = r#""settings":["GresTypes=gpu","NodeName=DEFAULT Gres=gpu:1","#;
    let batch = site.slurm.yaml().replace(r#""settings":["#, gpus);
    site.head.apply(&format!("{SITE}{batch}"));
    site.shows("invalid", None);
    site.head.messages("resume n01", 1);
    site.declare_memory("1GiB");
    site.assert_runs_jobs();
}

#[test]
fn an_admins_drain_over_ours_outlives_a_refusal_with_its_reason() {
    let (site, _slurmd) = Site::running();
    site.head.run("drain n01 --reason memory");
    site.admin(&["State=DRAIN", "Reason=bad DIMM"]);
    site.shows("drained", Some("bad DIMM"));
    site.declare_memory("8TiB");
    site.shows("invalid", None);
    site.head.messages("resume n01", 1);
    site.declare_memory("1GiB");
    site.shows("drained", Some("bad DIMM"));
    site.head.messages("resume n01", 1);
    site.head.is_diagnosed("n01", "drained");
}

#[test]
fn a_drain_that_an_admin_ended_does_not_keep_a_node_out_after_a_reboot() {
    let (site, slurmd) = Site::running();
    site.admin(&["State=DRAIN", "Reason=fan"]);
    site.shows("drained", Some("fan"));
    site.admin(&["State=RESUME"]);
    site.shows("idle", None);
    Slurm::cut_power(slurmd);
    let _slurmd = site.slurm.boot("n01", &site.head.nodes, "192.0.2.1");
    site.shows("down", Some("Node unexpectedly rebooted"));
    Blade::new(&site.head.nodes, 1).report_in(&site.key, "boot-2", GOOD_REPORT);
    site.assert_runs_jobs();
}
