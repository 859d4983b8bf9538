//! Jobs, routed and limited as pbs_server does it. None ends by itself.

use super::attributes::{clock, is_on, seconds, value};
use super::server::{Reply, Request, Server, UNAUTHORIZED, UNKNOWN_QUEUE};

/// There is no `S`.
const SELECTABLE_STATES: &str = "CEHQRTW";

#[derive(Clone, Default)]
pub struct Job {
    pub queue: String,
    /// Empty while it waits.
    pub hosts: Vec<String>,
    /// It keeps its hosts, but they no longer list it.
    suspended: bool,
    user: String,
    walltime: Option<u64>,
    pub nodect: Option<u64>,
    /// The hosts that it asks for by name.
    pub named: Vec<String>,
}

impl Job {
    fn state(&self) -> char {
        match (self.hosts.is_empty(), self.suspended) {
            (true, _) => 'Q',
            (_, true) => 'S',
            _ => 'R',
        }
    }
}

impl Server {
    pub fn id(&self, number: u32) -> String {
        format!("{number}.{}", self.name)
    }

    pub fn jobs_on(&self, host: &str) -> impl Iterator<Item = u32> {
        let there = move |job: &Job| !job.suspended && job.hosts.iter().any(|one| one == host);
        let jobs = self.jobs.iter().filter(move |(_, job)| there(job));
        jobs.map(|(number, _)| *number)
    }

    pub fn qselect(&self, request: &Request) -> Reply {
        let states = request.flag('s').unwrap_or(".ne.");
        let (wanted, states) =
            (states.strip_prefix(".ne.")).map_or((true, states), |it| (false, it));
        if !states.chars().all(|it| SELECTABLE_STATES.contains(it)) {
            return Reply::failure(2, "qselect: illegal -s value");
        }
        match request.flag('l') {
            None => {}
            Some(other) if !other.starts_with("neednodes.eq.") => {
                return Reply::failure(2, "qselect: illegal -l value");
            }
            Some(_) if request.is_manager => return Reply::default(),
            Some(_) => return Reply::failure(155, "qselect: read only or insufficient permission"),
        }
        let sees_all = request.is_manager || is_on(&self.attributes, "query_other_jobs");
        let chosen = self.jobs.iter().filter(|(_, job)| {
            (sees_all || job.user == request.user) && states.contains(job.state()) == wanted
        });
        Reply::printing(chosen.map(|(number, _)| self.id(*number) + "\n").collect())
    }

    pub fn act_on_jobs(&mut self, program: &str, request: &Request) -> Reply {
        let mut text = String::new();
        for id in &request.operands {
            let number = id.split('.').next().unwrap().parse().unwrap_or(u32::MAX);
            let full_id = self.id(number);
            let Some(job) = self.jobs.get_mut(&number) else {
                return Reply::failure(153, &format!("{program}: Unknown Job Id {id}"));
            };
            match program {
                "qdel" => drop(self.jobs.remove(&number)),
                "qsig" => job.suspended = request.flag('s') == Some("suspend"),
                "qrun" => job.hosts.extend(request.flag('H').map(String::from)),
                _ => text += &in_full(&full_id, job),
            }
        }
        Reply::printing(text)
    }

    pub fn qsub(&mut self, request: &Request) -> Reply {
        match self.submit(request) {
            Ok(job) => {
                self.jobs.insert(self.next_job, job);
                self.next_job += 1;
                Reply::printing(self.id(self.next_job - 1) + "\n")
            }
            Err(why) => Reply::failure(1, &format!("qsub: {why}")),
        }
    }

    /// Takes `-l walltime=TIME,nodes=COUNT` and `nodes=HOST`.
    fn submit(&self, request: &Request) -> Result<Job, &'static str> {
        let mut job = Job {
            user: request.user.into(),
            ..Job::default()
        };
        for resource in request.flag('l').into_iter().flat_map(|all| all.split(',')) {
            match resource.split_once('=') {
                Some(("walltime", time)) => job.walltime = seconds(time),
                Some(("nodes", nodes)) => {
                    job.nodect = Some(nodes.parse().unwrap_or(1));
                    job.named
                        .extend(self.nodes.contains_key(nodes).then(|| nodes.into()));
                }
                _ => return Err("Unknown resource type"),
            }
        }
        let default = value(&self.attributes, "default_queue");
        let queue = request.flag('q').or(default);
        self.admit(job, queue.ok_or("No default queue specified")?)
    }

    /// The job as it is once in an execution queue. The first destination that takes it wins.
    fn admit(&self, mut job: Job, name: &str) -> Result<Job, &'static str> {
        let queue = self.queue(name).ok_or(UNKNOWN_QUEUE)?;
        let on_list = |kind: &str, is_job: &dyn Fn(&String) -> bool| {
            let list = queue.get(&format!("acl_{kind}s"));
            is_on(queue, &format!("acl_{kind}_enable"))
                .then(|| list.is_some_and(|list| list.iter().any(is_job)))
        };
        let is_in =
            |group: &String| is_on(queue, "acl_group_sloppy") && self.is_in(&job.user, group);
        let lists = [
            on_list("user", &|it| *it == job.user),
            on_list("group", &is_in),
        ];
        let allowed = !lists.contains(&Some(false))
            || is_on(queue, "acl_logic_or") && lists.contains(&Some(true));
        let number = |key: &str| value(queue, &format!("resources_{key}")).and_then(seconds);
        // A job passes any limit on what it does not ask for.
        let within = |resource: &str, amount: Option<u64>| {
            let [least, most] = ["min", "max"].map(|side| number(&format!("{side}.{resource}")));
            amount.is_none_or(|it| (least.unwrap_or(0)..=most.unwrap_or(u64::MAX)).contains(&it))
        };
        if !is_on(queue, "enabled") {
            return Err("Queue is not enabled");
        } else if !allowed {
            return Err(UNAUTHORIZED);
        } else if !within("walltime", job.walltime) || !within("nodect", job.nodect) {
            return Err("Job exceeds queue resource limits");
        }
        // Of a routing queue's defaults, only this one stays with the job.
        job.nodect = job.nodect.or(number("default.nodes"));
        if value(queue, "queue_type") == Some("Route") {
            let mut destinations = queue["route_destinations"].iter();
            let routed = destinations.find_map(|next| self.admit(job.clone(), next).ok());
            return routed.ok_or("Job rejected by all possible destinations");
        }
        job.walltime = job.walltime.or(number("default.walltime"));
        job.queue = name.to_owned();
        Ok(job)
    }

    fn is_in(&self, user: &str, group: &str) -> bool {
        let has_both = |line: &str| {
            line.starts_with(&format!("{group}:")) && line.ends_with(&format!(":{user}"))
        };
        self.file("etc/group").lines().any(has_both)
    }
}

/// Long lines are folded, in the middle of a word.
fn in_full(id: &str, job: &Job) -> String {
    let hosts = Vec::from_iter(job.hosts.iter().map(|host| format!("{host}/0"))).join("+");
    let mut text = format!("Job Id: {id}\n");
    for (key, value) in [
        ("job_state", job.state().to_string()),
        ("queue", job.queue.clone()),
        ("session_id", if hosts.is_empty() { "" } else { "1" }.into()),
        ("exec_host", hosts),
        (
            "Resource_List.walltime",
            job.walltime.map(clock).unwrap_or_default(),
        ),
    ] {
        if !value.is_empty() {
            let line = format!("    {key} = {value}");
            let pieces = line.as_bytes().chunks(78).map(String::from_utf8_lossy);
            text += &(Vec::from_iter(pieces).join("\n\t") + "\n");
        }
    }
    text + "\n"
}
