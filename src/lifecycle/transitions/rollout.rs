//! A node's steps through a rollout. `crate::rollout` decides when each is due.

use jiff::Timestamp;

use crate::lifecycle::{
    Cause, Gate, NodeAction, Phase, Record, RolloutProgress, RolloutStage, Version,
};

impl Record {
    /// Its stage in the last rollout that took it, or `Waiting` if none has.
    pub fn rollout_stage(&self) -> RolloutStage {
        self.rollout_progress
            .as_ref()
            .map(|progress| progress.stage)
            .unwrap_or_default()
    }

    /// Its node action, if that can be done now.
    pub fn action(&self) -> Option<&NodeAction> {
        let action = self.rollout_progress.as_ref()?.action.as_ref();
        action.filter(|action| match action {
            NodeAction::Update { .. } | NodeAction::Reboot { .. } | NodeAction::StageBios => {
                !self.is_armed()
            }
            NodeAction::Netboot { .. } | NodeAction::PowerCycle => self.phase == Phase::Armed,
        })
    }

    /// Gives the node action to its agent, which has just signed in from `boot`.
    pub fn hand_out_action(&mut self, boot: &str) -> Option<NodeAction> {
        self.action()?;
        let action = self.rollout_progress.as_mut()?.action.as_mut()?;
        match action {
            NodeAction::PowerCycle | NodeAction::StageBios => return None,
            NodeAction::Update { .. } => {}
            NodeAction::Reboot { boot: told } | NodeAction::Netboot { boot: told } => {
                *told = Some(boot.to_owned());
            }
        }
        Some(action.clone())
    }

    /// Ends a node action to reboot, if `boot` is a new one.
    pub(super) fn notice_reboot(&mut self, boot: &str) {
        let rebooted = |action: &mut NodeAction| match action {
            NodeAction::Reboot { boot: told } | NodeAction::Netboot { boot: told } => {
                told.as_ref().is_some_and(|told| told != boot)
            }
            _ => false,
        };
        let ended =
            (self.rollout_progress.as_mut()).and_then(|progress| progress.action.take_if(rebooted));
        if ended.is_some() {
            self.call_off_bios_restart();
        }
        if ended.is_some() && self.phase == Phase::Armed {
            let why = "it rebooted into its old system; put the network first in its boot order";
            self.reason = Some(why.into());
            self.cause = Some(Cause::OldSystem);
        }
    }

    /// Notes how a node action went. `said` is the attempt, and then `running`, `done` or `failed
    /// TEXT`, or for a kexec `fetched` or `no-kexec TEXT`.
    pub(super) fn note_action(&mut self, said: &str, now: Timestamp) {
        let Some(progress) = self
            .rollout_progress
            .as_mut()
            .filter(|progress| progress.action.is_some())
        else {
            return;
        };
        let words = Vec::from_iter(said.splitn(3, ' '));
        let updating = matches!(progress.action, Some(NodeAction::Update { .. }));
        match words[..] {
            [attempt, ..] if attempt.parse() != Ok(progress.attempt) => {}
            [_, "done"] if updating => {
                progress.enter(RolloutStage::Changing, Some("rebooting".into()), now);
                progress.action = Some(NodeAction::Reboot { boot: None });
            }
            [_, "fetched"] => self.kexec_fetched(),
            [_, "no-kexec", why] => self.kexec_failed(why, now),
            [_, "failed", why] => self.fail_in_rollout(why.to_owned(), now),
            _ => {}
        }
    }

    /// Begins its part in a rollout, in place of any earlier one.
    pub fn join_rollout(&mut self, progress: RolloutProgress) {
        self.rollout_progress = Some(Box::new(progress));
    }

    /// Moves its part in the rollout to another stage.
    pub fn enter_stage(&mut self, stage: RolloutStage, reason: Option<String>, now: Timestamp) {
        if let Some(progress) = &mut self.rollout_progress {
            progress.enter(stage, reason, now);
        }
    }

    /// Says what its rollout waits for.
    pub fn wait_for(&mut self, what: &str) {
        if let Some(progress) = &mut self.rollout_progress {
            progress.reason = Some(what.into());
        }
    }

    /// What it runs now, if it has a system.
    pub fn version(&self) -> Option<Version> {
        let report = self.report.clone().unwrap_or_default();
        self.installed.as_ref().map(|system| Version {
            image: system.image.clone(),
            snapshots: system.snapshots.clone(),
            kernel: report.kernel,
            probes: report.probes,
        })
    }

    /// Begins the rollout's change of a node that ran `before`.
    pub fn begin_change(
        &mut self,
        action: NodeAction,
        doing: &str,
        before: Option<Version>,
        now: Timestamp,
    ) {
        let installed = self.installed.as_ref().map(|system| system.at);
        if let Some(progress) = &mut self.rollout_progress {
            progress.enter(RolloutStage::Changing, Some(doing.into()), now);
            (progress.action, progress.old_install) = (Some(action), installed);
            progress.before = progress.before.take().or(before);
            progress.unproven = true;
        }
    }

    /// Turns the rollout's power cycle into an order for its manager.
    pub fn order_power_cycle(&mut self, gate: &Gate) {
        self.rollout_progress
            .iter_mut()
            .for_each(|progress| progress.action = None);
        if let Err(why) = self.order_start(gate, false) {
            self.fail_in_rollout(why.to_string(), gate.now);
        }
    }

    /// Moves a node that is back in service to the stage that [`Self::release`] named.
    pub fn finish_rollout(&mut self, now: Timestamp) {
        if let Some(progress) = &mut self.rollout_progress {
            let (then, reason) = (progress.then, progress.reason.take());
            progress.enter(then, reason, now);
            progress.unproven = false;
        }
    }

    /// Lets go of a node whose rollout ended while it was away from the inventory.
    pub fn leave_ended_rollout(&mut self, gate: &Gate) {
        let half_done = self
            .rollout_progress
            .as_ref()
            .filter(|progress| progress.unproven);
        if let Some(progress) = half_done.filter(|_| gate.cluster.site.batch.is_some()) {
            self.keep_drained(format!(
                "its change in rollout {} did not finish",
                progress.rollout
            ));
        }
        let why = Some("its rollout has ended".into());
        self.enter_stage(RolloutStage::Skipped, why, gate.now);
        self.owed_resume = true;
    }

    /// Keeps a node that fell ill after its change from halting the rollout again.
    pub fn excuse(&mut self) {
        let ill = self.stays_unhealthy();
        self.rollout_progress
            .iter_mut()
            .for_each(|progress| progress.excused |= ill);
    }

    /// Fails its part in the rollout, and keeps it drained. An install that has not begun must
    /// not begin at some later reset.
    pub fn fail_in_rollout(&mut self, why: String, now: Timestamp) {
        self.withdraw(now);
        if let Some(progress) = &mut self.rollout_progress {
            progress.enter(RolloutStage::Failed, Some(why), now);
        }
    }

    /// Takes back a rollout's power cycle, and its arming unless its disk is erased already.
    pub fn withdraw(&mut self, now: Timestamp) {
        self.call_off_bios_restart();
        if !self.is_watched_in_kexec() {
            self.call_off_kexec();
        }
        if self.rollout_stage() == RolloutStage::Changing && self.arming.is_some() && !self.erased {
            self.disarm("its rollout took the install back", now);
        }
    }

    /// Ends the rollout's drain. The node is at the stage `then` once it is back in service.
    pub fn release(&mut self, then: RolloutStage, reason: Option<String>, now: Timestamp) {
        if let Some(progress) = &mut self.rollout_progress {
            progress.enter(RolloutStage::Resuming, reason, now);
            progress.then = then;
            self.owed_resume = true;
        }
    }

    /// A feature that it had before its change, and whose probe now fails.
    pub fn lost_feature(&self) -> Option<&String> {
        let failed = &self.report.as_ref()?.failed_probes;
        let mut had = self.version_before()?.probes.iter();
        had.find(|probe| failed.contains_key(*probe))
    }

    /// What a rollback would return it to.
    pub fn version_before(&self) -> Option<&Version> {
        self.rollout_progress.as_ref()?.before.as_ref()
    }
}
