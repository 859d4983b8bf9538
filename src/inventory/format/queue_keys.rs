//! The keys of queues, reservations and fairshare.

use super::scalars::{DURATION, LINE, NAME, Scalar};
use super::shape::Shape::{self, *};
use super::shape::{optional, record, required};
use crate::inventory::MINUTES_A_DAY;

const NODE_COUNT: Shape = Number(1, 1_000_000);

#[rustfmt::skip]
pub const QUEUE: Shape = record("a queue", &[&[
    optional("default", Flag, "Takes the jobs that name no queue"),
    optional("nodes", Text(LINE), "The only nodes that it uses, as on the command line: n[01-04] or \"@profile:gpu\""),
    optional("needs", List(&Text(NAME)), "Features that its nodes must have"),
    optional("min_walltime", Text(DURATION), "The shortest time that a job may ask for"),
    optional("max_walltime", Text(DURATION), "The longest that a job may run"),
    optional("default_walltime", Text(DURATION), "For a job that asks for no time; by default the longest"),
    optional("min_nodes", NODE_COUNT, "The fewest nodes that a job may take"),
    optional("max_nodes", NODE_COUNT, "The most nodes that a job may take"),
    optional("routes", List(&Text(NAME)), "Makes it a routing queue: a job goes to the first of these queues that takes it"),
    optional("users", List(&Text(NAME)), "Only these users, and the members of `groups`, may use it"),
    optional("groups", List(&Text(NAME)), "Only the members of these groups, and `users`, may use it"),
    optional("priority", Number(0, 1000), "Jobs of a queue with a higher one start first; by default 0"),
    optional("settings", List(&Text(LINE)), "The scheduler's own attributes of the queue, each NAME=VALUE"),
]]);

#[rustfmt::skip]
pub const RESERVATION: Shape = record("a reservation", &[&[
    required("nodes", Text(LINE), "The nodes, as on the command line: n[01-04] or \"@physics\""),
    required("queues", List(&Text(NAME)), "The queues whose jobs may use them"),
    optional("days", Choice(&["weekdays", "weekends"]), "By default every day"),
    optional("hours", Text(HOURS), "Such as 08:00-21:00, in the controller's time zone; by default all day"),
]]);

#[rustfmt::skip]
pub const FAIRSHARE: Shape = Either(&Flag, &record("`fairshare`", &[&[
    optional("half_life", Text(DURATION), "After how long past use counts half; by default 7d"),
    optional("shares", Named(NAME, &Number(1, 100)), "By group, the percentage of the cluster that is its due"),
]]));

#[rustfmt::skip]
pub const MAUI_LIMITS: Shape = record("`maui_limits`", &[&[
    optional("queues", Number(1, 1_000_000), "Its MAX_MCLASS less 3; by default 13"),
    optional("features", Number(1, 1_000_000), "Its MAX_MATTR less 2; by default 126"),
    optional("nodes", NODE_COUNT, "Its MAX_MNODE; by default 5120"),
]]);

/// Minutes after midnight, as `START-END`. An end on the next day counts on from 24 hours.
const HOURS: Scalar = Scalar {
    what: "a time of day from one hour to another",
    fix: "write one such as 08:00-21:00",
    read: |text| {
        let minutes = |clock: &str| {
            let (hour, minute) = clock.trim().split_once(':')?;
            let (hour, minute) = (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok()?);
            let total = u32::from(hour) * 60 + u32::from(minute);
            (minute < 60 && total <= MINUTES_A_DAY).then_some(total)
        };
        let (start, end) = text.split_once('-')?;
        let (start, end) = (minutes(start)?, minutes(end)?);
        let end = end + if end < start { MINUTES_A_DAY } else { 0 };
        (start < end && start < MINUTES_A_DAY).then(|| format!("{start}-{end}"))
    },
};
