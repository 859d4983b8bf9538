//! What a node's manager is to do. The order is stored first, so that a later command replaces it
//! and a restart carries on with it.

use std::time::Duration;

use jiff::Timestamp;

use super::table::Transition;
use crate::inventory::{Boot, Node};
use crate::lifecycle::clock::elapsed;
use crate::lifecycle::{
    Act, Cause, Gate, Identity, Phase, PowerOrder, PowerStep, Record, Refusal, Workload,
};

/// How long an order to power on holds. After a longer outage, the room may be off for a reason
/// that we never heard of.
const LONGEST_QUEUE: Duration = Duration::from_hours(4);
const POWERED_OFF: &str = "powered off by `provision power off`";
const SHUT_DOWN: &str = "shut down by `provision power shutdown`";
/// The refusal of an order that a later one has replaced.
pub const REPLACED: Refusal = Refusal::NotNow("a later command took its place");
/// The refusal of an order that was given for another slot or other MACs.
pub const MOVED: Refusal = Refusal::NotNow("its manager or its MACs have changed");

impl Record {
    /// Orders its manager to take `steps`, in place of any earlier order.
    pub(super) fn order_power(
        &mut self,
        gate: &Gate,
        steps: &[PowerStep],
        force: bool,
    ) -> Result<&mut PowerOrder, Refusal> {
        let slot = gate.cluster.slot_of(gate.node);
        let slot = slot.ok_or(Refusal::NotNow("it has no `manager`"))?;
        // A machine that is stopped must not be started again for its silence.
        if self.awaits_kexec()
            && steps.iter().any(|step| step.stops())
            && self.kexec.take().is_some_and(|kexec| kexec.is_started())
        {
            self.window = None;
        }
        let after_last = self.power.as_ref().map_or(0, |last| last.id + 1);
        Ok(self.power.insert(Box::new(PowerOrder {
            id: gate.now.as_microsecond().max(after_last),
            steps: steps.to_vec(),
            force,
            starts_armed: false,
            was_on: false,
            slot,
            macs: gate.node.macs.clone(),
            given: gate.now,
        })))
    }

    /// Orders the netboot that it is armed for.
    pub fn order_start(&mut self, gate: &Gate, force: bool) -> Result<(), Refusal> {
        let netboot = match gate.node.settings.boot {
            Boot::Memory => PowerStep::NetbootAlways,
            _ => PowerStep::NetbootOnce,
        };
        let steps = [netboot, PowerStep::Off, PowerStep::On];
        self.order_power(gate, &steps, force)?.starts_armed = true;
        Ok(())
    }

    /// Its order with this id, unless that has ended or been replaced.
    pub fn power_order(&self, id: i64) -> Option<&PowerOrder> {
        self.power.as_deref().filter(|order| order.id == id)
    }

    /// Fails unless `step` of the order `id` may be taken now. Call it just before asking the
    /// manager; `found` is what that says of the machine.
    pub fn begin_power_step(
        &mut self,
        gate: &Gate,
        id: i64,
        step: PowerStep,
        jobs: &Workload,
        found: &Identity,
    ) -> Result<(), Refusal> {
        let order = self.order_at(gate, id, step)?;
        let force = order.force;
        let allowed = match step {
            PowerStep::On => Ok(()),
            _ if step.stops() => gate.allow(self, Act::CutPower { jobs, force, found }),
            _ => gate.allow(self, Act::Manage { found, force }),
        };
        if allowed == Err(Refusal::Swapped) && order.starts_armed {
            self.disarm("disarmed, because its slot holds another machine", gate.now);
        }
        if let Some(order) = &mut self.power {
            order.was_on |= allowed.is_ok() && step == PowerStep::Off;
        }
        allowed
    }

    /// The order `id`, if it still holds and `step` is its next.
    fn order_at(&self, gate: &Gate, id: i64, step: PowerStep) -> Result<&PowerOrder, Refusal> {
        let order = self.power_order(id);
        let order = order.filter(|order| order.steps.first() == Some(&step));
        let order = order.ok_or(REPLACED)?;
        if !order.is_for(gate.cluster, gate.node) {
            return Err(MOVED);
        }
        // Once the power is cut, all that is left serves to switch it on.
        let limit = match step == PowerStep::On || order.was_on && !order.stops() {
            true => LONGEST_QUEUE,
            false => gate.node.settings.limits.boot,
        };
        match elapsed(order.given, gate.now) > limit {
            true => Err(Refusal::NotNow("the command is too old; give it again")),
            false => Ok(order),
        }
    }

    /// Has the order `id` switch the machine off before it sets the netboot, which its manager
    /// refuses while the firmware runs. That cut needs the gate's leave, like any other.
    pub fn stop_before_netboot(&mut self, id: i64) {
        let order = self.power.as_mut().filter(|order| order.id == id);
        let Some(steps) = order.map(|order| &mut order.steps) else {
            return;
        };
        if let Some(PowerStep::NetbootOnce | PowerStep::NetbootAlways) = steps.first() {
            steps.retain(|&step| step != PowerStep::Off);
            steps.insert(0, PowerStep::Off);
        }
    }

    /// Whether it boots from the network at every start. Some managers remember that for one boot
    /// only, so each start sets it again.
    pub fn always_netboots(&self, node: &Node) -> bool {
        node.is_ours() && node.settings.boot == Boot::Memory && !self.is_adopted()
    }

    /// Fails unless the order `id`, which is about to power on, may set the netboot first.
    pub fn allow_netboot_at_start(
        &self,
        gate: &Gate,
        id: i64,
        found: &Identity,
    ) -> Result<(), Refusal> {
        let force = self.order_at(gate, id, PowerStep::On)?.force;
        gate.allow(self, Act::Manage { found, force })
    }

    /// Notes that a step is done, or that the machine needed none. The last step ends the order.
    pub fn took_power_step(&mut self, id: i64, step: PowerStep, now: Timestamp) {
        let Some(order) = self.power.as_mut().filter(|order| order.id == id) else {
            return;
        };
        order.steps.retain(|&left| left != step);
        let Some(order) = self.power.take_if(|order| order.steps.is_empty()) else {
            return;
        };
        match step {
            PowerStep::Off => self.hint = Some(Cause::PoweredOff.because(POWERED_OFF)),
            PowerStep::Shutdown => self.hint = Some(Cause::PoweredOff.because(SHUT_DOWN)),
            _ => drop(self.hint.take_if(|hint| hint.cause == Cause::PoweredOff)),
        }
        if order.starts_armed && self.phase == Phase::Armed {
            // The wait for its boot request counts from here, however long it queued. Its firmware
            // may be quicker than its manager's answer, and have shown a fault already.
            let seen = self.hint.take();
            self.advance(
                Transition::Started {
                    was_on: order.was_on,
                },
                now,
            );
            self.hint = seen;
        }
    }

    /// Drops an order that failed. An armed node stays armed, and a reset by hand still installs
    /// it.
    pub fn power_failed(&mut self, id: i64, why: &str) {
        let order = self.power.take_if(|order| order.id == id);
        if order.is_some_and(|order| order.starts_armed) && self.phase == Phase::Armed {
            self.reason = Some(format!("not started: {why}"));
            self.cause = Some(Cause::NotStarted);
        }
    }

    /// Drops whatever its manager was yet to do.
    pub fn drop_power_order(&mut self) {
        self.power = None;
    }

    pub(in crate::lifecycle) fn is_to_be_stopped(&self) -> bool {
        self.power.as_ref().is_some_and(|order| order.stops())
    }

    /// Ends the power cycle with this id. A machine that it has switched off is switched on again.
    pub(super) fn call_off_cycle(&mut self, id: Option<i64>) {
        self.power
            .take_if(|order| Some(order.id) == id && !order.was_on);
        if let Some(order) = self.power.as_mut().filter(|order| Some(order.id) == id) {
            order.steps = vec![PowerStep::On];
        }
    }

    /// Ends an order or a kexec to start it, now that it has begun by itself or is no longer armed.
    /// A machine that the order has switched off is switched on again.
    pub(super) fn call_off_start(&mut self) {
        self.call_off_kexec();
        self.power
            .take_if(|order| order.starts_armed && !order.was_on);
        if let Some(order) = self.power.as_mut().filter(|order| order.starts_armed) {
            (order.steps, order.starts_armed) = (vec![PowerStep::On], false);
        }
    }
}
