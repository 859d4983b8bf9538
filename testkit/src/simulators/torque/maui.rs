//! Maui's placing of jobs, with all that it remembers for too long. It has no priorities and no
//! reservations.

use std::collections::{BTreeMap, BTreeSet};

use super::attributes::value;
use super::server::Server;

const ROOM_FOR_QUEUES: usize = 13;

#[derive(Default)]
pub struct Maui {
    /// The queues that it knows, each with every feature that it has ever needed.
    classes: BTreeMap<String, BTreeSet<String>>,
    /// By node, the last that Torque listed.
    features: BTreeMap<String, Vec<String>>,
    /// By node, those that it first saw.
    cores: BTreeMap<String, usize>,
    defers: bool,
    stopped: bool,
    /// Jobs that no node could run when it first saw them.
    deferred: BTreeSet<u32>,
}

impl Maui {
    /// It exits, once it is in the background, unless root is its first admin.
    pub fn start(config: &str) -> Option<Self> {
        config.lines().find(|it| it.starts_with("ADMIN1 root"))?;
        let mut maui = Self {
            defers: !config.lines().any(|line| line == "DEFERTIME 0"),
            ..Self::default()
        };
        for line in config.lines() {
            if let Some(rest) = line.strip_prefix("CLASSCFG[") {
                maui.class(rest.trim_end_matches(']'));
            }
        }
        Some(maui)
    }

    /// `schedctl -s` or `-r`, or `diagnose -S`.
    pub fn command(&mut self, flag: &str) -> &'static str {
        match flag {
            "-S" if self.stopped => return "NOTE:  scheduler is currently stopped\n",
            "-S" => {}
            _ => self.stopped = flag == "-s",
        }
        ""
    }

    fn class(&mut self, name: &str) -> Option<&mut BTreeSet<String>> {
        if self.classes.len() < ROOM_FOR_QUEUES {
            self.classes.entry(name.into()).or_default();
        }
        self.classes.get_mut(name)
    }

    fn poll(&mut self, server: &Server) {
        for (name, queue) in &server.queues {
            let needs = value(queue, "resources_default.neednodes").into_iter();
            if let Some(class) = self.class(name) {
                class.extend(needs.flat_map(|all| all.split(':')).map(String::from));
            }
        }
        for (name, node) in &server.nodes {
            self.cores.entry(name.clone()).or_insert(node.np);
            let features = self.features.entry(name.clone()).or_default();
            if !node.properties.is_empty() {
                features.clone_from(&node.properties);
            }
        }
    }

    pub fn schedule(&mut self, server: &mut Server) {
        self.poll(server);
        for number in Vec::from_iter(server.jobs.keys().copied()) {
            let job = &server.jobs[&number];
            if !job.hosts.is_empty() || self.deferred.contains(&number) {
                continue;
            }
            let needs = self.classes.get(&job.queue).into_iter().flatten();
            let suitable = server.nodes.iter().filter(|(name, node)| {
                (!node.down && !node.offline)
                    && needs.clone().all(|it| self.features[*name].contains(it))
                    && job.named.iter().all(|host| host == *name)
            });
            let count = job.nodect.unwrap_or(1) as usize;
            if self.defers && suitable.clone().count() < count {
                self.deferred.insert(number);
            }
            let free = suitable.filter(|(name, node)| {
                server.jobs_on(name).count() < node.np.min(self.cores[*name])
            });
            let hosts = Vec::from_iter(free.take(count).map(|(name, _)| name.clone()));
            if hosts.len() == count {
                server.jobs.get_mut(&number).unwrap().hosts = hosts;
            }
        }
    }
}
