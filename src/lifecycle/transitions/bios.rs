//! A rollout's change of BIOS settings: staged, restarted and read back, or else withdrawn.

use jiff::Timestamp;

use crate::lifecycle::{
    Act, BiosChange, BiosOrder, BiosStep, Gate, Identity, NodeAction, Phase, PowerStep, Record,
    Refusal, RolloutStage, Workload,
};

const CALLED_OFF: Refusal = Refusal::NotNow("its change was called off");

impl Record {
    pub fn bios_order(&self) -> Option<&BiosOrder> {
        self.bios.as_deref()
    }

    /// What is due for its order. `None` if it has none, or while it restarts.
    pub fn bios_step(&self) -> Option<BiosStep> {
        let id = self.bios.as_ref()?.id;
        let progress = self.rollout_progress.as_ref();
        let live = progress.filter(|one| one.stage == RolloutStage::Changing && one.attempt == id);
        match live.map(|progress| &progress.action) {
            None => Some(BiosStep::Withdraw),
            Some(Some(NodeAction::StageBios)) => Some(BiosStep::Stage),
            Some(None) if self.power.is_none() => Some(BiosStep::ReadBack),
            Some(_) => None,
        }
    }

    fn is_due(&self, id: i64, step: BiosStep) -> bool {
        self.bios_step() == Some(step) && self.bios.as_ref().is_some_and(|order| order.id == id)
    }

    /// Orders the change that has just begun. It takes over what an earlier order left pending.
    pub fn order_bios(&mut self, change: BiosChange) {
        let staged = self.bios.take().map(|earlier| earlier.staged);
        self.bios = self.rollout_progress.as_ref().map(|progress| {
            Box::new(BiosOrder {
                id: progress.attempt,
                change,
                staged: staged.unwrap_or_default(),
                power: None,
            })
        });
    }

    /// Fails unless the order `id` may stage the settings `names` now. Call it, and store the record, just
    /// before asking the manager; `found` is what that says of the machine.
    pub fn begin_staging(
        &mut self,
        gate: &Gate,
        id: i64,
        names: impl Iterator<Item = String>,
        jobs: &Workload,
        found: &Identity,
    ) -> Result<(), Refusal> {
        if !self.is_due(id, BiosStep::Stage) || self.is_armed() {
            return Err(CALLED_OFF);
        }
        let force = false;
        gate.allow(self, Act::Restart(jobs))?;
        gate.allow(self, Act::Manage { found, force })?;
        let order = self.bios.as_mut().ok_or(CALLED_OFF)?;
        (order.change.require_machine(gate.cluster, gate.node)).map_err(Refusal::NotNow)?;
        order.staged.extend(names);
        Ok(())
    }

    /// Notes that a step of the order `id` is done, unless that order has moved on meanwhile.
    pub fn took_bios_step(&mut self, id: i64, step: BiosStep, now: Timestamp) {
        match (self.is_due(id, step), step, &mut self.rollout_progress) {
            (false, ..) => {}
            (true, BiosStep::Stage, Some(progress)) => {
                progress.action = Some(NodeAction::Reboot { boot: None });
                (progress.reason, progress.since) = (Some("rebooting".into()), now);
            }
            (true, ..) => self.bios = None,
        }
    }

    /// Fails its part in the rollout, if that still waits for this step.
    pub fn bios_step_failed(&mut self, id: i64, step: BiosStep, why: String, now: Timestamp) {
        if step != BiosStep::Withdraw && self.is_due(id, step) {
            self.fail_in_rollout(why, now);
        }
    }

    /// Whether its system is up and reports.
    pub fn has_agent(&self) -> bool {
        !self.offline
            && matches!(
                self.phase,
                Phase::Checking | Phase::HandingOver | Phase::Ready | Phase::Unhealthy
            )
    }

    /// Has the manager restart a node that has its settings staged, and no agent to reboot it. So
    /// a rollback reaches a node that the new settings keep from booting.
    pub fn restart_if_silent(&mut self, gate: &Gate) {
        let is_due = self.action() == Some(&NodeAction::Reboot { boot: None });
        if self.has_agent() || !is_due || self.bios.is_none() || self.bios_step().is_some() {
            return;
        }
        let steps = [PowerStep::Off, PowerStep::On];
        match self.command_power(gate, &steps, &Workload::Idle, false) {
            Ok(power) => (self.bios.iter_mut()).for_each(|order| order.power = Some(power.id)),
            Err(why) => return self.fail_in_rollout(why.to_string(), gate.now),
        }
        let boot = self.report.as_ref().map(|report| report.boot.clone());
        if let Some(progress) = &mut self.rollout_progress {
            let boot = Some(boot.unwrap_or_default());
            progress.action = Some(NodeAction::Reboot { boot });
            progress.reason = Some("power-cycling, since it does not report".into());
        }
    }

    /// Ends such a power cycle, now that it has started by itself or its change is over.
    pub(super) fn call_off_bios_restart(&mut self) {
        let id = self.bios.as_mut().and_then(|order| order.power.take());
        self.call_off_cycle(id);
    }
}
