//! Arming and disarming: no disk is written unless an admin asked for exactly that.

use jiff::Timestamp;

use super::table::Transition;
use crate::inventory::{Cluster, Node};
use crate::lifecycle::clock::elapsed;
use crate::lifecycle::record::Arming;
use crate::lifecycle::{Cause, Order, Phase, Record, RolloutStage, Snapshots};

/// Why an arming no longer holds.
#[derive(Debug, thiserror::Error)]
pub enum Void {
    #[error("the arming expired")]
    Expired,
    /// The inventory has come to say otherwise, in this way.
    #[error("{0}")]
    Edited(String),
}

impl Record {
    /// Arms it for one install of `image`, in place of any one-off boot, invitation or board swap.
    /// The caller has asked the gate.
    pub fn arm(
        &mut self,
        node: &Node,
        order: Order,
        image: String,
        snapshots: Snapshots,
        force: bool,
        now: Timestamp,
    ) {
        let expires = now.checked_add(node.settings.limits.armed);
        self.arming = Some(Box::new(Arming {
            order,
            image,
            snapshots,
            expires: expires.unwrap_or(Timestamp::MAX),
            attempts: 0,
            force,
            makes_local: false,
        }));
        self.call_off_start();
        (self.window, self.once, self.invitation) = (None, None, None);
        (self.owed_resume, self.replacement, self.kexec) = (false, None, None);
        self.armed_at = Some(now);
        self.timing = Default::default();
        self.advance(Transition::Armed, now);
    }

    /// Ends an arming or a one-off boot, clears a failure, or returns a node that we drained to
    /// service, as `install --cancel` does. Says what it did.
    pub fn cancel(&mut self, now: Timestamp) -> &'static str {
        if self.once.is_some() {
            self.end_once("its one-off boot was cancelled", now);
            return "its next boot is as usual";
        }
        if self.arming.is_some() {
            self.disarm("the install was cancelled", now);
            return if self.erased {
                "stopped, with its disk erased"
            } else {
                "disarmed"
            };
        }
        if self.phase == Phase::Failed {
            let what = match std::mem::take(&mut self.erased) {
                true => "the failure was cleared; its disk is erased",
                false => "the failure was cleared",
            };
            self.disarm(what, now);
            return what;
        }
        self.owed_resume |= matches!(self.phase, Phase::Ready | Phase::Declared);
        "was not armed"
    }

    /// Fails a node whose installed system is on a machine that no longer has its name, so that it
    /// runs no jobs.
    pub fn lost_its_machine(&mut self, now: Timestamp) {
        if self.installed.is_some() && self.arming.is_none() && self.replacement.is_none() {
            let why = "the machine that we installed is no longer bound to it; install it, or run `provision replace` if the disk is the same";
            self.fail(Cause::MachineChanged, why.into(), now);
        }
    }

    /// Whether disarming it now would leave it with no system.
    pub fn is_being_written(&self) -> bool {
        self.erased && self.arming.is_some() && self.window.is_some()
    }

    /// Ends its arming or one-off boot, for the reason `why`. A node whose disk is already erased
    /// fails.
    pub fn disarm(&mut self, why: &str, now: Timestamp) {
        if self.once.is_some() {
            return self.end_once(why, now);
        }
        if self.erased {
            let reason = format!("{why}, with its disk already erased");
            return self.fail(Cause::InstallStopped, reason, now);
        }
        self.arming = None;
        self.window = None;
        self.call_off_start();
        self.timing.stop(now);
        self.owed_resume = self.installed.is_none();
        let has_system = self.installed.is_some();
        self.advance(Transition::Disarmed { why, has_system }, now);
        self.reason = Some(why.to_owned());
    }

    /// Ends its arming, boot window and power order, now that it is no longer declared.
    pub fn left_the_inventory(&mut self, now: Timestamp) {
        if self.is_armed() || self.window.is_some() {
            self.disarm("it left the inventory", now);
        }
        self.power = None;
    }

    /// Calls off all that was about to be done to it, since the record comes from a backup.
    pub fn restored(&mut self, now: Timestamp) {
        if self.is_armed() {
            self.disarm("disarmed by a restore from backup", now);
        }
        if self.rollout_stage() == RolloutStage::Changing {
            self.fail_in_rollout("the head was restored from a backup".into(), now);
        }
        (self.window, self.invitation, self.power, self.kexec) = (None, None, None, None);
    }

    /// Applies the passing of time and the current inventory. We have been listening since
    /// `started`, and silence before that is not the node's.
    pub fn review(&mut self, cluster: &Cluster, node: &Node, started: Timestamp, now: Timestamp) {
        if self.window_is_void(node, now) {
            self.window = None;
        }
        match self.void_arming(cluster, node, now) {
            Some(Void::Edited(why)) => self.disarm(&format!("disarmed, because {why}"), now),
            Some(expired) => self.disarm(&expired.to_string(), now),
            None => {}
        }
        if let Some(why) = self.void_once(node, now) {
            self.end_once(why, now);
        }
        if node.settings.ignores_tpm {
            self.forget_tpm();
        }
        if self.fell_silent(node, started, now) {
            self.believe_netboot(now);
            self.offline = true;
        }
    }

    /// Whether [`Self::review`] would change anything.
    pub fn review_is_due(
        &self,
        cluster: &Cluster,
        node: &Node,
        started: Timestamp,
        now: Timestamp,
    ) -> bool {
        self.window_is_void(node, now)
            || self.void_arming(cluster, node, now).is_some()
            || self.void_once(node, now).is_some()
            || node.settings.ignores_tpm && self.tpm.is_some()
            || self.fell_silent(node, started, now)
    }

    fn fell_silent(&self, node: &Node, started: Timestamp, now: Timestamp) -> bool {
        let silent =
            |heard: Timestamp| elapsed(heard.max(started), now) > node.settings.limits.silence;
        !self.offline && self.last_heard.is_some_and(silent)
    }

    fn window_is_void(&self, node: &Node, now: Timestamp) -> bool {
        let limits = &node.settings.limits;
        let step_limit = match self.phase {
            Phase::Installing => limits.install,
            _ => limits.boot,
        };
        // A slow installer shows as stalled well before it is cut off.
        self.window.as_ref().is_some_and(|window| {
            !node.is_ours()
                || window.diskless != self.boots_to_memory(node)
                || elapsed(window.active, now) > step_limit.saturating_mul(2)
        })
    }

    /// Why its arming does not hold under this inventory, if it does not.
    pub fn void_arming(&self, cluster: &Cluster, node: &Node, now: Timestamp) -> Option<Void> {
        let arming = self.arming.as_ref()?;
        let running = self.phase == Phase::Installing && self.window.is_some();
        if now >= arming.expires && !running {
            return Some(Void::Expired);
        }
        match Order::new(cluster, node) {
            Ok(order) => (order.difference(&arming.order))
                .map(|what| Void::Edited(format!("its {what} changed"))),
            Err(why) => Some(Void::Edited(why.into())),
        }
    }
}
