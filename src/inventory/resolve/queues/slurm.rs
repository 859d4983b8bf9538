//! What Slurm cannot express.

use std::collections::HashMap;

use super::super::slurm_conf::pairs;
use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Batch, Days, MINUTES_A_DAY, OTHER_USERS};

const LONGEST_KILL_WAIT: u64 = 65_533;

pub fn check(value: &Value, batch: &Batch, report: &mut Reporter) {
    for queue in value.entries("queues") {
        if queue.key.eq_ignore_ascii_case("default") {
            let fix = "rename the queue, and give it `default: true`";
            report.error(queue.span, "Slurm reserves the name `default`", fix);
        }
        let settings = pairs(queue.value.items("settings"));
        let setting = settings.iter().find(|pair| pair.is("Nodes"));
        if let Some((setting, nodes)) = setting.zip(queue.value.get("nodes")) {
            let message = "this setting would replace the queue's `nodes`";
            report.clash(setting.span, nodes.span, message, "remove it");
        }
    }
    if value.parsed::<u64>("kill_delay") > Some(LONGEST_KILL_WAIT) {
        let message = format!("Slurm's `kill_delay` is {LONGEST_KILL_WAIT} s at most");
        report.error(value.span_of("kill_delay"), message, "shorten it");
    }
    let fairshare = value.get("fairshare");
    for share in fairshare.iter().flat_map(|it| it.entries("shares")) {
        if ["root", OTHER_USERS].contains(&&*share.key.to_lowercase()) {
            let message = format!("Slurm's account `{}` cannot be a group's", share.key);
            let fix = "remove it; users of no listed group share what is left";
            report.error(share.span, message, fix);
        }
    }
    let mut held = HashMap::new();
    for reservation in (batch.policy.reservations.iter()).filter(|one| one.period.is_some()) {
        let declared = value.get("reservations");
        let Some(declared) = declared.and_then(|all| all.get(&reservation.name)) else {
            continue;
        };
        if (reservation.period).is_some_and(|it| it.days != Days::All && it.end > MINUTES_A_DAY) {
            report.refusal(
                declared.span_of("hours"),
                "with `hours` that pass midnight, Slurm would reserve other days than these",
                "end them at 24:00, or remove `days`",
            );
        }
        for queue in declared.items("queues") {
            if let Some(name) = queue.as_text()
                && let Some(first) = held.insert(name, queue.span)
            {
                report.clash(
                    queue.span,
                    first,
                    format!("on Slurm the queue `{name}` can have only one reservation with `days` or `hours`"),
                    "join them, or give each a queue of its own",
                );
            }
        }
    }
}
