//! Queues, and the rules that hold across them.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

/// A queue, which Slurm calls a partition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    pub name: String,
    pub default: bool,
    /// The names of the only nodes that it may use, if it has `nodes`.
    pub nodes: Option<BTreeSet<String>>,
    pub needs: Vec<String>,
    pub min_walltime: Option<Duration>,
    pub max_walltime: Option<Duration>,
    pub default_walltime: Option<Duration>,
    pub min_nodes: Option<u32>,
    pub max_nodes: Option<u32>,
    /// The queues to which it passes jobs, each to the first that takes it. With any, it runs none.
    pub routes: Vec<String>,
    /// Who may use it, with the members of `groups`. If both are empty, anyone may.
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub priority: Option<u32>,
    /// The scheduler's own words.
    pub settings: Vec<String>,
}

impl Queue {
    /// The walltime that a job gets here if it asks for none.
    pub fn time_given(&self) -> Option<Duration> {
        let longest = self.max_walltime.filter(|_| self.routes.is_empty());
        self.default_walltime.or(longest)
    }

    /// Whether it has `nodes`, and this one is among them.
    pub fn names(&self, node: &str) -> bool {
        self.nodes.as_ref().is_some_and(|all| all.contains(node))
    }

    /// What Torque calls its `nodes`, which is how Maui finds them.
    pub fn property(&self) -> Option<String> {
        self.nodes.as_ref().map(|_| format!("q_{}", self.name))
    }

    /// Whether its jobs can run on a node that `has` features and is owned by `owner`, if its `nodes`
    /// allow.
    pub fn may_use(&self, has: impl Fn(&String) -> bool, owner: Option<&Reservation>) -> bool {
        self.routes.is_empty()
            && self.needs.iter().all(has)
            && owner.is_none_or(|owner| owner.queues.contains(&self.name))
    }
}

/// The rules that hold across queues.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// Torque is scheduled by `pbs_sched`, and not by Maui.
    pub pbs_sched: bool,
    pub fairshare: Option<Fairshare>,
    /// The reservations, of which no two share a node.
    pub reservations: Vec<Reservation>,
    /// The time from SIGTERM to SIGKILL.
    pub kill_delay: Option<Duration>,
    /// A user may log in to a compute node only while a job of theirs runs there.
    pub login_needs_job: bool,
}

impl Policy {
    /// For each node that is reserved at all times, the position of its reservation.
    pub fn owners(&self) -> HashMap<&str, usize> {
        let mut owners = HashMap::new();
        for (position, reservation) in self.reservations.iter().enumerate() {
            if reservation.period.is_none() {
                owners.extend(reservation.nodes.iter().map(|name| (&**name, position)));
            }
        }
        owners
    }
}

/// How past use lowers the priority of jobs.
#[derive(Clone, Debug, PartialEq)]
pub struct Fairshare {
    pub half_life: Duration,
    /// Groups and their percentages, which add up to 100 at most.
    pub shares: Vec<(String, u32)>,
}

/// Slurm's account for the users who are in no group that has a share.
pub const OTHER_USERS: &str = "others";

/// Nodes that are kept for some queues.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub name: String,
    pub nodes: Vec<String>,
    pub queues: Vec<String>,
    /// When it holds. `None` is always.
    pub period: Option<Period>,
}

impl Reservation {
    /// What Torque calls its nodes, which is how Maui finds them.
    pub fn property(&self) -> String {
        format!("rsv_{}", self.name)
    }
}

/// The days and hours for which a reservation holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub days: Days,
    /// Its start, in minutes after midnight. An `end` past 24 hours is on the next day.
    pub start: u32,
    pub end: u32,
}

pub const MINUTES_A_DAY: u32 = 24 * 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Days {
    All,
    Weekdays,
    Weekends,
}
