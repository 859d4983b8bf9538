//! A one-off boot: the next netboot starts something else, and the one after it is as usual.
//! It passes through the phases of an install, but has no arming, so no erase is ever allowed.

use jiff::Timestamp;

use super::table::Transition;
use crate::inventory::Node;
use crate::lifecycle::once::Once;
use crate::lifecycle::{Cause, Hint, OneOff, Phase, Record, RolloutStage, State};

impl Record {
    /// Fails with the reason if it may have no one-off boot now.
    pub fn allow_once(&self) -> Result<(), &'static str> {
        match () {
            _ if self.arming.is_some() => {
                Err("it is armed for an install; run `provision install --cancel` first")
            }
            _ if self.rollout_stage().is_out() && !self.has_failed_in_rollout() => {
                Err("a rollout is working on it")
            }
            _ => Ok(()),
        }
    }

    fn has_failed_in_rollout(&self) -> bool {
        self.rollout_stage() == RolloutStage::Failed
    }

    /// Arms it to start `entry` at its next netboot. The caller has asked the gate.
    pub fn boot_once(&mut self, node: &Node, entry: OneOff, now: Timestamp) {
        let own_failure = (self.phase == Phase::Failed).then(|| {
            let cause = self.cause.unwrap_or(Cause::InstallerFailed);
            cause.because(self.reason.clone().unwrap_or_default())
        });
        let reason = format!("starts `{}` once; nothing is installed", entry.name);
        let expires = now.checked_add(node.settings.limits.armed);
        self.once = Some(Box::new(Once {
            entry,
            macs: node.macs.clone(),
            expires: expires.unwrap_or(Timestamp::MAX),
            attempts: 0,
            outcome: None,
            failure: own_failure.or(self.once.take().and_then(|last| last.failure)),
        }));
        (self.window, self.invitation, self.owed_resume) = (None, None, false);
        self.call_off_start();
        self.armed_at = Some(now);
        self.advance(Transition::ArmedOnce, now);
        self.reason = Some(reason);
    }

    /// Takes a one-off boot back, as `boot --cancel` does. Says what it did.
    pub fn cancel_once(&mut self, now: Timestamp) -> &'static str {
        // An install and its failure are for `install --cancel`.
        match self.arming.is_some() || self.phase == Phase::Failed {
            true => "had no one-off boot",
            false => self.cancel(now),
        }
    }

    /// What its one-off boot starts, if it has one.
    pub fn one_off(&self) -> Option<&OneOff> {
        self.once.as_ref().map(|once| &once.entry)
    }

    /// Whether its one-off boot is a rescue.
    pub fn is_rescued(&self) -> bool {
        self.one_off().is_some_and(|entry| entry.program.is_none())
    }

    /// Notes that its one-off boot has started, or will not, and closes the window.
    pub(super) fn settle_once(&mut self, outcome: Result<(), String>, now: Timestamp) {
        let Some(once) = &mut self.once else {
            return;
        };
        let step = match &outcome {
            Ok(()) => format!("started `{}`", once.entry.name),
            Err(why) => format!("`{}` did not start: {why}", once.entry.name),
        };
        once.outcome = Some(outcome);
        self.window = None;
        self.advance(Transition::OneOffSettled { step: &step }, now);
    }

    /// Ends a one-off boot that has run, now that its firmware asks again.
    pub(super) fn leave_once(&mut self, now: Timestamp) {
        if (self.once.as_ref()).is_some_and(|once| once.outcome.is_some()) {
            self.end_once("its one-off boot is over", now);
        }
    }

    /// Ends any one-off boot. A node that had failed before it is failed again.
    pub(super) fn end_once(&mut self, why: &str, now: Timestamp) {
        let Some(once) = self.once.take() else {
            return;
        };
        match once.failure {
            Some(failure) => self.fail(failure.cause, failure.text, now),
            None => self.disarm(why, now),
        }
    }

    /// Why a one-off boot that has not happened is no longer to happen.
    pub(super) fn void_once(&self, node: &Node, now: Timestamp) -> Option<&'static str> {
        let once = self.once.as_ref().filter(|once| once.outcome.is_none())?;
        let is_same = node.is_ours() && node.macs == once.macs;
        (now >= once.expires)
            .then_some("its one-off boot expired")
            .or((!is_same).then_some("no one-off boot, because its MACs or `boot` changed"))
    }

    /// The state to show, once its one-off boot has started or failed.
    pub(in crate::lifecycle) fn once_state(&self) -> Option<(State, Hint)> {
        let once = self.once.as_ref()?;
        let (state, text) = match once.outcome.as_ref()? {
            Ok(()) => (State::Offline, format!("it runs `{}`", once.entry.name)),
            Err(_) => (State::Failed, self.step.clone()),
        };
        Some((state, Cause::OneOffBoot.because(text)))
    }
}
