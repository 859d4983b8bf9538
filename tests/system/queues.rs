//! Queues against a real slurmctld and slurmdbd. Torque's are in `torque/`.

mod login;
mod mistakes;
mod slurm;
mod slurm_sites;

use std::fs;

use serde_json::Value;
use testkit::Slurm;
use testkit::head::Head;

/// Nodes that are switched off to save power can be given jobs, and need no slurmd.
const ASLEEP: [&str; 4] = [
    "SuspendTime=600",
    "SuspendProgram=/bin/true",
    "ResumeProgram=/bin/true",
    "NodeName=DEFAULT State=CLOUD",
];

/// Gives the controller's host the users ada, bob, cyd and dan, and `groups` with their members.
fn add_people(slurm: &Slurm, groups: &[(&str, &str)]) {
    let users = ["ada", "bob", "cyd", "dan"].iter().zip(3001..);
    let users = users.map(|(name, uid)| format!("{name}:x:{uid}:100::/:/bin/sh\n"));
    let groups = groups.iter().zip(4001..);
    let groups = groups.map(|((name, members), gid)| format!("{name}:x:{gid}:{members}\n"));
    for (name, added) in [
        ("passwd", String::from_iter(users)),
        ("group", String::from_iter(groups)),
    ] {
        let (system, ours) = (format!("/etc/{name}"), slurm.path(name));
        fs::write(&ours, fs::read_to_string(&system).unwrap() + &added).unwrap();
        slurm.run(&["mount", "--bind", ours.to_str().unwrap(), &system]);
    }
}

/// All that a user's command prints, whether it succeeds or not.
fn as_user(slurm: &Slurm, user: &str, command: &str) -> String {
    let setpriv = format!("setpriv --reuid={user} --regid=100 --init-groups");
    slurm.run(&["sh", "-c", &format!("cd /; {setpriv} {command} 2>&1; :")])
}

/// Each case is a user, sbatch's options, and a part of its answer.
#[track_caller]
fn assert_trials(slurm: &Slurm, cases: &[(&str, &str, &str)]) {
    for (user, options, expected) in cases {
        let answer = as_user(
            slurm,
            user,
            &format!("sbatch --test-only {options} --wrap true"),
        );
        assert!(answer.contains(expected), "{user} {options}: {answer}");
    }
}

/// What `batch plan` or `batch apply` lists.
pub fn changed(head: &Head, command: &str) -> Vec<String> {
    let plan: Value = serde_json::from_str(&head.run(&format!("batch {command} --json"))).unwrap();
    let what = |change: &Value| {
        change["what"]
            .as_str()
            .unwrap()
            .rsplit('/')
            .next()
            .map(String::from)
    };
    plan["changes"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(what)
        .collect()
}

pub fn example(name: &str) -> String {
    let path = format!("{}/inventory/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    fs::read_to_string(path).unwrap()
}
