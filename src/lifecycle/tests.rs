mod kexec;

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::inventory::{Cluster, Sources, compile};

const SITE: &str = r#"version: 1
cluster: {name: test, domain: cluster.test}
networks: {mgmt: {subnet: 192.0.2.0/24, head: 192.0.2.1}}
images: {base: {release: bookworm}, other: {release: bookworm}}
systems:
  debian: {installer: image, image: base, arch: x86_64}
  second: {installer: image, image: base, arch: x86_64}
profiles: {compute: {system: debian}}
nodes:
  n01: {address: 192.0.2.11, mac: "02:00:00:0a:00:01", profile: compute}
"#;
const START: Timestamp = Timestamp::UNIX_EPOCH;

fn cluster(yaml: &str) -> Cluster {
    let compiled = compile(&Sources::from_text(yaml), Path::new("/state"));
    let errors = compiled.diagnostics.render(false);
    compiled.cluster.expect(&errors)
}

fn minute(count: u64) -> Timestamp {
    START + Duration::from_secs(count * 60)
}

fn arm(record: &mut Record, cluster: &Cluster, now: Timestamp) {
    let node = &cluster.nodes()[0];
    record.arm(
        node,
        Order::new(cluster, node).unwrap(),
        "hash".into(),
        Default::default(),
        false,
        now,
    );
}

fn gated<T>(cluster: &Cluster, now: Timestamp, act: impl FnOnce(&Gate) -> T) -> T {
    let (node, ledger) = (&cluster.nodes()[0], &Ledger::default());
    act(&Gate {
        cluster,
        node,
        ledger,
        now,
    })
}

fn erase(
    record: &mut Record,
    cluster: &Cluster,
    token: &str,
    now: Timestamp,
) -> Result<(), Denied> {
    gated(cluster, now, |gate| {
        record.erase(gate, token, "vda", Identity::default())
    })
}

fn installing(cluster: &Cluster) -> Record {
    let mut record = Record::default();
    arm(&mut record, cluster, START);
    record.open_window(&cluster.nodes()[0], "hash".into(), "token".into(), START);
    record.delivered("hash", Delivery::Kernel, START);
    record.delivered("hash", Delivery::Initrd, START);
    record.progress("token", "unpacking", START).unwrap();
    record
}

fn key() -> Credential {
    Credential::new("key", crate::inventory::Channel::Tls)
}

#[test]
fn an_install_and_a_one_off_boot_keep_the_time_they_had_left_when_the_clock_is_set() {
    let cluster = cluster(SITE);
    let (node, day) = (&cluster.nodes()[0], 24 * 60);
    for (from, to) in [(0, 400 * day), (400 * day, 0)] {
        let (mut install, mut one_off) = (Record::default(), Record::default());
        arm(&mut install, &cluster, minute(from));
        let entry = OneOff {
            name: "rescue".into(),
            image: "hash".into(),
            program: None,
        };
        one_off.boot_once(node, entry, minute(from));
        for mut record in [install, one_off] {
            record.clock_was_set(minute(from + 60), minute(to + 60));
            let armed_until = [day - 1, day].map(|later| {
                record.review(&cluster, node, minute(to), minute(to + later));
                record.is_armed()
            });
            assert_eq!(armed_until, [true, false]);
        }
    }
}

#[test]
fn a_node_whose_report_is_older_than_its_gpu_check_stays_in_service_until_it_fails() {
    let keys = "overrides: {n01: {gpus: 4, sockets: 2}}\nbatch: {type: slurm, manage: all}\n";
    let (before, after) = (cluster(SITE), cluster(&format!("{SITE}{keys}")));
    let report = |record: &mut Record, cluster: &Cluster, more: &str| {
        let body = format!("boot b\ncpus 2\nmemory_kib 1\nkernel k\n{more}");
        let (node, report) = (&cluster.nodes()[0], Report::parse(&Fields(&body)).unwrap());
        let breaker = &mut DrainBreaker::default();
        (record.reported(&key(), node, report, false, breaker, START)).unwrap();
    };
    let mut record = installing(&before);
    erase(&mut record, &before, "token", START).unwrap();
    record.issue_key("token", key(), START).unwrap();
    record.finish("token", START).unwrap();
    record
        .hello(&key(), &before.nodes()[0], "b", START)
        .unwrap();
    report(&mut record, &before, "");

    let node = &after.nodes()[0];
    record.review(&after, node, START, START);
    // It was asked before the change, and answers after it.
    report(&mut record, &after, "");
    assert!(record.hello(&key(), node, "b", START).unwrap());
    assert_eq!((record.phase, record.hold()), (Phase::Ready, None));
    report(&mut record, &after, "check gpu-devices 1 found 3 of 4 GPUs");
    let reason = "the check `gpu-devices` failed: found 3 of 4 GPUs";
    assert_eq!(record.hold(), Some(reason));
}

#[test]
fn a_change_to_what_was_agreed_disarms_and_any_other_does_not() {
    let disarmed_by = |yaml: String| {
        let (mut record, edited) = (installing(&cluster(SITE)), cluster(&yaml));
        record.review(&edited, &edited.nodes()[0], START, START);
        assert_eq!(record.window.is_none(), record.arming.is_none());
        record.arming.is_none()
    };
    let with = |change: &str| format!("{SITE}overrides: {{n01: {{{change}}}}}\n");
    for change in [
        "system: second",
        "disk: /dev/disk/by-id/wwn-0x1",
        "partitions: [{mount: /, size: rest}]",
        "mac: '02:00:00:0a:00:02'",
        "address: 192.0.2.12",
        "boot: memory",
        "boot: external",
        "protected: true",
        "role: login",
    ] {
        assert!(disarmed_by(with(change)), "{change}");
    }
    assert!(disarmed_by(SITE.replace("image: base", "image: other")));
    assert!(!disarmed_by(with("features: [big], memory: 2GiB")));
}

#[test]
fn a_quiet_installer_stalls_first_and_loses_its_window_later() {
    let cluster = cluster(SITE);
    let (node, mut record) = (&cluster.nodes()[0], installing(&cluster));
    assert_eq!(record.state(node, minute(30)).0, State::Installing);
    record.review(&cluster, node, START, minute(31));
    let reason = "the installer went quiet after: unpacking".to_owned();
    assert_eq!(
        record.state(node, minute(31)),
        (State::Stalled, Some(reason))
    );
    assert!(record.window.is_some());
    record.review(&cluster, node, START, minute(61));
    assert_eq!(record.enter("token", minute(61)), Err(Denied::NoWindow));
}

#[test]
fn a_late_copy_of_a_firmware_request_does_not_lock_the_installer_out() {
    let cluster = cluster(SITE);
    let mut record = installing(&cluster);
    record.open_window(&cluster.nodes()[0], "hash".into(), "another".into(), START);
    assert_eq!(erase(&mut record, &cluster, "token", START), Ok(()));
}

#[test]
fn an_installer_that_is_slow_but_alive_is_cut_off_only_by_force() {
    let cluster = cluster(SITE);
    let (node, mut record) = (&cluster.nodes()[0], installing(&cluster));
    erase(&mut record, &cluster, "token", START).unwrap();
    let mut may_cut = |now, force| {
        record.review(&cluster, node, START, now);
        let (jobs, found) = (&Workload::Idle, &Identity::default());
        let cut = Act::CutPower { jobs, force, found };
        let allowed = gated(&cluster, now, |gate| gate.allow(&record, cut));
        (record.state(node, now).0, allowed.is_ok())
    };
    assert_eq!(may_cut(minute(45), false), (State::Stalled, false));
    assert_eq!(may_cut(minute(45), true), (State::Stalled, true));
    assert_eq!(may_cut(minute(61), false), (State::Stalled, true));
}

#[test]
fn expiry_spares_a_running_installer() {
    let cluster = cluster(SITE);
    let (node, mut record) = (&cluster.nodes()[0], installing(&cluster));
    erase(&mut record, &cluster, "token", minute(1439)).unwrap();
    record.review(&cluster, node, START, minute(1441));
    assert!(record.arming.is_some());
    record.review(&cluster, node, START, minute(1600));
    let reason = "the arming expired, with its disk already erased".to_owned();
    assert_eq!(
        record.state(node, minute(1600)),
        (State::Failed, Some(reason))
    );
}

#[test]
fn the_time_that_we_were_down_is_not_the_nodes_silence() {
    let cluster = cluster(SITE);
    let mut record = Record {
        last_heard: Some(START),
        ..Record::default()
    };
    record.review(&cluster, &cluster.nodes()[0], minute(100), minute(104));
    assert!(!record.offline);
    record.review(&cluster, &cluster.nodes()[0], minute(100), minute(106));
    assert!(record.offline);
}

/// Whatever this release stores, later ones must read.
#[test]
fn a_stored_record_is_read_whole() {
    let stored = include_str!("record-v1.json");
    let record: Record = serde_json::from_str(stored).unwrap();
    let written = serde_json::to_value(record).unwrap();
    fn assert_kept(stored: &serde_json::Value, written: &serde_json::Value) {
        match stored.as_object() {
            Some(fields) => fields
                .iter()
                .for_each(|(key, value)| assert_kept(value, &written[key])),
            None => assert_eq!(stored, written),
        }
    }
    assert_kept(&serde_json::from_str(stored).unwrap(), &written);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn in_any_order_of_events_one_arming_allows_one_install(
        events in prop::collection::vec(0..16u8, 0..200),
    ) {
        let cluster = cluster(SITE);
        let node = &cluster.nodes()[0];
        let (mut record, mut now) = (Record::default(), START);
        let (mut consent, mut starts) = (false, 0);
        for (number, event) in events.into_iter().enumerate() {
            let window = record.window.as_ref();
            let token = window.map(|window| window.token.clone()).unwrap_or_default();
            let was_started = record.clone().enter(&token, now).is_ok();
            match event {
                0 => {
                    arm(&mut record, &cluster, now);
                    (consent, starts) = (true, 0);
                }
                1 => {
                    record.cancel(now);
                    consent = false;
                }
                2..=4 => if let Some(image) = record.next_image(node, Some("hash")) {
                    prop_assert!(consent);
                    record.open_window(node, image.into(), number.to_string(), now);
                },
                5..=6 => record.delivered("hash", Delivery::Kernel, now),
                7..=8 => record.delivered("hash", Delivery::Initrd, now),
                9..=10 => prop_assert!(erase(&mut record, &cluster, &token, now).is_err() || consent),
                11 => if record.issue_key(&token, key(), now).is_ok() {
                    prop_assert!(consent);
                },
                12 => consent &= record.finish(&token, now).is_err(),
                13 => consent &= record.give_up(&token, "no disk", now).is_err(),
                14 => if record.hello(&key(), node, "boot", now).is_ok() {
                    prop_assert_eq!(&record.window, &None);
                },
                _ => {
                    now += Duration::from_secs(20 * 60);
                    record.review(&cluster, node, START, now);
                }
            }
            starts += u32::from(!was_started && record.clone().enter(&token, now).is_ok());
            prop_assert!(starts <= node.settings.limits.attempts);
            prop_assert!(record.arming.is_none() || record.hold().is_some());
        }
    }

    #[test]
    fn no_report_panics_or_carries_a_control_character(tail in "(check |disk |nic |probe |cpus |\n|.|[\\x00-\\x1f]){0,80}") {
        let body = format!("boot b\ncpus 1\nmemory_kib 1\nkernel k\n{tail}");
        let report = Report::parse(&Fields(&body)).unwrap();
        let said = report.checks.values().flatten().chain(report.checks.keys());
        let mut texts = said.chain(report.nics.values()).chain(&report.probes);
        prop_assert!(!texts.any(|text| text.contains(char::is_control)));
    }
}

#[test]
fn a_cut_that_a_netboot_needs_is_judged_like_any_and_is_undone_by_a_cancel() {
    use PowerStep::{NetbootOnce, Off, On};
    let bmc = "{type: ipmi, address: 192.0.2.101, credentials: bmc}";
    let login = "credentials: {bmc: {user: admin, password: {env: PATH}}}";
    let cluster = cluster(&format!(
        "{SITE}{login}\noverrides: {{n01: {{manager: {bmc}}}}}\n"
    ));
    let mut record = Record::default();
    arm(&mut record, &cluster, START);
    gated(&cluster, START, |gate| record.order_start(gate, false)).unwrap();
    let (id, found) = (record.power().unwrap().id, Identity::default());
    let begin = |record: &mut Record, step, jobs, now| {
        gated(&cluster, now, |gate| {
            record.begin_power_step(gate, id, step, &jobs, &found)
        })
    };
    record.stop_before_netboot(id);
    assert_eq!(record.power().unwrap().steps, [Off, NetbootOnce, On]);
    assert_eq!(
        begin(&mut record, Off, Workload::Busy, START),
        Err(Refusal::Busy)
    );
    begin(&mut record, Off, Workload::Idle, START).unwrap();
    record.took_power_step(id, Off, START);
    begin(&mut record, NetbootOnce, Workload::Idle, minute(180)).unwrap();
    record.cancel(minute(180));
    assert_eq!(record.power().unwrap().steps, [On]);
}

#[test]
fn a_fault_seen_before_the_manager_confirms_the_start_is_kept() {
    let bmc = "{type: ipmi, address: 192.0.2.101, credentials: bmc}";
    let login = "credentials: {bmc: {user: admin, password: {env: PATH}}}";
    let cluster = cluster(&format!(
        "{SITE}{login}\noverrides: {{n01: {{manager: {bmc}}}}}\n"
    ));
    let cause_once_started = |meanwhile: &dyn Fn(&mut Record)| {
        let mut record = Record::default();
        record.saw(&WireEvent::Declined);
        arm(&mut record, &cluster, START);
        meanwhile(&mut record);
        gated(&cluster, START, |gate| record.order_start(gate, false)).unwrap();
        let order = record.power.clone().unwrap();
        for step in order.steps {
            record.took_power_step(order.id, step, minute(1));
        }
        assert_eq!((&*record.step, record.since), ("powered on", minute(1)));
        record.hint.map(|hint| hint.cause)
    };
    let other = [192, 0, 2, 99].into();
    for event in [
        WireEvent::OtherDhcpServer(other),
        WireEvent::OtherAddress(other),
        WireEvent::UndeclaredRelay(other),
        WireEvent::WrongNetwork("storage".into()),
        WireEvent::Declined,
    ] {
        let cause = cause_once_started(&|record| record.saw(&event));
        assert_eq!(cause, event.cause());
    }
    assert_eq!(cause_once_started(&|_| ()), None);
    let switched_off = |record: &mut Record| record.hint = Some(Cause::PoweredOff.because("off"));
    assert_eq!(cause_once_started(&switched_off), None);
}

#[test]
fn only_news_from_a_running_node_waits_for_the_disk_and_one_more_hello_is_not_written() {
    let cluster = cluster(&format!("{SITE}overrides: {{n01: {{cpus: 2}}}}\n"));
    let (node, mut record) = (&cluster.nodes()[0], installing(&cluster));
    erase(&mut record, &cluster, "token", START).unwrap();
    record.issue_key("token", key(), START).unwrap();
    record.finish("token", START).unwrap();
    let mut ledger = Ledger::new([("n01".into(), Box::new(record))].into());
    // A hello, or a report of so many CPUs. Returns `None` if nothing is to be written.
    let mut send = |at, cpus: Option<u32>| {
        let ((), changed) = ledger.change("n01", |record, _| match cpus {
            None => _ = record.hello(&key(), node, "b", minute(at)).unwrap(),
            Some(cpus) => {
                let body = format!("boot b\ncpus {cpus}\nmemory_kib 1\nkernel k\n");
                let report = Report::parse(&Fields(&body)).unwrap();
                let breaker = &mut DrainBreaker::default();
                (record.reported(&key(), node, report, false, breaker, minute(at))).unwrap();
            }
        });
        assert_eq!(ledger.record("n01").last_heard(), Some(minute(at)));
        changed.map(|changed| (changed.matters, changed.is_news))
    };
    let (urgent, lazy) = (Some((true, true)), Some((false, false)));
    assert_eq!([send(1, None), send(2, Some(2))], [urgent, urgent]);
    assert_eq!([send(3, None), send(4, None)], [lazy, None]);
    assert_eq!([send(8, Some(2)), send(9, Some(4))], [lazy, urgent]);
    // The second bad report shows that the fault stays.
    let bad = [10, 11, 12].map(|at| send(at, Some(1)));
    assert_eq!(bad, [urgent, urgent, lazy]);
}
