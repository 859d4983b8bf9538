//! Slurm gets a node's real hardware, and holds each job to its share of it.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use testkit::SlurmVersion;

use crate::jobs::{GREEDY, Job, field, memory_limit_holds};
use crate::rehearsal::{Kept, rehearse, small_inventory, state, turn, wait_until};

/// Debian 13 nodes of which no CPU is declared. Other scenarios take the image `base` for Debian 12.
const DEBIAN_13: [(&str, &str); 7] = [
    ("  base:", "  trixie:"),
    ("image: base", "image: trixie"),
    ("release: bookworm", "release: trixie"),
    // The mirror's snapshot, which the other scenarios share, has only their release.
    ("repos: [debian]", ""),
    (
        "repos:\n  debian: {type: deb, from: host, components: main}",
        "",
    ),
    ("    cpus: 1\n", ""),
    ("\nbatch:", "\nusers: {alice: {uid: 2001}}\nbatch:"),
];

/// Prints the node, the CPUs that this task may use, and the threads of the first one's core.
const BINDING: &str = r#"mine=$(sed -n "s/^Cpus_allowed_list:\s*//p" /proc/self/status)
echo $(hostname) $mine $(cat /sys/devices/system/cpu/cpu${mine%%[-,]*}/topology/thread_siblings_list)"#;

#[test]
fn debian_13_nodes_give_slurm_their_topology_and_confine_jobs() {
    let (inventory, links) = (small_inventory(&DEBIAN_13), tempfile::tempdir().unwrap());
    let slurm = SlurmVersion::of_suite("trixie");
    let mut rehearsal = with_slurm(&slurm, links.path(), rehearse(inventory.path()));
    let lab = Kept::of(rehearsal.args(["--cpus", "2x1x2"]));
    let config = lab.run(&["scontrol", "show", "config"]);
    assert!(field(&config.replace(' ', ""), "SLURM_VERSION").starts_with("24.11."));

    for node in ["n01", "n02"] {
        let shown = lab.run(&["scontrol", "show", "node", node]);
        let keys = ["CPUTot", "Sockets", "CoresPerSocket", "ThreadsPerCore"];
        assert_eq!(keys.map(|key| field(&shown, key)), ["4", "2", "1", "2"]);
        assert!(field(&shown, "Version").starts_with("24.11."), "{shown}");
    }
    tasks_are_bound_as_asked(&lab);
    a_job_cannot_take_more_cores(&lab);
    a_greedy_job_is_killed_beside_its_neighbour(&lab);
    only_a_job_that_asks_can_open_a_gpu(&lab);
}

#[test]
fn debian_13_nodes_are_refused_before_they_start_under_an_older_controller() {
    let (_turn, inventory) = (turn(), small_inventory(&DEBIAN_13));
    let refused = rehearse(inventory.path()).stderr(Stdio::piped()).output();
    let refused = refused.unwrap();
    let said = String::from_utf8_lossy(&refused.stderr);
    eprintln!("{said}");
    assert_eq!(refused.status.code(), Some(1));
    for version in ["24.11.", &SlurmVersion::INSTALLED.number()] {
        assert!(said.contains(version), "no {version}");
    }
    assert!(!state().join("rehearsal/logs/qemu-n01.log").exists());
}

/// `rehearsal`, where Slurm's programs are those of `slurm`. The libraries that come with those
/// would not suit the machine's `ssh`, so only the programs are put on the lab's `PATH`.
fn with_slurm(slurm: &SlurmVersion, links: &Path, rehearsal: Command) -> Command {
    let wrapper = &slurm.prefix()[0];
    for program in wrapper.with_file_name("bin").read_dir().unwrap() {
        symlink(wrapper, links.join(program.unwrap().file_name())).unwrap();
    }
    let mut command = Command::new("unshare");
    let script = r#"mount --bind "$0" /usr/local/sbin && exec "$@""#;
    command.args(["--mount", "sh", "-c", script]).arg(links);
    command.arg(rehearsal.get_program());
    command.args(rehearsal.get_args()).stdin(Stdio::null());
    command
}

/// What a job of an ordinary user printed. `script` has no single quote.
fn srun(lab: &Kept, options: &str, script: &str) -> String {
    let command = format!("timeout 900 srun --chdir=/tmp {options} sh -c '{script}'");
    lab.run(&["ssh", "alice@n01", &command])
}

fn tasks_are_bound_as_asked(lab: &Kept) {
    wait_until("alice logs in", || {
        lab.attempt(&["ssh", "alice@n01", "true"]).status.success()
    });
    let bindings = |options| {
        let printed = srun(lab, options, BINDING);
        let task = |line: &str| line.split(' ').map(String::from).collect::<Vec<_>>();
        BTreeSet::from_iter(printed.lines().map(task))
    };
    // The job has whole nodes, so only the binding narrows a task's CPUs.
    let on_cores = bindings("-N2 --ntasks-per-node=2 --exclusive --cpu-bind=cores");
    assert_eq!(on_cores.len(), 4, "{on_cores:?}");
    for task in &on_cores {
        assert_eq!(task[1], task[2], "{on_cores:?}");
    }
    let on_threads = bindings("-wn01 -n4 --cpu-bind=threads");
    let cpus = Vec::from_iter(on_threads.iter().map(|task| &task[1]));
    assert_eq!(cpus, ["0", "1", "2", "3"]);
}

fn a_job_cannot_take_more_cores(lab: &Kept) {
    let widened = format!("taskset -pc 0-3 $$ >/dev/null && {BINDING}");
    let printed = srun(lab, "-wn01 -n1", &widened);
    let [_, mine, core] = Vec::from_iter(printed.split(' '))[..] else {
        panic!("{printed}");
    };
    assert_eq!(mine, core);
}

fn a_greedy_job_is_killed_beside_its_neighbour(lab: &Kept) {
    let neighbour = Job::held(lab, &[]);
    let node = lab.run(&["scontrol", "show", "node", "n01"]);
    let [taken, all] =
        ["AllocMem", "RealMemory"].map(|key| field(&node, key).parse::<u32>().unwrap());
    // With no `--mem`, one core of two has half of the memory.
    assert_eq!(taken, all / 4 * 2, "{node}");
    memory_limit_holds(lab);
    assert_eq!(neighbour.release(), "COMPLETED");
}

/// The GPU's device file has the numbers of `/dev/full`, which anyone can read.
fn only_a_job_that_asks_can_open_a_gpu(lab: &Kept) {
    lab.on_node("mknod -m 666 /dev/nvidia0 c 1 7");
    lab.edit(|site| {
        site["nodes"]["n01"]["gpus"] = json!({"type": "model", "count": 1});
        site["nodes"]["n01"]["checks"]["gpu-devices"] = json!("test -c /dev/nvidia0");
    });
    lab.run(&["provision", "apply"]);
    wait_until("Slurm has the GPU", || {
        let shown = lab.attempt(&["scontrol", "show", "node", "n01"]).stdout;
        String::from_utf8_lossy(&shown).contains("Gres=gpu:model:1")
    });
    lab.settle();
    let read = "head -c1 /dev/nvidia0 2>&1 >/dev/null && echo $CUDA_VISIBLE_DEVICES; :";
    assert_eq!(srun(lab, "-wn01 --gres=gpu:model:1", read), "0");
    let refusal = srun(lab, "-wn01", read);
    assert!(refusal.ends_with("Operation not permitted"), "{refusal}");
}

#[test]
fn a_running_cluster_is_confined_once_it_has_no_job() {
    let lab = Kept::start(&[("  type: slurm\n", "  type: slurm\n  confine: false\n")]);
    assert_eq!(Job::submit(&lab, &["--mem=100"], GREEDY).end(), "COMPLETED");

    let running = Job::held(&lab, &[]);
    lab.edit(|site| site["batch"]["confine"] = json!(true));
    let refused = lab.attempt(&["provision", "apply"]);
    let said = String::from_utf8_lossy(&refused.stderr);
    assert!(!refused.status.success(), "{refused:?}");
    assert!(said.contains("only while no job runs"), "{said}");
    assert_eq!(running.release(), "COMPLETED");

    let slurmd = || lab.on_node("systemctl show --property=InvocationID slurmd");
    let unconfined = slurmd();
    lab.run(&["provision", "drain", "n01", "--reason", "confining jobs"]);
    lab.run(&["provision", "apply"]);
    wait_until("slurmd has been restarted", || slurmd() != unconfined);
    lab.settle();
    lab.run(&["provision", "resume", "n01"]);
    memory_limit_holds(&lab);
}
