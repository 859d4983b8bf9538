//! Rollouts on two diskless blades that have no managers, under a real job.

use std::fs;
use std::process::{Command, Stdio};

use provision::image::Images;
use serde_json::Value;
use testkit::{Background, succeed};

use crate::rehearsal::{Kept, SMALL, rehearse, state, wait_until};

const JOB: &str = "until [ -e /tmp/finish ]; do sleep 5; done";
const RENEW: &str = "apt-get update >&2; apt-get install -y acl >&2
    head -c 20M /dev/zero >/etc/renewed; setfacl -m u:7:rw /etc/renewed";

/// A build that a script has changed. It is removed again, so that no other test takes it for the newest.
struct Derived(String);

impl Derived {
    fn new(parent: &str, script: &str) -> Self {
        let mut shell = Command::new(env!("CARGO_BIN_EXE_provision"));
        shell
            .arg("--state")
            .arg(state())
            .args(["--inventory", SMALL]);
        shell.args([
            "image",
            "shell",
            &format!("base@{parent}"),
            "--",
            "sh",
            "-ec",
            script,
        ]);
        let printed = succeed(shell.stdin(Stdio::null()));
        Self(printed.trim().strip_prefix("base@").unwrap().to_owned())
    }
}

impl Drop for Derived {
    fn drop(&mut self) {
        let images = Images::new(&state());
        for build in images
            .list()
            .unwrap()
            .iter()
            .filter(|one| one.hash == self.0)
        {
            images.remove(build).unwrap();
        }
    }
}

fn json(lab: &Kept, command: &[&str]) -> Value {
    serde_json::from_str(&lab.run(&[&["provision"], command, &["--json"]].concat())).unwrap()
}

fn image_of(lab: &Kept, name: &str) -> String {
    let status = json(lab, &["status", name]);
    status["nodes"][0]["image"].as_str().unwrap().to_owned()
}

/// The lab's inventory pins its build.
fn roll_out(lab: &Kept, image: &Derived) {
    let pin = format!(
        r#"sed -i 's/"base@[0-9a-f]*"/"base@{}"/' "$PROVISION_INVENTORY"/lab.yaml"#,
        image.0
    );
    lab.run(&["sh", "-c", &pin]);
    lab.run(&["provision", "apply"]);
    let start = ["rollout", "start", "n[01-02]", "--method=reboot", "--yes"];
    lab.run(&[&["provision"], &start[..]].concat());
}

/// Waits until the last rollout has this state, and n01 and n02 these stages.
fn reach(lab: &Kept, wanted: [&str; 3]) -> Value {
    let last = || {
        let mut status = json(lab, &["rollout", "status"]);
        status["rollouts"].as_array_mut().unwrap().pop().unwrap()
    };
    wait_until(&format!("the rollout is {wanted:?}"), || {
        let rollout = last();
        let stage = |at: usize| &rollout["nodes"][at]["stage"];
        let reached = [&rollout["state"], stage(0), stage(1)].map(|word| word.as_str().unwrap());
        assert!(reached == wanted || reached[0] == "running", "{rollout:#}");
        reached == wanted
    });
    eprintln!("{}", lab.run(&["provision", "rollout", "status"]));
    last()
}

#[test]
fn a_rollout_waits_for_a_job_and_a_bad_image_stops_at_the_canary() {
    let site = fs::read_to_string(SMALL).unwrap();
    let site = site.replace("boot: disk", "boot: memory");
    let site = site.replace("profile: compute}", "profile: compute, partitions: null}");
    let site = site.replace(
        "mountpoint -q /scratch",
        "has_mount / && test ! -e /etc/broken",
    );
    assert!(site.contains("boot: memory") && site.contains("/etc/broken"));
    let folder = tempfile::tempdir().unwrap();
    let inventory = folder.path().join("site.yaml");
    fs::write(&inventory, site).unwrap();
    let lab = Kept::of(rehearse(&inventory).arg("n[01-02]"));
    let old = image_of(&lab, "n01");
    let new = Derived::new(&old, RENEW);

    let mut srun = Command::new(state().join("rehearsal/enter"));
    srun.args(["srun", "--nodelist=n01", "sh", "-c", JOB]);
    let mut job = Background::start(srun.stdin(Stdio::null()));
    let jobs = || lab.run(&["squeue", "-h", "-o", "%T %N"]);
    wait_until("the job runs", || jobs() == "RUNNING n01");

    roll_out(&lab, &new);
    reach(&lab, ["running", "draining", "done"]);
    let on_n02 = |script| lab.run(&["srun", "--nodelist=n02", "sh", "-c", script]);
    assert!(on_n02("getfacl -n /etc/renewed").contains("user:7:rw-"));
    let in_memory = on_n02("df --output=used --block-size=M / | tr -dc 0-9");
    assert!(in_memory.parse::<u32>().unwrap() < 20, "{in_memory} MiB");
    wait_until("only the long job runs", || jobs() == "RUNNING n01");
    assert_eq!(image_of(&lab, "n01"), old);

    lab.on_node("touch /tmp/finish");
    assert!(job.0.wait().unwrap().success());
    reach(&lab, ["done", "done", "done"]);
    lab.run(&["srun", "-N2", "test", "-e", "/etc/renewed"]);
    wait_until("both blades are idle", || jobs().is_empty());

    let bad = Derived::new(&new.0, "touch /etc/broken");
    roll_out(&lab, &bad);
    let halted = reach(&lab, ["halted", "failed", "waiting"]);
    let reason = halted["reason"].as_str().unwrap();
    assert!(reason.starts_with("n01: the check"), "{reason}");
    assert_eq!(image_of(&lab, "n01"), bad.0);
    assert_eq!(image_of(&lab, "n02"), new.0);
    assert_eq!(lab.run(&["srun", "hostname"]), "n02");
}
