//! What `check` says about queues.

use std::path::Path;

use provision::inventory::{Sources, compile};
use serde_json::Value;

use super::example;

const SITE: &str = r#"version: 1
cluster: {name: test, domain: cluster.test}
networks: {mgmt: {subnet: 10.0.0.0/24, head: 10.0.0.1}}
images: {base: {release: bookworm}}
systems: {debian: {installer: image, image: base, arch: x86_64}}
nodes:
  "n[1-2]": {address: "10.0.0.1{n}", system: debian, features: [big], probes: {ib: "true"}}
  n3: {address: 10.0.0.13, system: debian, features: [old, "2010"]}
  login: {address: 10.0.0.20, system: debian, role: login, features: [desktop]}
"#;

/// Each as `SEVERITY: MESSAGE`, but for those about files and secrets that this machine lacks.
fn findings(inventory: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("site.yaml");
    std::fs::write(&path, inventory).unwrap();
    let compiled = compile(&Sources::read(&path).unwrap(), Path::new("/state"));
    let all = serde_json::to_value(compiled.diagnostics).unwrap();
    let batch_line = inventory
        .lines()
        .position(|line| line.starts_with("batch:"));
    let in_batch =
        |found: &&Value| found["places"][0]["line"].as_u64() > batch_line.map(|it| it as u64);
    let text = |found: &Value| {
        ["severity", "message"]
            .map(|key| found[key].as_str().unwrap())
            .join(": ")
    };
    all.as_array()
        .unwrap()
        .iter()
        .filter(in_batch)
        .map(text)
        .collect()
}

/// Each case is keys of `batch`, and the start of the one finding, if there is one.
#[track_caller]
fn assert_findings(system: &str, cases: &[(&str, &str)]) {
    for (keys, expected) in cases {
        let found = findings(&format!(
            "{SITE}batch: {{manage: all, type: {system}, {keys}}}"
        ));
        let count = usize::from(!expected.is_empty());
        let right = found.len() == count && found.iter().all(|one| one.starts_with(expected));
        assert!(right, "{keys}\n{found:#?}");
    }
}

#[test]
fn the_example_sites_have_no_dead_queue() {
    for site in ["four", "mixed", "campus", "small"] {
        assert_eq!(findings(&example(site)), [""; 0], "{site}");
    }
}

#[test]
#[rustfmt::skip]
fn dead_queues_are_found() {
    assert_findings("slurm", &[
        ("queues: {q: {needs: [big, ib], min_nodes: 2}}", ""),
        ("queues: {q: {needs: [desktop]}}", "warning: no node that runs jobs has the feature `desktop`"),
        ("queues: {q: {needs: [big, old]}}", "warning: no node has all of these features"),
        ("queues: {q: {needs: [ib], min_nodes: 3}}", "warning: the queue `q` has only 2 nodes"),
        ("queues: {q: {needs: [old]}, p: }, reservations: {r: {nodes: n3, queues: p}}", "warning: every node that suits the queue `q` is reserved"),
        ("queues: {q: {needs: [old]}, p: }, reservations: {r: {nodes: n3, queues: p, days: weekends}}", ""),
        ("queues: {r: {routes: [b, a]}, a: {max_walltime: 1h}, b: {min_walltime: 1h1s, max_walltime: 2h}}", ""),
        ("queues: {r: {routes: [a, b]}, a: {max_walltime: 1h}, b: {min_walltime: 2h}}", "warning: the queue `r` has no route for a job of between 1h and 2h"),
        ("queues: {r: {routes: [b]}, b: {min_walltime: 2h}}", "warning: the queue `r` has no route for a job of between 0s and 2h"),
        ("queues: {r: {routes: [a], max_walltime: 3h}, a: {max_walltime: 1h}}", "warning: the queue `r` has no route for a job of between 1h and 3h"),
        ("queues: {r: {routes: [a, b], max_walltime: 1h}, a: {max_walltime: 1h}, b: {min_walltime: 2h}}", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn contradictions_are_errors() {
    assert_findings("slurm", &[
        ("queues: {q: {min_nodes: 2, max_nodes: 1}}", "error: `min_nodes` is more than `max_nodes`"),
        ("queues: {q: {default_walltime: 2h, max_walltime: 1h}}", "error: `default_walltime` is more than"),
        ("queues: {q: {routes: [p]}}", "error: there is no queue `p`"),
        ("queues: {q: {routes: [q]}}", "error: `q` is a routing queue"),
        ("queues: {q: {routes: [p], needs: [big]}, p: }", "error: a routing queue runs no jobs"),
        ("queues: {q: {settings: [Hidden]}}", "error: this setting has no value"),
        ("queues: {q: {users: ['a\"b']}}", "error: this value of `users`"),
        ("fairshare: {shares: {a: 60, b: 50}}", "error: these shares add up to 110%"),
        ("queues: {q: }, reservations: {r: {nodes: n9, queues: q}}", "error: there is no node `n9`"),
        ("queues: {q: }, reservations: {r: {nodes: login, queues: q}}", "error: none of these nodes runs jobs"),
        ("queues: {q: }, reservations: {r: {nodes: n1, queues: []}}", "error: no queue could use"),
        ("queues: {q: }, reservations: {r: {nodes: n1, queues: q, hours: '8:00-25:00'}}", "error: this value of `hours`"),
        ("queues: {q: }, reservations: {r: {nodes: n1, queues: q}, s: {nodes: '@big', queues: q}}", "error: n1 is in two reservations"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_a_scheduler_cannot_express_is_refused_by_name() {
    let night = "queues: {q: }, reservations: {r: {nodes: n1, queues: q, hours: '22:00-06:00'}}";
    assert_findings("slurm", &[
        (night, ""),
        (&night.replace("hours", "days: weekdays, hours"), "error: with `hours` that pass midnight"),
        ("kill_delay: 1d", "error: Slurm's `kill_delay`"),
        ("fairshare: {shares: {root: 5}}", "error: Slurm's account `root`"),
        ("queues: {q: }, reservations: {r: {nodes: n1, queues: q, days: weekdays}, s: {nodes: n2, queues: q, days: weekends}}", "error: on Slurm the queue `q` can have only one"),
    ]);
    assert_findings("torque", &[
        (night, "error: Maui's `hours` cannot pass midnight"),
        ("queues: {a_very_long_name: }", "error: Torque cannot have a queue named"),
        ("queues: {q: {needs: ['2010']}}", "error: Maui takes a feature of digits"),
        ("queues: {r: {routes: [q], default_walltime: 1h}, q: }", "error: Torque ignores the `default_walltime`"),
        ("queues: {r: {routes: [q], max_walltime: 1h}, q: {max_walltime: 2h}}", "error: Torque would give a job that asks for no time"),
        ("queues: {r: {routes: [q], max_walltime: 1h}, q: {default_walltime: 1h}}", ""),
        ("queues: {q: }, reservations: {a_name_of_twenty_eight_signs: {nodes: n1, queues: q}}", "error: the name `a_name_of_twenty_eight_signs` is too long"),
        ("maui_limits: {features: 3}", "error: Maui has room for 3 features, and there are 4"),
        ("maui_limits: {nodes: 2}", "warning: Maui has room for 2 nodes"),
        ("maui_limits: {queues: 1}, queues: {r: {routes: [a]}, a: {needs: [big]}, b: }", ""),
        ("maui_limits: {queues: 1}, queues: {a: , b: {priority: 1}}", "error: Maui has room for 1 queues that run jobs, so it would ignore the `priority`"),
        ("maui_limits: {queues: 1}, queues: {a: , b: }, reservations: {r: {nodes: n1, queues: b}}", "error: Maui has room for 1 queues that run jobs, so it would ignore the reservation"),
    ]);
    assert_findings("torque, scheduler: pbs_sched", &[
        ("queues: {q: {priority: 3}}, fairshare: false", ""),
        ("queues: {q: {needs: [big]}}", "error: pbs_sched ignores `needs`"),
        ("fairshare: true", "error: pbs_sched cannot be given `fairshare`"),
        (night, "error: pbs_sched cannot be given `reservations`"),
        ("settings: [LOGLEVEL 3]", "error: this line would go to maui.cfg"),
    ]);
}

#[test]
fn a_feature_that_maui_would_cut_is_refused() {
    let with =
        |length| findings(&(SITE.replace("old", &"x".repeat(length)) + "batch: {type: torque}"));
    assert_eq!(with(31), [""; 0]);
    assert!(with(32)[0].ends_with("is too long for Maui"));
}
