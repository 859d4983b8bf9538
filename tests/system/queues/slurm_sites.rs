//! Each example site's Slurm rendering, in a real slurmctld.

use std::fs;

use testkit::head::{Head, SITE};
use testkit::{Slurm, eventually};

use super::{ASLEEP, add_people, assert_trials, example};

const WRONG_SIZE: &str = "Node count specification invalid";

fn controller(site: &str, address: &str, groups: &[(&str, &str)]) -> Slurm {
    let inventory = example(site).replace("  scheduler: maui\n", "");
    let inventory = inventory.replace("  type: torque", "  type: slurm");
    let head = Head::stopped(&inventory.replace("  type: slurm", "  server: head\n  type: slurm"));
    head.network
        .ip(&format!("address add {address}/32 dev boot0"));
    let slurm = Slurm::new(&head.network);
    add_people(&slurm, groups);
    for name in head.run("render --batch").lines() {
        let mut text = head.run(&format!("render --batch {name}"));
        if name == "slurm.conf" {
            text = format!("{}\n{text}", ASLEEP.join("\n"));
        }
        if text.contains("slurmdbd") {
            slurm.start_accounting();
        }
        fs::write(slurm.path(name), text).unwrap();
    }
    // The namespace's other end goes with `head`, and would take the address along.
    slurm.run(&[
        "ip", "link", "add", "kept0", "up", "type", "veth", "peer", "name", "kept1",
    ]);
    slurm.run(&["ip", "address", "add", address, "dev", "kept0"]);
    let log = slurm.path("slurmctld.log");
    slurm.run(&["slurmctld", "-L", log.to_str().unwrap()]);
    eventually("the controller answers", || {
        let answer = slurm.run(&["sh", "-c", "scontrol ping || :"]);
        answer.contains("is UP").then_some(())
    });
    slurm
}

fn node_counts(slurm: &Slurm) -> Vec<String> {
    let partitions = slurm.run(&["scontrol", "--all", "show", "partitions"]);
    let wanted = |word: &str| {
        let value = word.strip_prefix("PartitionName=");
        value.or(word.strip_prefix("TotalNodes=")).map(String::from)
    };
    let words = Vec::from_iter(partitions.split_whitespace().filter_map(wanted));
    words.chunks(2).map(|pair| pair.join(" ")).collect()
}

#[test]
fn small_runs_jobs_on_both_nodes() {
    let slurm = controller("small", "10.10.0.1", &[]);
    assert_trials(
        &slurm,
        &[
            ("ada", "-N2", "n[01-02] in partition main"),
            ("ada", "-N3", "failure"),
        ],
    );
}

#[test]
fn four_keeps_parallel_jobs_off_blades_until_their_probe_passes() {
    let slurm = controller("four", "10.4.0.1", &[]);
    assert_eq!(node_counts(&slurm), ["parallel 0", "serial 252"]);
    assert_trials(
        &slurm,
        &[
            ("ada", "", "in partition serial"),
            ("ada", "-N2", WRONG_SIZE),
            ("ada", "-p parallel -N2", "failure"),
        ],
    );
}

#[test]
fn mixed_routes_by_time_size_and_group() {
    let groups = [("longjobs", "bob"), ("lifesci", "cyd"), ("townsend", "dan")];
    let slurm = controller("mixed", "10.20.0.1", &groups);
    assert_trials(
        &slurm,
        &[
            ("ada", "", "in partition s1"),
            ("ada", "-t 6:00:00 -N16", "in partition s1"),
            ("ada", "-t 6:01:00", "in partition s2"),
            ("ada", "-N17", "s1 takes at most 16 nodes"),
            ("ada", "-n34", "s1 takes at most 16 nodes"),
            ("ada", "-t 49:00:00", "s3 is not open to you"),
            ("bob", "-t 49:00:00", "in partition s3"),
            ("bob", "-t 241:00:00", "s3 takes at most 14400 minutes"),
            ("cyd", "", "in partition ls_normal"),
            ("cyd", "-t 100:00:00 -N4", "in partition ls_long"),
            ("ada", "-p serial", "in partition swork\n"),
            ("ada", "-p serial -t 7:00:00", "in partition swork48h"),
            ("ada", "-p s2 -t 10", "s2 takes at least 360 minutes"),
            ("ada", "-p iband -N24", "node[141-164] in partition iband"),
            ("ada", "-p iband -N1", "iband takes at least 2 nodes"),
            ("ada", "-p opteron -t 60 -N4", "in partition oexpress"),
            ("ada", "-p opteron -t 60 -N5", "in partition owork"),
            ("ada", "-p townsend", "texpress is not open to you"),
            ("dan", "-p townsend -t 2:00:00 -N32", "in partition twork"),
            ("ada", "-C 'mnox&gbit'", "failure"),
        ],
    );
    let config = slurm.run(&["scontrol", "show", "config"]);
    let config = Vec::from_iter(config.split_whitespace()).join(" ");
    for setting in ["KillWait = 60 sec", "PrologFlags = Alloc,Contain"] {
        assert!(config.contains(setting), "{setting}");
    }
}

#[test]
fn campus_keeps_owned_nodes_and_gpus_for_their_queues() {
    let slurm = controller("campus", "10.32.0.1", &[("physics", "bob")]);
    assert_eq!(
        node_counts(&slurm),
        ["batch 0", "short 2096", "long 2096", "gpu 48", "physics 64"]
    );
    assert_trials(
        &slurm,
        &[
            ("ada", "-N2000", "in partition short"),
            ("ada", "-t 5-0 -N256", "in partition long"),
            ("ada", "-t 5-0 -N257", "long takes at most 256 nodes"),
            ("ada", "-w c4465", "failure"),
            ("ada", "-p physics", "physics is not open to you"),
            (
                "bob",
                "-p physics -N64",
                "c[4465-4528] in partition physics",
            ),
            ("ada", "-p gpu --gres=gpu:4", "in partition gpu"),
            ("ada", "-p gpu --gres=gpu:a100:4", "in partition gpu"),
            ("ada", "-p gpu --gres=gpu:5", "failure"),
            ("ada", "--gres=gpu:1", "failure"),
        ],
    );
}

#[test]
fn a_routing_queue_gives_its_longest_time_only_where_a_route_would_give_more() {
    for (route, gives) in [("max_walltime: 2h", true), ("default_walltime: 10m", false)] {
        let queues = format!("r: {{routes: [q], max_walltime: 1h}}, q: {{{route}}}");
        let batch = format!("batch: {{type: slurm, manage: all, queues: {{{queues}}}}}\n");
        let rules = Head::stopped(&(SITE.to_owned() + &batch)).run("render --batch job_submit.lua");
        assert_eq!(rules.contains("default_time = 60,"), gives, "{rules}");
    }
}
