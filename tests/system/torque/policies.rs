//! Reservations, fairshare and the ends of jobs. The simulator has none of these, so without the
//! real programs only the lines that they were seen to obey are checked.

use std::collections::BTreeSet;
use std::fs;

use super::*;

const OWNED: &str = "queues: {own: {max_walltime: 1h}, low: {default: true, max_walltime: 1h}}, \
    reservations: {mine: {nodes: 'n[01-02]', queues: [own]}}";

#[test]
fn maui_cfg_has_what_the_real_maui_obeys() {
    let timed = "}, day: {nodes: n03, queues: [own, low], days: weekdays, hours: '08:00-21:00'}}";
    let keys = format!("{}{timed}, fairshare: true", OWNED.trim_end_matches('}'));
    let batch = format!("batch: {{type: torque, server: head, manage: all, {keys}}}\n");
    let config = Head::stopped(&(SITE.to_owned() + &batch)).run("render --batch maui.cfg");
    for line in [
        "SERVERHOST head",
        "RESDEPTH 128",
        "LOGLEVEL 3",
        "NODEALLOCATIONPOLICY MINRESOURCE",
        "FSPOLICY DEDICATEDPS",
        "FSINTERVAL 42:00:00",
        "ENABLENEGJOBPRIORITY TRUE",
        "REJECTNEGPRIOJOBS FALSE",
        "SRCFG[mine] PERIOD=INFINITY",
        "# mine has n[01-02]",
        "SRCFG[mine] NODEFEATURES=rsv_mine TASKCOUNT=2 HOSTLIST=^$",
        "SRCFG[day] PERIOD=DAY DAYS=Mon,Tue,Wed,Thu,Fri STARTTIME=08:00:00 ENDTIME=21:00:00 DEPTH=14",
        "SRCFG[day] CLASSLIST=own,low",
    ] {
        assert!(config.lines().any(|one| one == line), "{line}\n{config}");
    }
}

#[test]
#[ignore = "needs the real Maui"]
fn a_reserved_node_stays_so_if_it_was_out_when_maui_started_or_has_its_full_name() {
    let torque = Torque::start();
    torque.require_real();
    torque.qmgr("create node n02.cluster.test");
    // No MOM runs yet.
    let head = Head::serving(&queues_site(&torque, OWNED));
    head.run("batch apply");
    let is_reserved = |node: &str| {
        torque.wait_until_up(node);
        let intruder = torque.submit("ada", &format!("-l nodes={node}")).unwrap();
        torque.assert_waits(&intruder, &format!("-q own -l nodes={node}"));
        torque.delete(&intruder);
    };
    torque.start_moms(&["n01"]);
    is_reserved("n01");
    torque.start_moms(&["n03"]);
    assert_eq!(torque.place(""), ["n03"]);
    torque.start_moms(&["n02.cluster.test"]);
    is_reserved("n02.cluster.test");

    head.run("drain n01 --reason x");
    torque.run(&["host.sh", "restart-maui"]);
    assert_eq!(torque.place(""), ["n03"]);
    head.run("resume n01");
    is_reserved("n01");

    head.apply(&queues_site(&torque, &OWNED.replace("01-02", "02-03")));
    head.run("batch apply");
    is_reserved("n03");
    assert_eq!(torque.place(""), ["n01"]);
}

#[test]
#[ignore = "needs the real Maui"]
fn timed_reservations_have_their_own_nodes_days_and_hours() {
    let torque = Torque::start();
    torque.require_real();
    let keys = "queues: {q: }, reservations: {end: {nodes: n02, queues: [q], days: weekends}, \
        day: {nodes: n01, queues: [q], days: weekdays, hours: '08:00-21:00'}}";
    let _head = with_queues(&torque, keys);
    // The node, name, length, day and time of those that are yet to begin.
    let coming = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
        [node, "User", name, _, _, _, length, day, _, _, time] if !name.contains(".0.") => {
            Some(format!("{node} {} {length} {day} {time}", &name[..3]))
        }
        _ => None,
    };
    let weekdays =
        ["Mon", "Tue", "Wed", "Thu", "Fri"].map(|day| format!("n01 day 13:00:00 {day} 08:00:00"));
    let weekend = ["Sat", "Sun"].map(|day| format!("n02 end 1:00:00:00 {day} 00:00:00"));
    let expected = BTreeSet::from_iter(weekdays.into_iter().chain(weekend));
    until("Maui has them all, and no others", || {
        let shown = torque.attempt("root", &["showres", "-n"]).stdout;
        BTreeSet::from_iter(String::from_utf8_lossy(&shown).lines().filter_map(coming)) == expected
    });
}

#[test]
#[ignore = "needs the real Maui"]
fn of_two_heavy_users_the_lighter_goes_first() {
    let torque = Torque::start();
    torque.require_real();
    let keys = "fairshare: true, queues: {q: {default: true, max_walltime: 1h}}";
    let _head = with_queues(&torque, keys);
    let whole = |nodes| format!("-l nodes={nodes}:ppn=4");
    let running = [("bob", 2), ("ada", 1)].map(|(user, n)| torque.submit(user, &whole(n)).unwrap());
    running.iter().for_each(|id| drop(torque.hosts_of(id)));
    let [bobs, adas] = ["bob", "ada"].map(|user| torque.submit(user, &whole(1)).unwrap());
    let priority = |id: &str| {
        let report = torque.attempt("root", &["checkjob", id.split('.').next()?]);
        let report = String::from_utf8(report.stdout).ok()?;
        let figure = report
            .split_once("StartPriority:")?
            .1
            .split_whitespace()
            .next();
        figure?.parse::<i64>().ok()
    };
    until("both are over their share, and bob further", || {
        priority(&bobs)
            .zip(priority(&adas))
            .is_some_and(|(bob, ada)| bob < ada && ada < 0)
    });
    torque.delete(&running[1]);
    torque.hosts_of(&adas);
    assert_eq!(torque.job(&bobs).unwrap().get("job_state"), "Q");
}

#[test]
#[ignore = "needs the real Maui"]
fn a_node_takes_a_job_on_each_of_forty_cores() {
    let torque = Torque::start();
    torque.require_real();
    let keys = "queues: {q: {default: true, max_walltime: 1h, needs: [N1]}}";
    let head = Head::serving(&queues_site(&torque, keys).replace("cpus: 4", "cpus: 40"));
    torque.start_moms(&["n01"]);
    head.run("batch apply");
    let jobs = Vec::from_iter((0..40).map(|_| torque.submit("ada", "").unwrap()));
    jobs.iter().for_each(|id| drop(torque.hosts_of(id)));
    let log = fs::read_to_string(torque.path("maui/log/maui.log")).unwrap();
    has(&log, "successfully started");
    assert!(!log.contains("ERROR:    cannot create reservation"));
}

#[test]
#[ignore = "needs real MOMs"]
fn a_parallel_job_that_asks_for_no_time_runs_on_its_nodes_until_the_longest() {
    let torque = Torque::start();
    torque.require_real();
    let _head = with_queues(&torque, "queues: {q: {default: true, max_walltime: 15s}}");
    fs::write(
        torque.path("home/sleep"),
        "PATH=$PBS_O_PATH pbsdsh uname -n\nexec sleep 900\n",
    )
    .unwrap();
    let job = torque.submit("ada", "-l nodes=3 -o /home/ada/out").unwrap();
    torque.hosts_of(&job);
    until("the job is ended", || torque.job(&job).is_none());
    let output = fs::read_to_string(torque.path("home/ada/out")).unwrap();
    for line in ["n01\n", "n02\n", "n03\n"] {
        has(&output, line);
    }
}

#[test]
#[ignore = "needs the real qalter"]
fn a_queued_job_cannot_be_altered_to_more_nodes_than_its_queue_allows() {
    let torque = Torque::start();
    torque.require_real();
    let _head = with_queues(&torque, "queues: {q: {default: true, max_nodes: 2}}");
    let job = torque.submit("ada", "-h -l nodes=1:ppn=4").unwrap();
    let alter = |nodes| {
        torque
            .attempt("ada", &["qalter", "-l", nodes, &job])
            .status
            .success()
    };
    assert_eq!(
        ["nodes=2:ppn=4", "nodes=3", "nodes=10"].map(alter),
        [true, false, false]
    );
}
