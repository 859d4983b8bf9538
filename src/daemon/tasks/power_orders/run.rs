//! One power order, step by step. The gate is asked before each request that changes a machine.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;

use crate::daemon::state::{Fleet, JobPoll, PowerReadings};
use crate::hardware::{Hardware, Machine, Netboot, Power};
use crate::lifecycle::{
    Act, Identity, MOVED, PowerOrder, PowerStep, REPLACED, Record, Workload, restarted,
};
use crate::store::Withdrawal;

/// The pause between off and on. IPMI asks a second of its own power cycle.
const REST: Duration = Duration::from_secs(1);
/// How old a reading of the jobs may be when power is cut.
const FRESH: Duration = Duration::from_secs(2);
/// How often an order that waits to power on checks whether it still stands.
const POLL: Duration = Duration::from_millis(250);
/// How an order ended: with what was done, if anything had to be, or with why it failed.
pub type Ending = Result<Option<&'static str>, String>;

/// The parts of the daemon that an order needs.
pub struct PowerControl {
    pub fleet: Arc<Fleet>,
    pub hardware: Arc<Hardware>,
    pub readings: Arc<PowerReadings>,
    pub job_poll: Arc<JobPoll>,
}

/// One order being carried out.
pub struct OrderRun {
    control: Arc<PowerControl>,
    name: String,
    /// The order as it was at first.
    order: PowerOrder,
    taken_up: Instant,
    found: Option<Identity>,
    switched: Vec<Power>,
}

impl OrderRun {
    pub fn new(control: Arc<PowerControl>, name: &str, order: PowerOrder) -> Self {
        Self {
            control,
            name: name.to_owned(),
            order,
            taken_up: Instant::now(),
            found: None,
            switched: Vec::new(),
        }
    }

    /// Takes the steps that are left, and notes in the record and the timeline how that ended.
    pub async fn run(&mut self) -> Ending {
        let ended = self.take_steps().await;
        let (fleet, name) = (&self.control.fleet, &self.name);
        let change = match self.switched[..] {
            [] => None,
            [.., Power::Off] => Some("powered off"),
            _ => Some(restarted(self.order.was_on || self.switched.len() > 1)),
        };
        let record = fleet.record(name);
        if let Some(change) = change {
            self.control.readings.forget(name);
            // A start is a step of its install, unless its firmware was quicker than its manager.
            if !self.order.starts_armed || record.step() != change {
                fleet.log_event(name, change.into());
            }
        }
        let Err(error) = ended else {
            return Ok(change);
        };
        let mut why = format!("{error:#}");
        if record.power_order(self.order.id).is_none() {
            // It may have netbooted by itself.
            let has_begun = self.order.starts_armed && record.window().is_some();
            return if has_begun { Ok(change) } else { Err(why) };
        }
        if self.switched == [Power::Off] {
            why = format!("it was powered off, but not on again: {why}");
        }
        if !self.order.starts_armed {
            fleet.log_event(name, format!("power control failed: {why}"));
        }
        let id = self.order.id;
        self.note(|record, _| record.power_failed(id, &why)).await;
        Err(why)
    }

    async fn take_steps(&mut self) -> Result<()> {
        let view = self.control.fleet.view();
        let node = (view.cluster.node(&self.name)).context("it has left the inventory")?;
        let machine = self.control.hardware.machine(&view.cluster, node)?;
        // The gate compares the order with a later inventory, which may have changed back.
        if !self.order.is_for(&view.cluster, node) {
            bail!(MOVED);
        }
        loop {
            let step = self.next_step().ok_or(REPLACED)?;
            self.take(step, &machine).await?;
            let id = self.order.id;
            self.note(|record, now| record.took_power_step(id, step, now))
                .await;
            if Some(&step) == self.order.steps.last() {
                return Ok(());
            }
        }
    }

    fn next_step(&self) -> Option<PowerStep> {
        self.control.fleet.read(|records| {
            let order = records.get(&self.name)?.power_order(self.order.id)?;
            order.steps.first().copied()
        })
    }

    async fn take(&mut self, step: PowerStep, machine: &Machine) -> Result<()> {
        let wanted = match step {
            PowerStep::NetbootOnce | PowerStep::NetbootAlways => {
                let found = self.identify(machine).await?;
                self.allow(step, &found).await?;
                let once = step == PowerStep::NetbootOnce;
                let netboot = if once { Netboot::Once } else { Netboot::Always };
                return machine.set_netboot(netboot).await;
            }
            PowerStep::Off => Power::Off,
            PowerStep::On => Power::On,
        };
        if self.switched == [Power::Off] {
            tokio::time::sleep(REST).await;
        } else if machine.power().await? == wanted {
            // That some other machine is off says nothing of this node.
            if wanted == Power::Off {
                let (force, found) = (self.order.force, &self.identify(machine).await?);
                let act = Act::Manage { found, force };
                let fleet = &self.control.fleet;
                (fleet.judge(&self.name, |record, gate| gate.allow(record, act))).transpose()?;
            }
            return Ok(());
        }
        if wanted == Power::On {
            tokio::select! {
                () = machine.await_stagger() => {}
                () = self.replaced() => bail!(REPLACED),
            }
        }
        let found = match wanted {
            Power::Off => self.identify(machine).await?,
            _ => Identity::default(),
        };
        machine.switch(wanted, self.allow(step, &found)).await?;
        self.switched.push(wanted);
        Ok(())
    }

    async fn replaced(&self) {
        while self.next_step().is_some() {
            tokio::time::sleep(POLL).await;
        }
    }

    async fn identify(&mut self, machine: &Machine) -> Result<Identity> {
        if let Some(found) = &self.found {
            return Ok(found.clone());
        }
        let (macs, serials) = machine.identity(self.control.fleet.knows_serials()).await?;
        Ok(self.found.insert(Identity::new(macs, serials)).clone())
    }

    /// Asks the gate, with the jobs as they are now.
    async fn allow(&self, step: PowerStep, found: &Identity) -> Result<()> {
        let (control, id) = (&self.control, self.order.id);
        let mut jobs = None;
        if step == PowerStep::Off && !self.order.force {
            let fresh = Instant::now().checked_sub(FRESH);
            let since = fresh.unwrap_or(self.taken_up).max(self.taken_up);
            let view = control.fleet.view();
            jobs = Some(control.job_poll.since(&view.cluster, since).await);
        }
        let allowed = (control.fleet).insist(&self.name, Withdrawal::Power, |record, gate| {
            let jobs = jobs.as_ref();
            let jobs = jobs.map(|jobs| jobs.of(gate.cluster, gate.node, record));
            record.begin_power_step(gate, id, step, &jobs.unwrap_or(Workload::Idle), found)
        });
        allowed.await.map_err(|why| anyhow!("{why}"))
    }

    /// Records what was done, so that no restart does it again, however full the disk is.
    async fn note(&self, change: impl Fn(&mut Record, Timestamp)) {
        let fleet = &self.control.fleet;
        let noted = fleet.insist(&self.name, Withdrawal::Power, |record, gate| {
            change(record, gate.now);
            Ok::<_, Infallible>(())
        });
        if let Err(why) = noted.await {
            tracing::warn!("{}: cannot note what its manager did: {why}", self.name);
        }
    }
}
