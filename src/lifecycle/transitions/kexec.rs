//! Restarting by kexec, and going back to the firmware when that does not work. Each change of a
//! node gets one kexec at most.

use jiff::Timestamp;

use super::table::Transition;
use super::window::{Delivery, Denied};
use crate::inventory::{Boot, Channel, Installer, Node};
use crate::lifecycle::clock::elapsed;
use crate::lifecycle::kexec::{Kexec, KexecStep};
use crate::lifecycle::{
    Act, BootStage, Gate, KexecErrand, NodeAction, Phase, PowerStep, Record, Refusal, Workload,
};

const NOT_CHOSEN: &str = "it no longer has `kexec`";
const NOT_STARTED: &str = "its old system still runs after the kexec";

impl Record {
    /// Has the change that a rollout has just begun restart it by kexec, if its profile asks for
    /// that. `had_agent` tells how it was before the change.
    pub fn choose_kexec(&mut self, gate: &Gate, had_agent: bool) {
        self.call_off_kexec();
        self.kexec = None;
        let action = self.rollout_progress.as_mut();
        let action = action.and_then(|progress| progress.action.as_mut());
        let Some(action) = action.filter(|_| gate.cluster.uses_kexec(gate.node)) else {
            return;
        };
        match action {
            NodeAction::StageBios => return,
            NodeAction::PowerCycle => *action = NodeAction::Netboot { boot: None },
            _ => {}
        }
        self.plan_kexec(gate);
        let silent = (!had_agent).then_some("its agent does not report");
        if let Some(why) = self.kexec_obstacle(gate).or(silent) {
            self.fall_back(why, gate.now);
        } else if self.arming.is_some() && gate.node.settings.boot == Boot::Memory {
            // It may have had a disk until now. Without a manager, its boot order is the admin's.
            let _ = self.order_power(gate, &[PowerStep::NetbootAlways], false);
        }
    }

    fn plan_kexec(&mut self, gate: &Gate) {
        self.kexec = Some(Box::new(Kexec {
            step: KexecStep::Due,
            since: gate.now,
            has_manager: gate.cluster.manager_of(gate.node).is_some(),
        }));
    }

    /// Why its agent must not restart it by kexec, if it must not.
    fn kexec_obstacle(&self, gate: &Gate) -> Option<&'static str> {
        let (cluster, node) = (gate.cluster, gate.node);
        let installer = cluster.system_of(node).map(|system| &system.installer);
        let is_on_tls =
            self.channel() == Some(Channel::Tls) && cluster.channel_of(node) == Channel::Tls;
        Some(match () {
            _ if !cluster.uses_kexec(node) => NOT_CHOSEN,
            _ if self.arming.is_none() => return None,
            // It takes its token from the kernel command line, which users would see.
            _ if !matches!(installer, Some(Installer::Image(_))) => {
                "a distribution's installer is not started by kexec"
            }
            // Its boot order is yet to be set, and its low ports may be open to users.
            _ if self.is_adopted() => "another tool installed it",
            _ if !is_on_tls => "its key does not travel by TLS",
            _ => return None,
        })
    }

    /// The next part of its kexec, for an agent that has just signed in from `boot` and may
    /// restart it. `for_firmware` is why the firmware must run, if it must.
    pub fn hand_out_kexec(
        &mut self,
        gate: &Gate,
        boot: &str,
        for_firmware: Option<&str>,
        new_token: impl FnOnce() -> Option<String>,
    ) -> Option<KexecErrand> {
        let is_netboot = match self.action()? {
            NodeAction::Netboot { .. } => true,
            NodeAction::Reboot { .. } => false,
            _ => return None,
        };
        let mut kexec = self.kexec.clone()?;
        if !matches!(kexec.step, KexecStep::Due | KexecStep::Fetched) {
            return None;
        }
        let errand = match for_firmware.or(self.kexec_obstacle(gate)) {
            Some(why) => Err(why.to_owned()),
            None if !is_netboot => {
                self.hand_out_action(boot);
                Ok(KexecErrand::OwnKernel)
            }
            None if kexec.step == KexecStep::Due => {
                return Some(KexecErrand::Fetch(self.arming.as_ref()?.image.clone()));
            }
            None => self.open_window_by_key(gate, boot, new_token),
        };
        let errand = errand.map_err(|why| self.fall_back(&why, gate.now)).ok()?;
        let boot = Some(boot.to_owned());
        (kexec.step, kexec.since) = (KexecStep::Started { boot }, gate.now);
        self.kexec = Some(kexec);
        Some(errand)
    }

    /// Opens the window of an armed node whose agent has its kernel and initrd.
    fn open_window_by_key(
        &mut self,
        gate: &Gate,
        boot: &str,
        new_token: impl FnOnce() -> Option<String>,
    ) -> Result<KexecErrand, String> {
        let allowed = gate.allow(self, Act::Netboot);
        allowed.map_err(|refusal| refusal.to_string())?;
        let image = self.arming.as_ref().ok_or("it is not armed")?.image.clone();
        let token = new_token().ok_or("the head has no random bytes")?;
        self.hand_out_action(boot);
        self.open_window(gate.node, image.clone(), token, gate.now);
        self.window.as_ref().ok_or("its attempts are used up")?;
        self.delivered(&image, Delivery::Kernel, gate.now);
        self.delivered(&image, Delivery::Initrd, gate.now);
        self.advance(Transition::KexecOpenedWindow, gate.now);
        self.trace.stage = BootStage::Kernel;
        Ok(KexecErrand::Netboot)
    }

    /// Takes its agent's word that it has the kernel and initrd.
    pub(super) fn kexec_fetched(&mut self) {
        if let Some(kexec) = self.kexec.as_mut().filter(|it| it.step == KexecStep::Due) {
            kexec.step = KexecStep::Fetched;
        }
    }

    /// Takes its agent's word on why it cannot kexec.
    pub(super) fn kexec_failed(&mut self, said: &str, now: Timestamp) {
        let said = format!("its kexec failed: {said}");
        match self.kexec.as_mut().map(|kexec| &mut kexec.step) {
            // The sign-in of this very report has closed its window.
            Some(KexecStep::GivenUp { why, .. }) if why == NOT_STARTED => *why = said,
            _ => self.fall_back(&said, now),
        }
    }

    /// Answers an installer that has tried to load the new system's kernel: whether it is to start
    /// that once it is done.
    pub fn installer_may_kexec(
        &mut self,
        gate: &Gate,
        token: &str,
        failure: Option<&str>,
        for_firmware: Option<&str>,
    ) -> Result<bool, Denied> {
        if self.enter(token, gate.now)?.diskless {
            return Err(Denied::NotArmed);
        }
        if let Some(KexecStep::GivenUp { was_started, .. }) = self.kexec.as_ref().map(|it| &it.step)
            && *was_started
        {
            return Ok(false);
        }
        self.plan_kexec(gate);
        let unchosen = (!gate.cluster.uses_kexec(gate.node)).then_some(NOT_CHOSEN);
        let failure = failure.map(|why| format!("its kexec failed: {why}"));
        let why = for_firmware.or(unchosen).or(failure.as_deref());
        if let Some(why) = why {
            self.give_up_kexec(why);
        }
        Ok(why.is_none())
    }

    /// Its installer has ended, and goes on with the kexec that it was allowed.
    pub(super) fn installer_kexecs(&mut self, now: Timestamp) {
        if let Some(kexec) = self.kexec.as_mut().filter(|it| it.step == KexecStep::Due) {
            (kexec.step, kexec.since) = (KexecStep::Started { boot: None }, now);
        }
    }

    /// Its old system has signed in, so a netboot by kexec has not happened.
    pub(super) fn kexec_netboot_missed(&mut self, now: Timestamp) {
        if self.arming.is_some() && self.kexec.as_ref().is_some_and(|it| it.is_started()) {
            self.fall_back(NOT_STARTED, now);
        }
    }

    /// Follows a hello from `boot`, which ends the wait for a kexec into its own system.
    pub(super) fn notice_kexec(&mut self, boot: &str, now: Timestamp) {
        match self.kexec.as_ref().map(|kexec| &kexec.step) {
            Some(KexecStep::Started { boot: Some(told) }) if told == boot => {
                self.fall_back(NOT_STARTED, now);
            }
            Some(KexecStep::Started { .. } | KexecStep::GivenUp { .. }) => self.call_off_kexec(),
            _ => {}
        }
    }

    /// Its firmware runs, which is all that a fallback would bring about.
    pub(super) fn kexec_met_firmware(&mut self) {
        if self.kexec.as_ref().is_some_and(|kexec| kexec.is_started()) {
            self.give_up_kexec("its kexec ended in a reset");
        }
    }

    /// Whether it has left its old kernel, and its manager is to reset it unless it is heard from.
    pub fn is_watched_in_kexec(&self) -> bool {
        self.kexec.as_ref().is_some_and(|kexec| match kexec.step {
            KexecStep::Started { .. } => kexec.has_manager && self.arming.is_none(),
            KexecStep::GivenUp {
                power: Some(id), ..
            } => self.power_order(id).is_some(),
            _ => false,
        })
    }

    /// Whether it has a kexec under way.
    pub fn awaits_kexec(&self) -> bool {
        self.kexec.is_some() && self.why_no_kexec().is_none()
    }

    /// Whether its manager is to restart it, since its kexec has led nowhere. We have been listening
    /// since `awake`.
    pub fn kexec_is_overdue(&self, node: &Node, awake: Timestamp, now: Timestamp) -> bool {
        self.kexec.as_ref().is_some_and(|kexec| {
            let is_awaited = match kexec.step {
                KexecStep::Due | KexecStep::Fetched => {
                    matches!(self.action(), Some(NodeAction::Netboot { .. }))
                }
                KexecStep::Started { .. } => true,
                KexecStep::GivenUp { .. } => false,
            };
            is_awaited
                && kexec.has_manager
                && self.replacement.is_none()
                && elapsed(kexec.since.max(awake), now) > node.settings.limits.kexec
        })
    }

    /// Gives up a kexec that is overdue. A netboot's power cycle is left to its rollout, and any
    /// other is ordered here, once its jobs are known.
    pub fn end_overdue_kexec(&mut self, gate: &Gate, jobs: &Workload) {
        const SILENT: &str = "its kexec did not end within `limits.kexec`";
        if self.arming.is_some() {
            return self.fall_back(SILENT, gate.now);
        }
        let kexec = self.kexec.clone();
        let ordered = self.command_power(gate, &[PowerStep::Off, PowerStep::On], jobs, false);
        let is_early = |it: &Kexec| elapsed(it.since, gate.now) <= gate.node.settings.limits.reboot;
        let may_wait = kexec.as_deref().is_some_and(is_early);
        self.kexec = kexec;
        match &ordered {
            Err(Refusal::JobsUnknown(_)) if may_wait => return,
            Err(why) => self.fall_back(&format!("{SILENT}, but is not reset: {why}"), gate.now),
            Ok(_) => self.fall_back(SILENT, gate.now),
        }
        if let Some(KexecStep::GivenUp { power, .. }) = self.kexec.as_mut().map(|it| &mut it.step) {
            *power = ordered.ok().map(|order| order.id);
        }
        if self.phase == Phase::Rebooting {
            self.since = gate.now;
        }
    }

    /// Leaves it as it would have been without `kexec`, with its time limits and attempts afresh.
    fn fall_back(&mut self, why: &str, now: Timestamp) {
        let Some(kexec) = self.kexec.clone().filter(|it| it.why_given_up().is_none()) else {
            return;
        };
        self.give_up_kexec(why);
        if self.arming.is_some() {
            self.window = None;
            self.advance(Transition::KexecGivenUp, now);
        }
        if let Some(progress) = (self.rollout_progress.as_mut()).filter(|it| it.action.is_some()) {
            progress.since = now;
            if let Some(action @ NodeAction::Netboot { .. }) = &mut progress.action
                && self.arming.is_some()
            {
                *action = match kexec.has_manager {
                    true => NodeAction::PowerCycle,
                    false => NodeAction::Netboot { boot: None },
                };
            }
        }
    }

    /// A kernel that never used its window has cost no attempt.
    fn give_up_kexec(&mut self, why: &str) {
        let Some(kexec) = &mut self.kexec else {
            return;
        };
        let was_started = kexec.is_started();
        if let Some(arming) = self.arming.as_mut().filter(|_| was_started) {
            arming.attempts = arming.attempts.saturating_sub(1);
        }
        kexec.step = KexecStep::GivenUp {
            why: why.to_owned(),
            was_started,
            power: None,
        };
    }

    /// Ends a kexec that is under way, and the power cycle of one that was given up.
    pub(super) fn call_off_kexec(&mut self) {
        match self.kexec.as_mut().map(|kexec| &mut kexec.step) {
            Some(KexecStep::GivenUp { power, .. }) => {
                let order = power.take();
                self.call_off_cycle(order);
            }
            _ => self.kexec = None,
        }
    }

    /// Why its last kexec was given up, if it was.
    pub(in crate::lifecycle) fn why_no_kexec(&self) -> Option<&str> {
        self.kexec.as_ref()?.why_given_up()
    }
}
