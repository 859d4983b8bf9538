//! Slurm's standing reservations, which no file can hold.

use anyhow::{Context, Result};
use jiff::ToSpan;
use jiff::civil::{DateTime, Weekday};

use super::Slurm;
use super::config::RESERVATION_PREFIX;
use super::partitions::{minutes, same_nodes};
use super::records::{Fields, records, setting};
use crate::batch::change::Change;
use crate::inventory::{Days, MINUTES_A_DAY, Period, Policy};

/// Jobs may also run outside a reservation of ours, and outlive it.
const FLAGS: &str = "FLEX,IGNORE_JOBS,NO_HOLD_JOBS_AFTER";
const REPEATS: [&str; 3] = ["DAILY", "WEEKDAY", "WEEKEND"];

/// From this release root may use any reservation, even one that shuts it out.
const ADMITS_ROOT: (u32, u32) = (23, 11);

/// What a new reservation depends on.
struct Controller {
    /// Its clock, in the time zone in which `scontrol` reads a start.
    now: DateTime,
    /// Who may name the reservation, which should be anyone: job_submit.lua decides. Slurm can
    /// only say "all but one".
    users: &'static str,
}

impl Controller {
    /// Reads `scontrol show config`, which the controller dates as it answers.
    fn parse(config: &str) -> Result<Self> {
        let now = (config.lines()).find_map(|it| it.strip_prefix("Configuration data as of "));
        let now = now.and_then(|now| now.trim().parse().ok());
        let version = setting(config, "slurm_version").unwrap_or_default();
        let mut numbers = version.split('.').map(|part| part.parse().unwrap_or(0));
        // `nobody` is no user from 25.11, and has no association, which accounting may demand.
        let takes_root = numbers.next().zip(numbers.next()) >= Some(ADMITS_ROOT)
            || setting(config, "accountingstorageenforce").is_some_and(|it| it.contains("assoc"));
        Ok(Self {
            now: now.context("`scontrol show config` does not give the controller's time")?,
            users: if takes_root { "-root" } else { "-nobody" },
        })
    }

    /// The command that makes a reservation, from its next start.
    fn creation(&self, name: &str, period: Period, length: &str, nodes: &str) -> Result<String> {
        Ok(format!(
            "scontrol create reservation ReservationName={name} StartTime={} Duration={length} Nodes={nodes} Users={} Flags={FLAGS},{}",
            next_start(period, self.now)?,
            self.users,
            repeat(period.days)
        ))
    }

    /// The command that makes the reservation `old` again.
    fn recreation(&self, name: &str, old: &Fields) -> Result<String> {
        let field = |key: &str| old.get(key).copied().unwrap_or_default();
        let days = match field("flags").split(',').find(|it| REPEATS.contains(it)) {
            Some("WEEKDAY") => Days::Weekdays,
            Some("WEEKEND") => Days::Weekends,
            _ => Days::All,
        };
        let time: DateTime = field("starttime").parse().unwrap_or_default();
        let start =
            u32::from(time.hour().unsigned_abs()) * 60 + u32::from(time.minute().unsigned_abs());
        let end = start;
        self.creation(
            name,
            Period { days, start, end },
            field("duration"),
            field("nodes"),
        )
    }
}

fn repeat(days: Days) -> &'static str {
    match days {
        Days::All => REPEATS[0],
        Days::Weekdays => REPEATS[1],
        Days::Weekends => REPEATS[2],
    }
}

/// How the live reservations differ from the timed ones in `policy`.
pub async fn changes(slurm: &Slurm, policy: &Policy) -> Result<Vec<Change>> {
    let live = ["scontrol", "--oneliner", "show", "reservations"];
    let live = slurm.run(&live).await?;
    let mut live = records(&live, "reservationname");
    let (mut changes, mut asked) = (Vec::new(), None);
    for reservation in &policy.reservations {
        let Some(period) = reservation.period else {
            continue;
        };
        let name = format!("{RESERVATION_PREFIX}{}", reservation.name);
        let mut change = Change::new(format!("reservation {}", reservation.name));
        let (length, nodes) = (length(period), reservation.nodes.join(","));
        let (repeat, hour, minute) = (repeat(period.days), period.start / 60, period.start % 60);
        let when = format!("{repeat} at {hour:02}:{minute:02}:00 for {length} min");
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
            let controller = match &asked {
                Some(controller) => controller,
                None => {
                    let config = slurm.run(&["scontrol", "show", "config"]).await?;
                    &*asked.insert(Controller::parse(&config)?)
                }
            };
            if let Some(old) = &there {
                change.runs(&format!("scontrol delete ReservationName={name}"));
                change.undone_by(&controller.recreation(&name, old)?);
            }
            change.runs(&controller.creation(&name, period, &length.to_string(), &nodes)?);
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
