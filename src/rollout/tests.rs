//! Real records and real passes, in a model of the batch system and the machines. Whatever happens
//! in whatever order, crashes included, the promises hold, and a mended cluster gets to the end.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::inventory::{Boot, Cluster, Node, Sources, compile};
use crate::lifecycle::{Delivery, Errand, Fields, Guard, Phase, Report};

const NODES: usize = 5;
const SITE: &str = r#"version: 1
cluster: {name: test, domain: cluster.test}
networks: {mgmt: {subnet: 192.0.2.0/24, head: 192.0.2.1}}
credentials: {bmc: {user: admin, password: {env: PATH}}}
images: {base: {release: bookworm}}
systems: {debian: {installer: image, image: base, arch: x86_64}}
profiles: {compute: {system: debian, checks: {well: "true"}}}
nodes:
  "n[1-5]": {address: "192.0.2.10+{n}", mac: "02:00:00:0a:00:{n:02x}", profile: compute}
overrides:
  n1: {manager: {type: ipmi, address: 192.0.2.101, credentials: bmc}}
  n2: {boot: memory}
"#;

fn cluster(yaml: &str) -> Cluster {
    let compiled = compile(&Sources::from_text(yaml), Path::new("/state"));
    let errors = compiled.diagnostics.render(false);
    compiled.cluster.expect(&errors)
}

type Records = BTreeMap<String, Record>;

struct Fleet<'a> {
    cluster: &'a Cluster,
    records: RefCell<Records>,
    now: Timestamp,
    /// How many more changes reach the disk before the daemon dies.
    changes_left: Cell<usize>,
}

impl Nodes for Fleet<'_> {
    fn read<T>(&self, name: &str, look: impl FnOnce(&Record, &Node) -> T) -> Option<T> {
        Some(look(&self.records.borrow()[name], self.cluster.node(name)?))
    }

    fn change<T>(
        &self,
        name: &str,
        change: impl FnOnce(&mut Record, &Cluster, &Node, Timestamp) -> T,
    ) -> Option<T> {
        self.changes_left
            .set(self.changes_left.get().checked_sub(1)?);
        let (mut records, node) = (self.records.borrow_mut(), self.cluster.node(name)?);
        let record = records.entry(name.to_owned()).or_default();
        // Time alone must not make the model's nodes fall silent.
        record.review(self.cluster, node, self.now, self.now);
        Some(change(record, self.cluster, node, self.now))
    }

    fn held(&self) -> Vec<String> {
        let records = self.records.borrow();
        let held = records.iter().filter(|(_, record)| record.stage().holds());
        held.map(|(name, _)| name.clone()).collect()
    }
}

#[derive(Clone, Copy, Default)]
struct Machine {
    up: bool,
    boots: u32,
    /// Its check fails in this boot.
    ill: bool,
    has_job: bool,
    drained_by_us: bool,
    drained_by_admin: bool,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Pass,
    PassWithoutBatch,
    CrashInPass(usize),
    Reconcile,
    Job(usize, bool),
    /// The machine does its next thing, which may go wrong.
    Run(usize, bool),
    AdminDrains(usize),
    Steer(Steering),
    Rollback,
    /// The edited inventory is put in service.
    Apply,
    Minutes(u64),
}

fn event() -> impl Strategy<Value = Event> {
    let resume = any::<bool>().prop_map(|skip| Steering::Resume { skip });
    prop_oneof![
        60 => Just(Event::Pass),
        6 => Just(Event::PassWithoutBatch),
        12 => (0..6usize).prop_map(Event::CrashInPass),
        50 => Just(Event::Reconcile),
        50 => (0..NODES, any::<bool>()).prop_map(|(at, starts)| Event::Job(at, starts)),
        200 => (0..NODES, prop::bool::weighted(0.1)).prop_map(|(at, bad)| Event::Run(at, bad)),
        2 => (0..NODES).prop_map(Event::AdminDrains),
        12 => resume.prop_map(Event::Steer),
        4 => Just(Event::Steer(Steering::Pause)),
        1 => prop_oneof![Just(Event::Steer(Steering::Cancel)), Just(Event::Apply)],
        2 => Just(Event::Rollback),
        2 => (1..40u64).prop_map(Event::Minutes),
    ]
}

struct Model<'a> {
    fleet: Fleet<'a>,
    edited: &'a Cluster,
    machines: [Machine; NODES],
    rollouts: Vec<Rollout>,
    cleared: Vec<String>,
    awake: Timestamp,
}

fn name(at: usize) -> String {
    format!("n{}", at + 1)
}

fn netboot(record: &mut Record, node: &Node, target: Option<&str>, now: Timestamp) {
    let Some(image) = record.next_image(node, target).map(String::from) else {
        return;
    };
    let token = now.to_string();
    record.open_window(node, image.clone(), token.clone(), now);
    record.delivered(&image, Delivery::Kernel, now);
    record.delivered(&image, Delivery::Initrd, now);
    record.enter(&token, now).unwrap().next_key = Some("key".into());
    record.finish(&token, now).unwrap();
}

impl<'a> Model<'a> {
    fn new([cluster, edited]: &'a [Cluster; 2], method: Method, max: usize) -> Self {
        let now = Timestamp::UNIX_EPOCH;
        let mut model = Self {
            fleet: Fleet {
                cluster,
                records: RefCell::default(),
                now,
                changes_left: Cell::new(usize::MAX),
            },
            edited,
            machines: [Machine::default(); NODES],
            rollouts: Vec::new(),
            cleared: Vec::new(),
            awake: now,
        };
        for at in 0..NODES {
            model.fleet.change(&name(at), |record, _, node, now| {
                let order = Order::new(cluster, node).unwrap();
                record.arm(node, order, "old".into(), Snapshots::new(), now);
            });
            model.run(at, false);
            model.run(at, false);
        }
        model.reconcile();
        model.start(method, max, None, (0..NODES).collect());
        model
    }

    fn start(&mut self, method: Method, max: usize, undoes: Option<u32>, nodes: Vec<usize>) {
        let (cluster, snapshots) = (self.fleet.cluster, Snapshots::new);
        let step = |at: usize| {
            let node = &cluster.nodes()[at];
            let change = match (method, node.settings.boot) {
                (Method::Reinstall, _) | (_, Boot::Memory) => Change::Netboot {
                    order: Box::new(Order::new(cluster, node).ok()?),
                    image: undoes.map_or("new", |_| "old").into(),
                    snapshots: snapshots(),
                },
                (Method::Update, _) => Change::Update {
                    snapshots: snapshots(),
                    back_to_kernel: None,
                },
                (Method::Reboot, _) => Change::Reboot,
            };
            let node = name(at);
            Some(Step { node, change })
        };
        let plan = Plan {
            method,
            max,
            undoes,
            targets: Vec::new(),
            steps: nodes.into_iter().filter_map(step).collect(),
        };
        // A plan with no steps is refused.
        let _ = add(&mut self.rollouts, plan, self.fleet.now);
    }

    fn record(&self, at: usize) -> Record {
        self.fleet.records.borrow()[&name(at)].clone()
    }

    fn pass(&mut self, batch_answers: bool) {
        let load = |node: &Node| {
            let at = (0..NODES).find(|&at| name(at) == node.name)?;
            let machine = self.machines[at];
            batch_answers.then_some(Load {
                has_jobs: machine.has_job,
                closed: machine.drained_by_us || machine.drained_by_admin,
            })
        };
        let world = World {
            nodes: &self.fleet,
            load: &load,
            awake: self.awake,
            now: self.fleet.now,
        };
        self.cleared = pass(&mut self.rollouts, &world);
    }

    /// The daemon dies before it has stored the rollouts, and starts from what is on disk.
    fn crash_in_pass(&mut self, changes: usize) {
        let stored = serde_json::to_string(&self.rollouts).unwrap();
        self.fleet.changes_left.set(changes);
        self.pass(true);
        self.fleet.changes_left.set(usize::MAX);
        let records = serde_json::to_string(&*self.fleet.records.borrow()).unwrap();
        self.fleet.records = RefCell::new(serde_json::from_str(&records).unwrap());
        self.rollouts = serde_json::from_str(&stored).unwrap();
        (self.cleared, self.awake) = (Vec::new(), self.fleet.now);
    }

    fn reconcile(&mut self) {
        for (at, machine) in self.machines.iter_mut().enumerate() {
            self.fleet.change(&name(at), |record, _, _, now| {
                if record.hold().is_some() {
                    machine.drained_by_us = true;
                } else if record.owed_resume || record.phase == Phase::HandingOver {
                    machine.drained_by_us = false;
                    record.handed_over(now);
                }
            });
        }
    }

    fn run(&mut self, at: usize, goes_wrong: bool) {
        let (machine, cleared) = (&mut self.machines[at], self.cleared.contains(&name(at)));
        self.fleet.change(&name(at), |record, _, node, now| {
            if !machine.up {
                netboot(record, node, None, now);
                (machine.up, machine.ill) = (true, goes_wrong);
                machine.boots += 1;
                return;
            }
            let boot = machine.boots.to_string();
            let wanted = record.hello("key", node, &boot, now).unwrap();
            let errand = match record.errand() {
                _ if !cleared || off_limits(record, node).is_some() => None,
                Some(Errand::PowerCycle) => record.turn.as_mut().unwrap().errand.take(),
                _ => record.send_on_errand(&boot),
            };
            if let Some(errand) = errand {
                assert!(!machine.has_job, "{} has a job", node.name);
                assert!(machine.drained_by_us || machine.drained_by_admin);
                machine.up = matches!(errand, Errand::Update { .. });
                let result = if goes_wrong { "failed broken" } else { "done" };
                let said = format!("{} {result}", record.turn.as_ref().unwrap().attempt);
                if machine.up {
                    record.reported_errand("key", &said, now).unwrap();
                }
            } else if wanted {
                let status = u8::from(machine.ill);
                let body =
                    format!("boot {boot}\ncpus 1\nmemory_kib 1\nkernel k\ncheck well {status}");
                let report = Report::parse(&Fields(&body)).unwrap();
                (record.reported("key", node, report, true, &mut Guard::default(), now)).unwrap();
            }
        });
    }

    fn set_clock_back(&mut self) {
        let (from, to) = (
            self.fleet.now,
            self.fleet.now - Duration::from_hours(24 * 400),
        );
        for record in self.fleet.records.borrow_mut().values_mut() {
            record.clock_was_set(from, to);
        }
        (self.fleet.now, self.awake) = (to, to);
    }

    fn begin_replacement(&self, at: usize) {
        self.fleet.change(&name(at), |record, _, node, now| {
            record.begin_replacement(node, false, now);
        });
    }

    fn roll_back(&mut self) {
        let old = self.rollouts.last_mut().unwrap();
        let _ = old.steer(Steering::Pause, &self.fleet);
        let old = old.clone();
        let changed = |&at: &usize| {
            let record = self.record(at);
            old.turn_of(&record)
                .is_some_and(|turn| turn.before.is_some())
        };
        let nodes = (0..NODES).filter(changed).collect();
        self.start(old.plan.method, old.plan.max, Some(old.id), nodes);
    }

    fn happen(&mut self, event: Event) {
        self.fleet.now += Duration::from_secs(1);
        match event {
            Event::Pass => self.pass(true),
            Event::PassWithoutBatch => self.pass(false),
            Event::CrashInPass(changes) => self.crash_in_pass(changes),
            Event::Reconcile => self.reconcile(),
            Event::Job(at, starts) => {
                let machine = &mut self.machines[at];
                let open = machine.up && !machine.drained_by_us && !machine.drained_by_admin;
                machine.has_job = starts && (open || machine.has_job);
            }
            Event::Run(at, goes_wrong) => self.run(at, goes_wrong),
            Event::AdminDrains(at) => self.machines[at].drained_by_admin = true,
            Event::Steer(how) => drop(self.rollouts.last_mut().unwrap().steer(how, &self.fleet)),
            Event::Rollback => self.roll_back(),
            Event::Apply => self.fleet.cluster = self.edited,
            Event::Minutes(minutes) => {
                self.reconcile();
                self.fleet.now += Duration::from_secs(minutes * 60);
            }
        }
        self.check();
    }

    fn check(&self) {
        let records = Vec::from_iter((0..NODES).map(|at| self.record(at)));
        let count =
            |holds: fn(TurnStage) -> bool| records.iter().filter(|r| holds(r.stage())).count();
        let canary = self.rollouts.len() == 1 && count(|stage| stage == TurnStage::Done) == 0;
        let limit = if canary { 1 } else { self.rollouts[0].plan.max };
        assert!(count(TurnStage::is_out) <= limit, "{records:#?}");
        for (record, machine) in records.iter().zip(&self.machines) {
            // So the count above misses no node that is out because of us.
            let is_ours = record.phase == Phase::Ready && record.replacement.is_none();
            let uncounted = is_ours && !record.stage().is_out();
            assert!(!(uncounted && machine.drained_by_us), "{record:#?}");
            assert!(!(record.arming.is_some() && machine.has_job), "{record:#?}");
        }
    }

    /// From now on jobs end, nothing goes wrong, and the admin lets the rollout go on.
    fn finish(&mut self) {
        for _ in 0..100 {
            if self.rollouts.iter().all(|one| one.ended.is_some()) {
                return;
            }
            self.happen(Event::Steer(Steering::Resume { skip: false }));
            self.happen(Event::Pass);
            self.happen(Event::Reconcile);
            for at in 0..NODES {
                self.happen(Event::Job(at, false));
                self.happen(Event::Run(at, false));
            }
        }
        panic!("{:#?}\n{:#?}", self.rollouts, self.fleet.records);
    }
}

fn clusters() -> &'static [Cluster; 2] {
    static CLUSTERS: std::sync::OnceLock<[Cluster; 2]> = std::sync::OnceLock::new();
    let protected = format!("{SITE}  n3: {{protected: true}}\n");
    CLUSTERS.get_or_init(|| [cluster(SITE), cluster(&protected)])
}

const METHODS: [Method; 3] = [Method::Reboot, Method::Update, Method::Reinstall];

#[test]
fn left_alone_each_method_restarts_each_node_once() {
    for method in METHODS {
        let mut model = Model::new(clusters(), method, 2);
        model.finish();
        assert_eq!(model.rollouts[0].state, RolloutState::Done);
        assert_eq!(model.machines.map(|machine| machine.boots), [2; NODES]);
        let images = (0..NODES).map(|at| model.record(at).installed.unwrap().image);
        let renewed = if method == Method::Reinstall {
            NODES
        } else {
            1
        };
        assert_eq!(images.filter(|image| image == "new").count(), renewed);
    }
}

#[test]
fn a_node_that_becomes_protected_is_left_out() {
    let mut model = Model::new(clusters(), Method::Reinstall, 2);
    model.happen(Event::Apply);
    model.finish();
    assert_eq!(model.machines.map(|machine| machine.boots), [2, 2, 1, 2, 2]);
    let n3 = &model.rollouts[0].progress(&model.fleet)[2];
    assert_eq!(
        (n3.stage, n3.reason.as_deref()),
        (TurnStage::Skipped, Some("it is protected"))
    );
}

#[test]
fn a_node_is_not_restarted_from_the_moment_that_its_board_is_being_replaced() {
    use Event::*;
    // Before its turn, while it drains, and when it is due to restart.
    for (method, events) in METHODS
        .into_iter()
        .flat_map(|method| [0, 2, 3].map(|n| (method, n)))
    {
        let mut model = Model::new(clusters(), method, 2);
        for &event in &[Pass, Reconcile, Pass][..events] {
            model.happen(event);
        }
        model.begin_replacement(0);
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
            (TurnStage::Skipped, Some("its board is being replaced"))
        );
        assert!(model.machines[0].drained_by_us);
    }
}

#[test]
fn an_admins_install_ends_the_replacement_that_a_rollout_halted_on() {
    let mut model = Model::new(clusters(), Method::Reboot, 2);
    for event in [Event::Pass, Event::Reconcile, Event::Pass] {
        model.happen(event);
    }
    model.begin_replacement(0);
    model.happen(Event::Pass);
    model.fleet.change("n1", |record, cluster, node, now| {
        let order = Order::new(cluster, node).unwrap();
        record.arm(node, order, "old".into(), Snapshots::new(), now);
    });
    assert_eq!(model.record(0).replacement, None);
}

#[test]
fn a_clock_that_is_set_back_fails_no_turn_and_hides_no_lost_node() {
    use Event::*;
    let restarting = |method| {
        let mut model = Model::new(clusters(), method, 2);
        for event in [Pass, Reconcile, Pass, Run(0, false)] {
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
        let mut records = model.fleet.records.borrow_mut();
        records
            .get_mut("n3")
            .unwrap()
            .installed
            .as_mut()
            .unwrap()
            .adopted = true;
        drop(records);
        model.happen(Event::Apply);
        model.finish();
        assert_eq!(model.record(2).stage(), TurnStage::Done);
        assert_eq!(model.machines[2].boots, 2);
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
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn at_most_n_are_out_of_service_and_no_job_is_killed(
        method in prop::sample::select(METHODS.to_vec()),
        max in 1..4usize,
        events in prop::collection::vec(event(), 0..400),
    ) {
        let mut model = Model::new(clusters(), method, max);
        for event in events {
            model.happen(event);
        }
        model.finish();
        prop_assert_eq!(model.fleet.held(), Vec::<String>::new());
    }
}
