//! One node's way through a rollout: from drained and idle to back in service.

use std::time::Duration;

use jiff::Timestamp;

use super::Change;
use crate::inventory::{Node, Role};
use crate::lifecycle::{Act, Gate, NodeAction, Order, Phase, Record, RolloutStage, State};
use crate::lifecycle::{Workload, off_limits};

/// The time, and since when we have been listening. A delay before that is not the node's.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub awake: Timestamp,
    pub now: Timestamp,
}

impl Clock {
    fn is_past(self, since: Timestamp, limit: Duration) -> bool {
        (since.max(self.awake).checked_add(limit)).is_ok_and(|deadline| self.now > deadline)
    }
}

/// Why a rollout must leave this node out, if it must.
pub fn unfit(record: &Record, node: &Node, now: Timestamp) -> Option<String> {
    let state = record.state(node, now).0;
    match state {
        _ if let Some(why) = off_limits(record, node) => Some(why.into()),
        State::Failed | State::Stalled | State::Offline => Some(format!("it is {}", state.name())),
        _ if record.one_off().is_some() => Some("it is armed for a one-off boot".into()),
        _ if record.phase() == Phase::Declared => Some("it has never reported to us".into()),
        State::Unmanaged => Some("it is no longer ours to manage".into()),
        _ => None,
    }
}

/// Whether it is booting or being installed, and getting on with it.
pub(super) fn is_under_way(record: &Record, node: &Node, now: Timestamp) -> bool {
    record.phase() != Phase::HandingOver && record.state(node, now).0.is_under_way()
}

/// Begins the change of a node that the caller knows to be drained and idle.
pub(super) fn begin(record: &mut Record, gate: &Gate, change: &Change) {
    let (before, had_agent) = (record.version(), record.has_agent());
    match prepare(record, gate, change) {
        Ok((action, doing)) => {
            record.begin_change(action, doing, before, gate.now);
            record.choose_kexec(gate, had_agent);
            if let Change::Bios(change) = change {
                record.order_bios((**change).clone());
            }
        }
        Err(why) => record.fail_in_rollout(why, gate.now),
    }
}

/// Readies the record for `change`. Returns the node action, and what to show meanwhile.
fn prepare(
    record: &mut Record,
    gate: &Gate,
    change: &Change,
) -> Result<(NodeAction, &'static str), String> {
    let (cluster, node) = (gate.cluster, gate.node);
    Ok(match change {
        Change::Reboot => (NodeAction::Reboot { boot: None }, "rebooting"),
        Change::Bios(change) => {
            change.require_machine(cluster, node)?;
            (NodeAction::StageBios, "staging its BIOS settings")
        }
        Change::Update {
            snapshots,
            back_to_kernel,
        } => {
            record.move_to(snapshots.clone())?;
            let back_to_kernel = back_to_kernel.clone();
            (
                NodeAction::Update { back_to_kernel },
                "updating its packages",
            )
        }
        Change::Netboot {
            order,
            image,
            snapshots,
        } => {
            let current = Order::new(cluster, node)?;
            if current != **order {
                return Err(
                    "its system, image, disk, MACs or address changed since the rollout was agreed to".into(),
                );
            }
            let (jobs, force, along) = (&Workload::Idle, false, &|_: &str| false);
            let allowed = gate.allow(record, Act::Install { jobs, force, along });
            allowed.map_err(|why| why.to_string())?;
            record.arm(
                node,
                current,
                image.clone(),
                snapshots.clone(),
                force,
                gate.now,
            );
            match cluster.manager_of(node) {
                Some(_) => (NodeAction::PowerCycle, "netbooting"),
                None => (NodeAction::Netboot { boot: None }, "netbooting"),
            }
        }
    })
}

/// Ends the rollout's drain of a node that it has not finished. Checks cannot tell half an update
/// from a whole one, so that stays drained until an admin resumes it.
pub(super) fn give_up(record: &mut Record, gate: &Gate, change: &Change, why: Option<String>) {
    let half_done = record
        .rollout_progress()
        .filter(|progress| progress.unproven);
    let has_batch = gate.cluster.site.batch.is_some() && gate.node.settings.role == Role::Compute;
    if let Some(progress) =
        half_done.filter(|_| has_batch && matches!(change, Change::Update { .. }))
    {
        let why = format!("its update in rollout {} did not finish", progress.rollout);
        record.keep_drained(why);
    }
    record.release(RolloutStage::Skipped, why, gate.now);
}

/// Moves a node on as far as its record shows that it has come.
pub(super) fn follow(record: &mut Record, node: &Node, change: &Change, clock: Clock) {
    let now = clock.now;
    let follow = |record: &mut Record| {
        if record.rollout_stage() == RolloutStage::Changing
            && is_changed(record, node, change, clock)?
        {
            record.enter_stage(RolloutStage::Checking, None, now);
        }
        if record.rollout_stage() == RolloutStage::Checking {
            require_well(record, node, clock)?;
            if let Some(why) = record.launch_failure() {
                return Err(format!("its test launch failed: {why}"));
            }
            let has_passed = matches!(record.phase(), Phase::HandingOver | Phase::Ready);
            if has_passed && record.awaited_launch().is_none() && !record.offline() {
                match record.lost_feature() {
                    None => record.release(RolloutStage::Done, None, now),
                    // A fabric's link may be slow to come up, so it gets a second report.
                    Some(_) if record.reported_at() <= record.since() => {}
                    Some(probe) => return Err(format!("it has lost `{probe}`: that probe fails")),
                }
            }
        }
        if record.rollout_stage() == RolloutStage::Resuming {
            follow_resume(record, node, clock)?;
        }
        Ok(())
    };
    if let Err(why) = follow(record) {
        record.fail_in_rollout(why, now);
    }
}

/// Whether the node's change is complete. Fails if it has gone wrong or is overdue.
fn is_changed(record: &Record, node: &Node, change: &Change, clock: Clock) -> Result<bool, String> {
    let (Some(progress), limits) = (record.rollout_progress(), &node.settings.limits) else {
        return Ok(false);
    };
    if let Some(image) = change.image() {
        let installed = record.installed();
        let has_it = installed
            .is_some_and(|system| system.image == image && Some(system.at) != progress.old_install);
        return match (record.arming(), record.reason()) {
            (None, _) if has_it => Ok(true),
            (None, reason) => Err(reason.unwrap_or("it was disarmed").into()),
            (Some(_), Some(reason)) if record.phase() == Phase::Armed => Err(reason.into()),
            (Some(_), _) => require_well(record, node, clock).map(|()| false),
        };
    }
    let (limit, overdue) = match &progress.action {
        None if matches!(change, Change::Bios(_)) && record.bios_order().is_some() => (
            limits.reboot.saturating_add(limits.check),
            "its BIOS settings could not be read back",
        ),
        None => return Ok(true),
        Some(_) if let Some(why) = off_limits(record, node) => return Err(why.into()),
        Some(NodeAction::Update { .. }) => (
            limits.install,
            "its update did not end in time; see /var/log/provision-update.log on it",
        ),
        Some(NodeAction::StageBios) => (limits.reboot, "its BIOS settings could not be staged"),
        Some(NodeAction::Reboot { boot: None }) => {
            (limits.reboot, "it could not be told to reboot")
        }
        Some(_) => (
            limits.reboot,
            "it was told to reboot, and did not come back",
        ),
    };
    match clock.is_past(progress.since, limit) {
        true => Err(overdue.into()),
        false => Ok(false),
    }
}

fn require_well(record: &Record, node: &Node, clock: Clock) -> Result<(), String> {
    let (state, reason) = record.state(node, clock.now);
    let failed = match state {
        State::Failed | State::Offline => true,
        State::Stalled => clock.is_past(clock.awake, node.settings.limits.silence),
        _ => record.stays_unhealthy(),
    };
    match failed {
        true => Err(reason.unwrap_or_else(|| format!("it is {}", state.name()))),
        false => Ok(()),
    }
}

/// Finishes the node's part once the batch system has taken it back.
fn follow_resume(record: &mut Record, node: &Node, clock: Clock) -> Result<(), String> {
    let Some(progress) = record.rollout_progress() else {
        return Ok(());
    };
    let overdue = clock.is_past(progress.since, node.settings.limits.check);
    // If something else keeps it drained, such as an admin, no resume is to come.
    let settled = !record.owed_resume() || record.hold().is_some();
    let back = match progress.then {
        RolloutStage::Done if record.phase() == Phase::Ready && settled => true,
        RolloutStage::Done if overdue => {
            return Err("it passed its checks, but the batch system did not take it back".into());
        }
        RolloutStage::Done => require_well(record, node, clock).map(|()| false)?,
        _ => settled || record.offline() || overdue,
    };
    if back {
        record.finish_rollout(clock.now);
    }
    Ok(())
}
