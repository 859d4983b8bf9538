//! Real records, commands and passes, in a model of the batch system and the machines. Whatever
//! happens in whatever order, crashes included, the promises hold, and a mended cluster gets to the
//! end.

mod admins;
mod bios;
mod head;
mod machines;
mod model;

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use self::admins::Command;
use self::bios::Luck;
use self::model::{Event, Model, NODES};
use super::*;
use crate::inventory::{Cluster, Sources, compile};
use crate::lifecycle::PowerStep;
use crate::lifecycle::RolloutStage;

const SITE: &str = r#"version: 1
cluster: {name: test, domain: cluster.test}
networks: {mgmt: {subnet: 192.0.2.0/24, head: 192.0.2.1}}
credentials: {bmc: {user: admin, password: {env: PATH}}}
batch: {type: slurm}
images: {base: {release: bookworm}}
systems: {debian: {installer: image, image: base, arch: x86_64}}
profiles: {compute: {system: debian, checks: {well: "true"}}}
nodes:
  "n[1-5]": {address: "192.0.2.10+{n}", mac: "02:00:00:0a:00:{n:02x}", profile: compute}
overrides:
  n1: {manager: {type: ipmi, address: 192.0.2.101, credentials: bmc}}
  n2: {boot: memory, kexec: true}
  n4: {manager: {type: ipmi, address: 192.0.2.104, credentials: bmc}}
  n5: {kexec: true, manager: {type: ipmi, address: 192.0.2.105, credentials: bmc}}
"#;

fn cluster(yaml: &str) -> Cluster {
    let compiled = compile(&Sources::from_text(yaml), Path::new("/state"));
    let errors = compiled.diagnostics.render(false);
    compiled.cluster.expect(&errors)
}

fn rollout_event() -> impl Strategy<Value = Event> {
    let resume = any::<bool>().prop_map(|skip| Steering::Resume { skip });
    let luck = prop_oneof![
        12 => Just(Luck::Good),
        3 => prop::sample::select(vec![Luck::NoAnswer, Luck::AnswerLost, Luck::Dies]),
    ];
    prop_oneof![
        60 => Just(Event::Pass),
        6 => Just(Event::PassWithoutBatch),
        12 => (0..6usize).prop_map(Event::CrashInPass),
        50 => Just(Event::Reconcile),
        50 => (0..NODES, any::<bool>()).prop_map(|(at, starts)| Event::Job(at, starts)),
        200 => (0..NODES, prop::bool::weighted(0.1)).prop_map(|(at, bad)| Event::Run(at, bad)),
        100 => (0..NODES, prop::bool::weighted(0.95), prop::bool::weighted(0.1))
            .prop_map(|(node, batch_answers, dies)| Event::Manage { node, batch_answers, dies }),
        100 => (0..NODES, luck).prop_map(|(at, luck)| Event::Bios(at, luck)),
        2 => (0..NODES).prop_map(Event::AdminDrains),
        12 => resume.prop_map(Event::Steer),
        4 => Just(Event::Steer(Steering::Pause)),
        1 => prop_oneof![Just(Event::Steer(Steering::Cancel)), Just(Event::Apply(1))],
        2 => Just(Event::Rollback),
        2 => (1..40u64).prop_map(Event::Minutes),
    ]
}

fn any_event() -> impl Strategy<Value = Event> {
    use PowerStep::{Off, On};
    let command = prop_oneof![
        9 => (prop::bool::weighted(0.2), prop::bool::weighted(0.8))
            .prop_map(|(once, power)| Command::Propose { once, power }),
        9 => Just(Command::Agree),
        2 => Just(Command::Cancel),
        4 => prop::sample::select(vec![&[On][..], &[On], &[Off], &[Off, On]]).prop_map(Command::Power),
        1 => Just(Command::Replace),
    ];
    prop_oneof![
        60 => rollout_event(),
        25 => Just(Event::Tick),
        40 => (0..2usize, 0..NODES, command, prop::bool::weighted(0.15))
            .prop_map(|(admin, node, command, force)| Event::Admin { admin, node, command, force }),
        3 => (0..clusters().len()).prop_map(Event::Apply),
        6 => prop::bool::weighted(0.25).prop_map(Event::DiskIsFull),
        4 => Just(Event::Kill),
    ]
}

/// The site, and edits of it: a protected node, swapped MACs, swapped managers, and those together.
fn clusters() -> &'static [Cluster] {
    static CLUSTERS: std::sync::OnceLock<[Cluster; 6]> = std::sync::OnceLock::new();
    CLUSTERS.get_or_init(|| {
        let macs = |site: &str| {
            site.replace("n1: {", "n1: {mac: \"02:00:00:0a:00:04\", ")
                .replace("n4: {", "n4: {mac: \"02:00:00:0a:00:01\", ")
        };
        let managers =
            |site: &str| (site.replace(".101", ".x").replace(".104", ".101")).replace(".x", ".104");
        let shielded = SITE.replace("n4: {", "n4: {protected: true, ");
        let sites = [
            SITE.into(),
            format!("{SITE}  n3: {{protected: true}}\n"),
            macs(SITE),
            macs(&managers(SITE)),
            macs(&shielded),
            macs(&managers(&shielded)),
        ];
        sites.map(|site| cluster(&site))
    })
}

const METHODS: [Method; 4] = [
    Method::Reboot,
    Method::Update,
    Method::Reinstall,
    Method::Bios,
];

#[test]
fn left_alone_each_method_restarts_each_node_once() {
    for method in METHODS {
        let mut model = Model::new(clusters(), method, 2);
        model.finish();
        assert_eq!(model.rollouts[0].state, RolloutState::Done);
        assert_eq!(model.machines.map(|machine| machine.boots), [2; NODES]);
        let images = (0..NODES).map(|at| model.record(at).installed().unwrap().image.clone());
        let renewed = match method {
            Method::Reinstall => NODES,
            Method::Bios => 0,
            Method::Reboot | Method::Update => 1,
        };
        let settings = model.machines.map(|machine| machine.bios.current);
        assert_eq!(settings, [method == Method::Bios; NODES]);
        assert_eq!(images.filter(|image| image == "new").count(), renewed);
    }
}

#[test]
fn a_node_that_becomes_protected_is_left_out() {
    let mut model = Model::new(clusters(), Method::Reinstall, 2);
    model.happen(Event::Apply(1));
    model.finish();
    assert_eq!(model.machines.map(|machine| machine.boots), [2, 2, 1, 2, 2]);
    let n3 = &model.rollouts[0].progress(&model.fleet)[2];
    assert_eq!(
        (n3.stage, n3.reason.as_deref()),
        (RolloutStage::Skipped, Some("it is protected"))
    );
}

#[test]
fn a_node_is_not_restarted_from_the_moment_that_its_board_is_being_replaced() {
    use Event::*;
    // Before it is taken, while it drains, and when it is due to restart.
    for (method, events) in METHODS
        .into_iter()
        .flat_map(|method| [0, 2, 3].map(|n| (method, n)))
    {
        let mut model = Model::new(clusters(), method, 2);
        for &event in &[Pass, Reconcile, Pass][..events] {
            model.happen(event);
        }
        model.command(0, 0, Command::Replace, false);
        for event in [Run(0, false), Pass] {
            model.happen(event);
        }
        let halted = model.rollouts[0].state == RolloutState::Halted;
        assert_eq!(halted, events == 3, "{method:?} {events}");
        model.finish();
        assert_eq!(model.machines.map(|machine| machine.boots), [1, 2, 2, 2, 2]);
        let n1 = &model.rollouts[0].progress(&model.fleet)[0];
        assert_eq!(
            (n1.stage, n1.reason.as_deref()),
            (RolloutStage::Skipped, Some("its board is being replaced"))
        );
        assert!(model.seats[0].drained_by_us);
    }
}

#[test]
fn an_admins_install_ends_the_replacement_that_a_rollout_halted_on() {
    let mut model = Model::new(clusters(), Method::Reboot, 2);
    for event in [Event::Pass, Event::Reconcile, Event::Pass] {
        model.happen(event);
    }
    model.command(0, 0, Command::Replace, false);
    model.happen(Event::Pass);
    let (once, power) = (false, false);
    for command in [Command::Propose { once, power }, Command::Agree] {
        model.command(0, 0, command, false);
    }
    assert!(!model.record(0).is_being_replaced());
}

#[test]
fn a_clock_that_is_set_back_fails_no_turn_and_hides_no_lost_node() {
    use Event::*;
    let restarting = |method| {
        let mut model = Model::new(clusters(), method, 2);
        for event in [Pass, Reconcile, Pass, Bios(0, Luck::Good), Run(0, false)] {
            model.happen(event);
        }
        model.set_clock_back();
        model
    };
    for method in METHODS {
        let mut model = restarting(method);
        model.finish();
        assert_eq!(model.machines.map(|machine| machine.boots), [2; NODES]);
    }
    let mut model = restarting(Method::Reboot);
    model.happen(Minutes(16));
    model.happen(Pass);
    assert_eq!(model.rollouts[0].state, RolloutState::Halted);
}

#[test]
fn a_reboot_or_an_update_needs_only_an_agent_and_no_system_of_ours() {
    let foreign = format!("{SITE}  n3: {{system: null}}\n");
    let clusters = [cluster(SITE), cluster(&foreign)];
    for method in [Method::Reboot, Method::Update] {
        let mut model = Model::new(&clusters, method, 2);
        model.fleet.change("n3", |record, _| {
            let mut stored = serde_json::to_value(&*record).unwrap();
            stored["installed"]["adopted"] = true.into();
            *record = serde_json::from_value(stored).unwrap();
        });
        model.happen(Event::Apply(1));
        model.finish();
        assert_eq!(model.record(2).rollout_stage(), RolloutStage::Done);
        assert_eq!(model.machines[2].boots, 2);
    }
}

#[test]
fn half_an_update_stays_drained_when_it_is_skipped_or_cancelled() {
    use Event::*;
    for how in [Steering::Resume { skip: true }, Steering::Cancel] {
        let mut model = Model::new(clusters(), Method::Update, 2);
        for event in [Pass, Reconcile, Pass, Run(0, true), Pass, Steer(how)] {
            model.happen(event);
        }
        model.finish();
        let why = "its update in rollout 1 did not finish";
        assert_eq!(model.record(0).hold(), Some(why));
        assert!(model.seats[0].drained_by_us);
    }
}

#[test]
fn a_node_that_does_not_come_back_halts_it_but_our_own_absence_does_not() {
    let mut model = Model::new(clusters(), Method::Reboot, 2);
    use Event::*;
    for event in [
        Pass,
        Reconcile,
        Pass,
        Run(0, false),
        Minutes(60),
        CrashInPass(0),
        Pass,
    ] {
        model.happen(event);
    }
    assert_eq!(model.rollouts[0].state, RolloutState::Running);
    model.happen(Minutes(16));
    model.happen(Pass);
    let why = "n1: it was told to reboot, and did not come back";
    assert_eq!(model.rollouts[0].reason.as_deref(), Some(why));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 176, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn at_most_n_are_out_of_service_and_no_job_is_killed(
        method in prop::sample::select(METHODS.to_vec()),
        max in 1..4usize,
        events in prop::collection::vec(rollout_event(), 0..400),
    ) {
        let mut model = Model::new(clusters(), method, max);
        for event in events {
            model.happen(event);
            model.check_rollout();
        }
        model.finish();
        prop_assert_eq!(model.fleet.held(), Vec::<String>::new());
        model.happen(Event::Tick);
        prop_assert_eq!(model.machines.map(|machine| machine.bios.pending), [None; NODES]);
    }
}

/// The model's machines make the assertions, at each erase and each stop.
#[test]
fn no_machine_is_erased_or_stopped_without_a_standing_consent_for_that_machine() {
    let mut runner = TestRunner::new(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    });
    let method = prop::sample::select(METHODS.to_vec());
    let runs = (
        method,
        any::<bool>(),
        prop::collection::vec(any_event(), 0..600),
    );
    let done = std::cell::Cell::new((0, 0));
    let result = runner.run(&runs, |(method, rolls_out, events)| {
        let mut model = Model::new(clusters(), method, 2);
        if !rolls_out {
            model.happen(Event::Steer(Steering::Cancel));
            model.happen(Event::Pass);
        }
        events.into_iter().for_each(|event| model.happen(event));
        done.update(|(erases, stops)| (erases + model.erases, stops + model.stops));
        Ok(())
    });
    result.unwrap();
    let (erases, stops) = done.get();
    assert!(
        erases > 128 && stops > 128,
        "only {erases} erases and {stops} stops"
    );
}
