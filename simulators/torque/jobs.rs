//! Jobs: routed and limited as pbs_server does it, and placed as Maui would. None ends by itself.

use super::attributes::{Attributes, seconds};
use super::server::{Reply, Server, UNKNOWN_QUEUE, flag, options};

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub queue: String,
    /// Empty while it waits.
    pub hosts: Vec<String>,
    /// It keeps its hosts, but they no longer list it.
    pub suspended: bool,
    user: String,
    group: String,
    walltime: Option<u64>,
    nodect: u64,
    /// Properties, or a host's name.
    needs: Vec<String>,
}

impl Server {
    pub(super) fn job_command(&mut self, program: &str, words: &[&str]) -> Reply {
        let (flags, operands) = options(words, "qlsuW");
        let mut places = flag(&flags, 'q')
            .into_iter()
            .chain(operands.iter().copied());
        let server = places.find_map(|place| Some(place.split_once('@')?.1));
        if let Some(failure) = self.unreachable(program, server) {
            return failure;
        }
        if program == "qsub" {
            return match self.submit(&flags) {
                Ok(number) => Reply::printing(format!("{number}.{}\n", self.name)),
                Err(why) => Reply::failure(1, &format!("qsub: {why}")),
            };
        }
        let mut numbers = Vec::new();
        for id in operands.iter().filter(|id| !id.starts_with('@')) {
            match id.split(['.', '@']).next().unwrap().parse::<u32>() {
                Ok(number) if self.jobs.contains_key(&number) => numbers.push(number),
                _ => return Reply::failure(153, &format!("{program}: Unknown Job Id {id}")),
            }
        }
        if numbers.is_empty() && ["qstat", "qselect"].contains(&program) {
            numbers.extend(self.jobs.keys());
        }
        let mut text = String::new();
        for number in numbers {
            let (id, job) = (
                format!("{number}.{}", self.name),
                self.jobs.get_mut(&number).unwrap(),
            );
            let state = match (job.hosts.is_empty(), job.suspended) {
                (true, _) => "Q",
                (_, true) => "S",
                _ => "R",
            };
            match program {
                "qdel" => drop(self.jobs.remove(&number)),
                "qsig" => job.suspended = flag(&flags, 's') == Some("suspend"),
                "qselect" if flag(&flags, 's').is_none_or(|states| states.contains(state)) => {
                    text += &(id + "\n")
                }
                "qselect" => {}
                _ if flag(&flags, 'f').is_some() => text += &in_full(&id, state, job),
                _ => text += &format!("{id:25} STDIN {} 0 {state} {}\n", job.user, job.queue),
            }
        }
        Reply::printing(text)
    }

    /// Takes `-q`, `-u USER`, `-W group_list=GROUP` and `-l walltime=TIME,nodes=COUNT:PROPERTY`.
    fn submit(&mut self, flags: &[(char, &str)]) -> Result<u32, &'static str> {
        let group = flag(flags, 'W').and_then(|value| value.strip_prefix("group_list="));
        let mut job = Job {
            user: flag(flags, 'u').unwrap_or("user").into(),
            group: group.unwrap_or("users").into(),
            nodect: 1,
            ..Job::default()
        };
        let requests = flags
            .iter()
            .filter(|flag| flag.0 == 'l')
            .flat_map(|flag| flag.1.split(','));
        for request in requests {
            match request.split_once('=') {
                Some(("walltime", time)) => job.walltime = seconds(time),
                Some(("nodes", parts)) => {
                    for part in parts.split(':') {
                        match part.parse() {
                            Ok(count) => job.nodect = count,
                            Err(_) => job.needs.push(part.into()),
                        }
                    }
                }
                _ => return Err("Unknown resource type"),
            }
        }
        let named = flag(flags, 'q')
            .and_then(|queue| queue.split('@').next())
            .filter(|queue| !queue.is_empty());
        let queue = named.or(value(&self.attributes, "default_queue"));
        let job = self.admit(job, queue.ok_or("No default queue specified")?, 0)?;
        let number = self.next_job;
        self.jobs.insert(number, job);
        self.next_job += 1;
        Ok(number)
    }

    /// The job as it is once in an execution queue. The first destination that takes it wins.
    fn admit(&self, mut job: Job, name: &str, hops: u32) -> Result<Job, &'static str> {
        let queue = self.queues.get(name).ok_or(UNKNOWN_QUEUE)?;
        let is_on = |key: &str| value(queue, key) == Some("True");
        let on_list = |kind: &str, who: &String| {
            let list = queue.get(&format!("acl_{kind}s"));
            is_on(&format!("acl_{kind}_enable"))
                .then(|| list.is_some_and(|list| list.contains(who)))
        };
        let lists = [on_list("user", &job.user), on_list("group", &job.group)];
        let allowed =
            !lists.contains(&Some(false)) || is_on("acl_logic_or") && lists.contains(&Some(true));
        // A job that asks for no time passes any limit on it.
        let within = |resource: &str, amount: Option<u64>| {
            let limit = |side: &str| {
                value(queue, &format!("resources_{side}.{resource}")).and_then(seconds)
            };
            amount.is_none_or(|amount| {
                (limit("min").unwrap_or(0)..=limit("max").unwrap_or(u64::MAX)).contains(&amount)
            })
        };
        if !is_on("enabled") {
            return Err("Queue is not enabled");
        } else if hops == 0 && is_on("from_route_only") {
            return Err("Access to queue is denied");
        } else if !allowed {
            return Err("Unauthorized Request");
        } else if !within("walltime", job.walltime) || !within("nodect", Some(job.nodect)) {
            return Err("Job exceeds queue resource limits");
        }
        job.walltime = job
            .walltime
            .or(value(queue, "resources_default.walltime").and_then(seconds));
        if value(queue, "queue_type") == Some("Route") {
            let mut destinations = queue["route_destinations"].iter().filter(|_| hops < 10);
            let routed = destinations.find_map(|next| self.admit(job.clone(), next, hops + 1).ok());
            return routed.ok_or("Job rejected by all possible destinations");
        }
        let needs = value(queue, "resources_default.neednodes")
            .into_iter()
            .flat_map(|needs| needs.split(':'));
        job.needs.extend(
            needs
                .filter(|need| need.parse::<u32>().is_err())
                .map(String::from),
        );
        job.queue = name.to_owned();
        Ok(job)
    }

    pub(super) fn jobs_on(&self, host: &str) -> impl Iterator<Item = u32> {
        let there = move |job: &Job| !job.suspended && job.hosts.iter().any(|one| one == host);
        self.jobs
            .iter()
            .filter(move |(_, job)| there(job))
            .map(|(number, _)| *number)
    }

    pub(super) fn schedule(&mut self) {
        for number in Vec::from_iter(self.jobs.keys().copied()) {
            let job = &self.jobs[&number];
            if !job.hosts.is_empty() || value(&self.queues[&job.queue], "started") != Some("True") {
                continue;
            }
            let suitable = self.nodes.iter().filter(|(name, node)| {
                let has = |need: &String| need == *name || node.properties.contains(need);
                !node.down
                    && !node.offline
                    && job.needs.iter().all(has)
                    && self.jobs_on(name).count() < node.np
            });
            let hosts = Vec::from_iter(
                suitable
                    .take(job.nodect as usize)
                    .map(|(name, _)| name.clone()),
            );
            if hosts.len() as u64 == job.nodect {
                self.jobs.get_mut(&number).unwrap().hosts = hosts;
            }
        }
    }
}

fn value<'a>(attributes: &'a Attributes, name: &str) -> Option<&'a str> {
    attributes.get(name).map(|values| values[0].as_str())
}

/// Long lines are folded, in the middle of a word.
fn in_full(id: &str, state: &str, job: &Job) -> String {
    let mut text = format!(
        "Job Id: {id}\n    job_state = {state}\n    queue = {}\n",
        job.queue
    );
    if !job.hosts.is_empty() {
        let line = format!("    exec_host = {}/0", job.hosts.join("/0+"));
        let pieces = line.as_bytes().chunks(78).map(String::from_utf8_lossy);
        text += &(Vec::from_iter(pieces).join("\n\t") + "\n");
    }
    text + "\n"
}
