//! Slurm's standing reservations, which no file can hold.

use anyhow::{Context, Result};
use jiff::civil::{DateTime, Weekday};
use jiff::{ToSpan, ZonedDateTime};

use super::Slurm;
use super::config::RESERVATION_PREFIX;
use super::partitions::{minutes, same_nodes};
use super::records::{Fields, records};
use crate::batch::change::Change;
use crate::inventory::{Days, MINUTES_A_DAY, Period, Policy};

/// The terms of our reservations. Jobs may also run outside one, and outlive it. Anyone may name
/// it: job_submit.lua decides.
const OPEN: &str = "Users=-nobody Flags=FLEX,IGNORE_JOBS,NO_HOLD_JOBS_AFTER";
const REPEATS: [&str; 3] = ["DAILY", "WEEKDAY", "WEEKEND"];

/// How the live reservations differ from the timed ones in `policy`.
pub async fn changes(slurm: &Slurm, policy: &Policy) -> Result<Vec<Change>> {
    let live = ["scontrol", "--oneliner", "show", "reservations"];
    let live = slurm.run(&live).await?;
    let mut live = records(&live, "reservationname");
    let mut changes = Vec::new();
    for reservation in &policy.reservations {
        let Some(period) = reservation.period else {
            continue;
        };
        let name = format!("{RESERVATION_PREFIX}{}", reservation.name);
        let mut change = Change::new(format!("reservation {}", reservation.name));
        let start = next_start(period, ZonedDateTime::now().datetime())?;
        let (length, nodes) = (length(period), reservation.nodes.join(","));
        let repeat = match period.days {
            Days::All => REPEATS[0],
            Days::Weekdays => REPEATS[1],
            Days::Weekends => REPEATS[2],
        };
        let when = format!("{repeat} at {} for {length} min", start.time());
        let there = live.remove(name.as_str());
        let field = |key: &str| there.as_ref().map(|it| it.get(key).copied().unwrap_or(""));
        let live_when = field("starttime").map(|start| {
            let mut flags = field("flags").unwrap_or_default().split(',');
            let repeat = flags.find(|flag| REPEATS.contains(flag)).unwrap_or("once");
            let length = field("duration").and_then(minutes).unwrap_or(0);
            let start = start.rsplit('T').next().unwrap_or(start);
            format!("{repeat} at {start} for {length} min")
        });
        let moved = !field("nodes").is_some_and(|live| same_nodes(live, &nodes));
        if moved {
            change.differs("Nodes", field("nodes"), Some(&nodes));
        }
        if live_when.as_ref() != Some(&when) {
            change.differs("Time", live_when.as_deref(), Some(&when));
            if let Some(old) = &there {
                change.runs(&format!("scontrol delete ReservationName={name}"));
                change.undone_by(&recreation(&name, old)?);
            }
            change.runs(&format!(
                "scontrol create reservation ReservationName={name} StartTime={start} Duration={length} Nodes={nodes} {OPEN},{repeat}"
            ));
        } else if moved {
            change.runs(&format!(
                "scontrol update ReservationName={name} Nodes={nodes}"
            ));
        } else {
            continue;
        }
        changes.push(change);
    }
    for (name, fields) in live {
        if let Some(ours) = name.strip_prefix(RESERVATION_PREFIX) {
            let mut change = Change::new(format!("reservation {ours}"));
            change.differs("Nodes", fields.get("nodes").copied(), None);
            change.runs(&format!("scontrol delete ReservationName={name}"));
            changes.push(change);
        }
    }
    Ok(changes)
}

/// A reservation's length in minutes. Slurm counts the next weekday or weekend from the day on
/// which the last one ended, so an end at midnight would shift the days by one.
fn length(period: Period) -> u32 {
    match period.days != Days::All && period.end == MINUTES_A_DAY {
        true => (period.end - period.start - 1).max(1),
        false => period.end - period.start,
    }
}

/// The command that makes the reservation `old` again, from its next start.
fn recreation(name: &str, old: &Fields) -> Result<String> {
    let field = |key: &str| old.get(key).copied().unwrap_or_default();
    let mut flags = field("flags").split(',');
    let repeat = flags.find(|flag| REPEATS.contains(flag));
    let days = match repeat {
        Some("WEEKDAY") => Days::Weekdays,
        Some("WEEKEND") => Days::Weekends,
        _ => Days::All,
    };
    let time: DateTime = field("starttime").parse().unwrap_or_default();
    let start =
        u32::from(time.hour().unsigned_abs()) * 60 + u32::from(time.minute().unsigned_abs());
    let (period, now) = (
        Period {
            days,
            start,
            end: start,
        },
        ZonedDateTime::now(),
    );
    Ok(format!(
        "scontrol create reservation ReservationName={name} StartTime={} Duration={} Nodes={} {OPEN},{}",
        next_start(period, now.datetime())?,
        field("duration"),
        field("nodes"),
        repeat.unwrap_or(REPEATS[0])
    ))
}

/// When `period` next begins. Slurm takes no start in the past, and holds the first one whatever
/// its day.
fn next_start(period: Period, now: DateTime) -> Result<DateTime> {
    let today = now.start_of_day() + i64::from(period.start).minutes();
    let suits = |start: &DateTime| {
        let weekend = matches!(start.weekday(), Weekday::Saturday | Weekday::Sunday);
        *start > now && (period.days == Days::All || weekend == (period.days == Days::Weekends))
    };
    (today.series(1.day()).find(suits)).context("the clock is too far in the future")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reservation_first_starts_on_one_of_its_days() {
        let friday_noon = "2027-01-01T12:00".parse().unwrap();
        for (days, hour, first) in [
            (Days::All, 8, "2027-01-02T08:00:00"),
            (Days::Weekdays, 8, "2027-01-04T08:00:00"),
            (Days::Weekdays, 13, "2027-01-01T13:00:00"),
            (Days::Weekends, 13, "2027-01-02T13:00:00"),
        ] {
            let (start, end) = (hour * 60, 24 * 60);
            let start = next_start(Period { days, start, end }, friday_noon);
            assert_eq!(start.unwrap().to_string(), first);
        }
    }
}
