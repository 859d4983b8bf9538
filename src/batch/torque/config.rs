//! Torque's queues as directives of qmgr, and Maui's configuration.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::batch::{BatchFile, file};
use crate::inventory::{Batch, Cluster, Days, Queue, Reservation, Role};
use crate::nodeset::fold;
use crate::render::{Templates, this_host};

/// Maui's fairshare windows in one half-life, with a decay of 0.84 from one to the next.
const WINDOWS_A_HALF_LIFE: u32 = 4;

/// The directives for qmgr, and then Maui's file if Maui is the scheduler.
pub fn render(cluster: &Cluster, batch: &Batch, templates: &Templates) -> Result<Vec<BatchFile>> {
    let variables = variables(cluster, batch);
    let mut files = vec![BatchFile {
        name: "qmgr".into(),
        path: None,
        text: templates.render("qmgr", &variables)?,
    }];
    if !batch.policy.pbs_sched {
        let text = templates.render("maui", &variables)?;
        files.push(BatchFile::at(batch.config.clone(), file::seal(&text)));
    }
    Ok(files)
}

#[derive(Serialize)]
struct Variables<'a> {
    server: String,
    /// The queues, with those that run jobs first.
    queues: Vec<TorqueQueue<'a>>,
    kill_delay: Option<u64>,
    reservations: Vec<Standing<'a>>,
    fairshare_window: Option<String>,
    shares: &'a [(String, u32)],
    /// The login nodes.
    submit_hosts: Vec<&'a str>,
    pbs_sched: bool,
    server_settings: Vec<&'a String>,
    settings: Vec<&'a String>,
    /// The keys of `settings`, in upper case.
    set: Vec<String>,
}

#[derive(Serialize)]
struct TorqueQueue<'a> {
    name: &'a str,
    default: bool,
    /// The properties that its nodes must have.
    needs: Vec<String>,
    /// Each attribute and its value.
    limits: Vec<(&'static str, String)>,
    routes: &'a [String],
    users: &'a [String],
    groups: &'a [String],
    priority: Option<u32>,
    settings: &'a [String],
    /// The attributes that `settings` names.
    set: Vec<&'a str>,
}

#[derive(Serialize)]
struct Standing<'a> {
    name: &'a str,
    /// Its nodes, as a range.
    nodes: String,
    count: usize,
    property: String,
    queues: &'a [String],
    /// The days on which it holds. `None` is always.
    days: Option<&'static str>,
    start: Option<String>,
    end: Option<String>,
}

fn variables<'a>(cluster: &'a Cluster, batch: &'a Batch) -> Variables<'a> {
    let main = TorqueQueue {
        name: "main",
        default: true,
        needs: Vec::new(),
        limits: Vec::new(),
        routes: &[],
        users: &[],
        groups: &[],
        priority: None,
        settings: &[],
        set: Vec::new(),
    };
    let mut queues = Vec::from_iter(batch.queues.iter().map(|one| queue(one, &batch.queues)));
    queues.extend(batch.queues.is_empty().then_some(main));
    queues.sort_by_key(|queue| !queue.routes.is_empty());
    let (server_settings, settings): (Vec<_>, Vec<_>) =
        (batch.settings.iter()).partition(|line| line.starts_with("set server "));
    let key = |line: &&String| Some(line.split([' ', '[']).next()?.to_uppercase());
    let policy = &batch.policy;
    let fairshare = policy.fairshare.as_ref();
    Variables {
        server: batch.server.clone().unwrap_or_else(this_host),
        queues,
        kill_delay: policy.kill_delay.map(|delay| delay.as_secs()),
        reservations: policy.reservations.iter().map(standing).collect(),
        fairshare_window: fairshare.map(|it| clock(it.half_life / WINDOWS_A_HALF_LIFE)),
        shares: fairshare.map_or(&[][..], |it| &it.shares[..]),
        submit_hosts: (cluster.nodes().iter())
            .filter(|node| node.settings.role == Role::Login)
            .map(|node| &*node.name)
            .collect(),
        pbs_sched: policy.pbs_sched,
        set: settings.iter().filter_map(key).collect(),
        server_settings,
        settings,
    }
}

/// A queue's attributes. Torque holds a job only to the limits on what it asks for, so the defaults
/// must fit them.
fn queue<'a>(queue: &'a Queue, all: &[Queue]) -> TorqueQueue<'a> {
    let count = |count: u32| count.to_string();
    let several = |queue: &Queue| queue.min_nodes.filter(|least| *least > 1);
    let mut routes = all.iter().filter(|one| queue.routes.contains(&one.name));
    let default_nodes = several(queue).or(routes.any(|one| several(one).is_some()).then_some(1));
    let limits = [
        ("resources_min.walltime", queue.min_walltime.map(clock)),
        ("resources_max.walltime", queue.max_walltime.map(clock)),
        ("resources_default.walltime", queue.time_given().map(clock)),
        ("resources_min.nodect", queue.min_nodes.map(count)),
        ("resources_max.nodect", queue.max_nodes.map(count)),
        // `qalter` is held to this one, and not to the one above.
        ("resources_max.nodes", queue.max_nodes.map(count)),
        ("resources_default.nodes", default_nodes.map(count)),
    ];
    let given = |(name, value): (_, Option<String>)| Some((name, value?));
    TorqueQueue {
        name: &queue.name,
        default: queue.default,
        needs: (queue.needs.iter().cloned().chain(queue.property())).collect(),
        limits: limits.into_iter().filter_map(given).collect(),
        routes: &queue.routes,
        users: &queue.users,
        groups: &queue.groups,
        priority: queue.priority,
        settings: &queue.settings,
        set: (queue.settings.iter())
            .filter_map(|line| line.split([' ', '=']).next())
            .collect(),
    }
}

fn standing(reservation: &Reservation) -> Standing<'_> {
    let period = reservation.period;
    let time = |minutes: u32| clock(Duration::from_secs(u64::from(minutes) * 60));
    Standing {
        name: &reservation.name,
        nodes: fold(reservation.nodes.iter().map(String::as_str)),
        count: reservation.nodes.len(),
        property: reservation.property(),
        queues: &reservation.queues,
        days: period.map(|period| match period.days {
            Days::All => "Mon,Tue,Wed,Thu,Fri,Sat,Sun",
            Days::Weekdays => "Mon,Tue,Wed,Thu,Fri",
            Days::Weekends => "Sat,Sun",
        }),
        start: period.map(|period| time(period.start)),
        end: period.map(|period| time(period.end)),
    }
}

fn clock(time: Duration) -> String {
    let seconds = time.as_secs();
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    format!("{hours:02}:{minutes:02}:{:02}", seconds % 60)
}
