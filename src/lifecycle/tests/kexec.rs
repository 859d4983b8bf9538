//! The guards on the window that a kexec opens, and on the power cycle that follows one.

use super::*;
use crate::inventory::Channel;

const MANAGED: &str = "credentials: {bmc: {user: admin, password: {env: PATH}}}
overrides: {n01: {kexec: true, manager: {type: ipmi, address: 192.0.2.101, credentials: bmc}}}\n";
const NETBOOT: NodeAction = NodeAction::PowerCycle;
const REBOOT: NodeAction = NodeAction::Reboot { boot: None };

fn site() -> Cluster {
    cluster(&format!("{SITE}{MANAGED}"))
}

/// An installed node, altered by `edit`, whose rollout has just begun this action.
fn changing(cluster: &Cluster, action: NodeAction, edit: impl FnOnce(&mut Record)) -> Record {
    let mut record = installing(cluster);
    record.issue_key("token", key(), START).unwrap();
    record.finish("token", START).unwrap();
    edit(&mut record);
    record.join_rollout(RolloutProgress::default());
    if action == NETBOOT {
        arm(&mut record, cluster, START);
    }
    record.begin_change(action, "changing", None, START);
    gated(cluster, START, |gate| record.choose_kexec(gate, true));
    record
}

fn hello(record: &mut Record, cluster: &Cluster, boot: &str) -> Option<KexecErrand> {
    gated(cluster, START, |gate| {
        record.hello(&key(), gate.node, boot, START).unwrap();
        record.hand_out_kexec(gate, boot, None, || Some("new".into()))
    })
}

fn fetched(record: &mut Record) {
    record.reported_action(&key(), "0 fetched", START).unwrap();
}

fn is_overdue(record: &Record, cluster: &Cluster, awake: u64, now: u64) -> bool {
    record.kexec_is_overdue(&cluster.nodes()[0], minute(awake), minute(now))
}

#[test]
fn the_window_opens_once_and_only_after_the_key_has_said_that_both_files_are_there() {
    let site = site();
    let mut record = changing(&site, NETBOOT, |_| ());
    // Any user can fetch them, and send a report.
    record.delivered("hash", Delivery::Kernel, START);
    record.delivered("hash", Delivery::Initrd, START);
    let guess = Credential::new("guess", Channel::Tls);
    let forged = record.reported_action(&guess, "0 fetched", START);
    assert_eq!(forged, Err(Denied::WrongKey));
    let fetch = Some(KexecErrand::Fetch("hash".into()));
    assert_eq!(hello(&mut record, &site, "a"), fetch);
    assert_eq!(record.window, None);

    fetched(&mut record);
    assert_eq!(hello(&mut record, &site, "a"), Some(KexecErrand::Netboot));
    assert_eq!(record.arming().unwrap().attempts, 1);
    assert!(record.clone().enter("new", START).is_ok());

    for _ in 0..2 {
        fetched(&mut record);
        assert_eq!(hello(&mut record, &site, "a"), None);
        assert_eq!((&record.window, record.action()), (&None, Some(&NETBOOT)));
        assert_eq!(record.arming().unwrap().attempts, 0);
    }
}

#[test]
fn no_window_opens_for_a_node_that_is_not_armed_or_has_no_attempt_left() {
    let site = site();
    let mut unarmed = changing(&site, REBOOT, |_| ());
    let mut cancelled = changing(&site, NETBOOT, |_| ());
    let mut spent = cancelled.clone();
    spent.arming.as_mut().unwrap().attempts = 3;
    for record in [&mut unarmed, &mut cancelled, &mut spent] {
        fetched(record);
    }
    cancelled.cancel(START);
    for record in [&mut unarmed, &mut cancelled, &mut spent] {
        assert_ne!(hello(record, &site, "a"), Some(KexecErrand::Netboot));
        assert_eq!(record.window, None);
    }
    assert_eq!(spent.cause, Some(Cause::InstallLoop));
}

#[test]
fn a_node_whose_window_would_not_be_safe_is_power_cycled_as_ever() {
    let declined = |cluster: &Cluster, edit: fn(&mut Installed), why: &str| {
        let record = changing(cluster, NETBOOT, |it| edit(it.installed.as_mut().unwrap()));
        assert_eq!(record.action(), Some(&NETBOOT));
        assert!(record.why_no_kexec().unwrap().contains(why), "{why}");
    };
    declined(&site(), |it| it.channel = Channel::Clear, "TLS");
    declined(&site(), |it| it.channel = Channel::Signed, "TLS");
    declined(&site(), |it| it.adopted = true, "another tool");
    let no_tls = format!("{SITE}{MANAGED}services: {{https: false}}\n");
    declined(&cluster(&no_tls), |_| (), "TLS");
    let preseed = SITE.replace(
        "debian: {installer: image, image: base,",
        "debian: {installer: preseed, release: bookworm, repos: [debs],",
    );
    let repos = "repos: {debs: {type: deb, url: 'http://192.0.2.9/debian', suites: bookworm}}\n";
    declined(&cluster(&(preseed + MANAGED + repos)), |_| (), "installer");
}

#[test]
fn the_token_of_a_kexec_does_not_replace_a_tpm() {
    let site = site();
    let mut record = changing(&site, NETBOOT, |record| {
        let (key, since, refused) = ("own".into(), START, None);
        record.tpm = Some(Box::new(Tpm {
            key,
            since,
            refused,
        }));
    });
    fetched(&mut record);
    hello(&mut record, &site, "a");
    let refusal = record.issue_key("new", key(), START).unwrap_err();
    assert!(matches!(refusal, Denied::WrongTpm(_)));
}

#[test]
fn a_netboot_is_overdue_until_its_kernel_or_its_firmware_is_heard() {
    let site = site();
    let mut record = changing(&site, NETBOOT, |_| ());
    assert!(is_overdue(&record, &site, 0, 6));
    fetched(&mut record);
    hello(&mut record, &site, "a");
    let overdue =
        [(0, 5), (0, 6), (4, 6)].map(|(awake, now)| is_overdue(&record, &site, awake, now));
    assert_eq!(overdue, [false, true, false]);

    let mut reset = record.clone();
    record.enter("new", START).unwrap();
    let request = BootRequest {
        port: site.nodes()[0].macs[0],
        firmware: Firmware::Bios,
        has_loader: true,
        target: None,
    };
    let token = || Some("third".into());
    gated(&site, START, |gate| {
        reset.firmware_asked(gate, request, token)
    })
    .unwrap();
    assert_eq!(reset.arming().unwrap().attempts, 0);
    assert!(!is_overdue(&record, &site, 0, 6) && !is_overdue(&reset, &site, 0, 6));
}

#[test]
fn the_power_cycle_spares_jobs_a_node_that_is_back_and_one_that_an_admin_switched_off() {
    let site = site();
    let mut started = changing(&site, REBOOT, |_| ());
    assert_eq!(
        hello(&mut started, &site, "a"),
        Some(KexecErrand::OwnKernel)
    );
    let ended = |jobs: Workload| {
        let mut record = started.clone();
        gated(&site, minute(6), |gate| {
            record.end_overdue_kexec(gate, &jobs)
        });
        record
    };
    assert_eq!(ended(Workload::Busy).power, None);
    assert_eq!(ended(Workload::Unknown(String::new())), started);

    let mut late = ended(Workload::Idle);
    assert_eq!(late.power().unwrap().steps, [PowerStep::Off, PowerStep::On]);
    hello(&mut late, &site, "b");
    assert_eq!((late.power(), late.action()), (None, None));

    gated(&site, START, |gate| {
        let off = started.command_power(gate, &[PowerStep::Off], &Workload::Idle, false);
        off.unwrap()
    });
    assert!(!is_overdue(&started, &site, 0, 6));
}

#[test]
fn a_rollback_leaves_a_hung_node_watched_and_unknown_jobs_are_not_waited_for_for_ever() {
    let site = site();
    let mut record = changing(&site, REBOOT, |_| ());
    hello(&mut record, &site, "a");
    record.withdraw(START);
    assert!(record.is_watched_in_kexec() && is_overdue(&record, &site, 0, 6));
    let jobs = Workload::Unknown(String::new());
    gated(&site, minute(16), |gate| {
        record.end_overdue_kexec(gate, &jobs)
    });
    assert!(record.why_no_kexec().unwrap().contains("is not reset"));
    assert!(!record.is_watched_in_kexec() && record.power.is_none());
}

#[test]
fn a_diskless_node_is_set_to_netboot_beside_its_kexec() {
    let managed = MANAGED.replace("kexec: true", "kexec: true, boot: memory");
    let record = changing(&cluster(&format!("{SITE}{managed}")), NETBOOT, |_| ());
    assert_eq!(record.power().unwrap().steps, [PowerStep::NetbootAlways]);
    assert!(record.awaits_kexec());
}
