//! One pass over every rollout: follow its nodes, halt on a failure, change those that have become
//! idle, and take further ones. A pass can be repeated, or cut short anywhere.

use std::sync::Arc;

use jiff::Timestamp;

use super::node::{self, Clock};
use super::{Change, Load, Nodes, Rollout, RolloutState, Step, World};
use crate::inventory::Node;
use crate::lifecycle::{
    Act, Gate, NodeAction, Phase, Record, RolloutProgress, RolloutStage, Workload, off_limits,
};

/// Moves every rollout on. Returns the nodes whose actions may be done now, once the records are on
/// disk.
pub fn pass(rollouts: &mut [Rollout], world: &World<impl Nodes>) -> Vec<String> {
    let live = rollouts.iter().filter(|one| one.ended.is_none());
    let live = Vec::from_iter(live.map(|one| one.id));
    let mut cleared = Vec::new();
    // A rollback comes first, to take over the nodes that the other would now let go.
    for rollout in rollouts.iter_mut().rev().filter(|one| one.ended.is_none()) {
        rollout.follow(world);
        rollout.halt_on_failure(world.nodes);
        cleared.extend(rollout.act(world));
        let has_the_field = rollout.plan.undoes.is_none_or(|id| !live.contains(&id));
        if rollout.state == RolloutState::Running && has_the_field {
            rollout.take_more(world);
        }
        rollout.end_if_over(world);
    }
    // A node can be away from the inventory while its rollout ends.
    for name in world.nodes.held() {
        world.nodes.change(&name, |record, gate| {
            if record
                .rollout_progress()
                .is_some_and(|progress| !live.contains(&progress.rollout))
            {
                record.leave_ended_rollout(gate);
            }
        });
    }
    cleared
}

/// The nodes whose agents may soon have something to do: those that a rollout is draining or has an
/// action for, and as many as it will take next.
pub fn on_call(rollouts: &[Rollout], world: &World<impl Nodes>) -> Vec<String> {
    let mut names = Vec::new();
    for rollout in rollouts.iter().filter(|one| one.ended.is_none()) {
        let is_due = |record: &Record, _: &Node| {
            record.rollout_stage() == RolloutStage::Draining || record.action().is_some()
        };
        let held = rollout.steps_where(world.nodes, RolloutStage::holds);
        let held = held.into_iter().map(|step| &step.node);
        names.extend(held.filter(|name| world.nodes.read(name, is_due) == Some(true)));
        // A job may keep the nodes that are out draining for days.
        let is_ending = |stage: RolloutStage| stage.is_out() && stage > RolloutStage::Draining;
        if rollout.state == RolloutState::Running
            && !rollout.steps_where(world.nodes, is_ending).is_empty()
        {
            names.extend(
                rollout
                    .next_in_line(world)
                    .into_iter()
                    .take(rollout.plan.max),
            );
        }
    }
    names.into_iter().cloned().collect()
}

impl Rollout {
    pub(super) fn steps_where(
        &self,
        nodes: &impl Nodes,
        holds: impl Fn(RolloutStage) -> bool,
    ) -> Vec<&Step> {
        let steps = self.plan.steps.iter();
        (steps.filter(|step| holds(self.standing(nodes, &step.node).0))).collect()
    }

    fn follow(&self, world: &World<impl Nodes>) {
        let out_of = |record: &Record| {
            let progress = record
                .rollout_progress()
                .filter(|progress| progress.stage.is_out());
            progress.map(|progress| progress.rollout)
        };
        for Step { node: name, change } in &self.plan.steps {
            let owner = world.nodes.read(name, |record, _| out_of(record)).flatten();
            if owner == Some(self.id) {
                world.nodes.change(name, |record, &Gate { node, now, .. }| {
                    let awake = world.awake;
                    node::follow(record, node, change, Clock { awake, now });
                });
            } else if owner.is_some() && owner == self.plan.undoes {
                world.nodes.change(name, |record, &Gate { now, .. }| {
                    record.withdraw(now);
                    record.join_rollout(RolloutProgress {
                        unproven: true,
                        ..self.new_progress(now)
                    });
                });
            }
        }
    }

    fn new_progress(&self, now: Timestamp) -> RolloutProgress {
        RolloutProgress {
            rollout: self.id,
            stage: RolloutStage::Draining,
            since: now,
            ..RolloutProgress::default()
        }
    }

    fn halt_on_failure(&mut self, nodes: &impl Nodes) {
        if !matches!(self.state, RolloutState::Running | RolloutState::Paused) {
            return;
        }
        let failure = |record: &Record, node: &Node| {
            let (progress, name) = (self.progress_of(record)?, &node.name);
            match progress.stage {
                RolloutStage::Failed => Some(format!("{name}: {}", progress.reason.as_ref()?)),
                RolloutStage::Done if record.stays_unhealthy() && !progress.excused => {
                    Some(format!("{name}, after its turn: {}", record.reason()?))
                }
                _ => None,
            }
        };
        let mut steps = self.plan.steps.iter();
        if let Some(why) = steps.find_map(|step| nodes.read(&step.node, failure).flatten()) {
            (self.state, self.reason) = (RolloutState::Halted, Some(why));
        }
    }

    /// Begins the change of each node that is drained and idle. Returns those that have a node
    /// action, and no job that it could kill.
    fn act(&self, world: &World<impl Nodes>) -> Vec<String> {
        let mut cleared = Vec::new();
        for step in self.steps_where(world.nodes, RolloutStage::holds) {
            let clear = world.nodes.change(&step.node, |record, gate| {
                let load = (world.load)(gate.node);
                if record.rollout_stage() == RolloutStage::Draining
                    && self.may_begin(record, gate, &step.change, load)
                {
                    node::begin(record, gate, &step.change);
                }
                if record.rollout_stage() == RolloutStage::Failed
                    && self.state == RolloutState::Cancelled
                {
                    let reason = record
                        .rollout_progress()
                        .and_then(|progress| progress.reason.clone());
                    node::give_up(record, gate, &step.change, reason);
                }
                let is_clear = record.action().is_some()
                    && load == Some(Load::FREE)
                    && gate.allow(record, Act::Restart(&Workload::Idle)).is_ok();
                if is_clear && record.action() == Some(&NodeAction::PowerCycle) {
                    record.order_power_cycle(gate);
                } else if is_clear {
                    record.restart_if_silent(gate);
                }
                is_clear
            });
            cleared.extend((clear == Some(true)).then(|| step.node.clone()));
        }
        cleared
    }

    /// Whether the node's change may begin. If not, the node is let go, or its progress says what
    /// it waits for.
    fn may_begin(
        &self,
        record: &mut Record,
        gate: &Gate,
        change: &Change,
        load: Option<Load>,
    ) -> bool {
        let (node, now) = (gate.node, gate.now);
        let unproven = record
            .rollout_progress()
            .is_some_and(|progress| progress.unproven);
        if let Some(why) = self.leaves_out(record, node, unproven, now) {
            node::give_up(record, gate, change, Some(why));
            return false;
        }
        let wait = match (self.state, load) {
            (RolloutState::Running, None) => "the batch system does not answer",
            (RolloutState::Running, Some(load)) if load.has_jobs => "waiting for its jobs to end",
            (RolloutState::Running, Some(load)) if !load.closed => "waiting for its drain",
            (RolloutState::Running, _) if record.is_watched_in_kexec() => {
                "waiting for its kexec to end"
            }
            (RolloutState::Running, _) if node::is_under_way(record, node, now) => {
                "waiting for it to finish booting"
            }
            (RolloutState::Running, _)
                if gate.allow(record, Act::Restart(&Workload::Idle)).is_err() =>
            {
                "waiting for its installer to end"
            }
            (RolloutState::Running, _) => return true,
            (RolloutState::Paused | RolloutState::Halted, _) if unproven => {
                "kept drained, since its last change was not seen to work"
            }
            _ if unproven => {
                node::give_up(record, gate, change, None);
                return false;
            }
            _ => {
                record.release(RolloutStage::Waiting, None, now);
                return false;
            }
        };
        record.wait_for(wait);
        false
    }

    /// Why the node is to be left out, if it is. One that a rollout has broken is taken in any
    /// state.
    fn leaves_out(
        &self,
        record: &Record,
        node: &Node,
        unproven: bool,
        now: Timestamp,
    ) -> Option<String> {
        match unproven || self.plan.undoes.is_some() {
            true => off_limits(record, node).map(String::from),
            false => node::unfit(record, node, now),
        }
    }

    /// Begins to drain waiting nodes, up to the plan's limit. Until one node has shown that the
    /// change works, that one is alone.
    fn take_more(&self, world: &World<impl Nodes>) {
        let count = |holds: fn(RolloutStage) -> bool| self.steps_where(world.nodes, holds).len();
        let limit = match count(|stage| stage == RolloutStage::Done) {
            0 => 1,
            _ => self.plan.max,
        };
        let mut room = limit.saturating_sub(count(RolloutStage::is_out));
        if room == 0 {
            return;
        }
        for name in self.next_in_line(world) {
            if room == 0 {
                break;
            }
            world.nodes.change(name, |record, &Gate { node, now, .. }| {
                let mut progress = self.new_progress(now);
                progress.before = self
                    .progress_of(record)
                    .and_then(|progress| progress.before.clone());
                let left_out = self.leaves_out(record, node, false, now);
                record.join_rollout(progress);
                match left_out {
                    Some(why) => record.enter_stage(RolloutStage::Skipped, Some(why), now),
                    None => room -= 1,
                }
            });
        }
    }

    /// The waiting nodes that could be taken now. Those that prove most and cost least come first:
    /// well, in service, idle.
    fn next_in_line(&self, world: &World<impl Nodes>) -> Vec<&String> {
        let rank = |record: &Record, node: &Node| {
            let load =
                (world.load)(node).filter(|_| !node::is_under_way(record, node, world.now))?;
            let doubtful = record.phase() != Phase::Ready || record.offline();
            Some((doubtful, load.closed, load.has_jobs))
        };
        let waiting = self.steps_where(world.nodes, |stage| stage == RolloutStage::Waiting);
        let ranked = waiting.into_iter().map(|step| &step.node);
        let ranked = ranked.filter_map(|name| Some((world.nodes.read(name, rank)??, name)));
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_by_key(|&(rank, _)| rank);
        ranked.into_iter().map(|(_, name)| name).collect()
    }

    fn end_if_over(&mut self, world: &World<impl Nodes>) {
        let none =
            |holds: fn(RolloutStage) -> bool| self.steps_where(world.nodes, holds).is_empty();
        let state = match self.state {
            RolloutState::Cancelled if none(RolloutStage::is_out) => RolloutState::Cancelled,
            RolloutState::Running | RolloutState::Paused
                if none(|one| one <= RolloutStage::Waiting) =>
            {
                RolloutState::Done
            }
            _ => return,
        };
        self.outcome = Arc::new(self.progress(world.nodes));
        (self.state, self.ended) = (state, Some(world.now));
    }
}
