//! A node's power, the same for every driver: staggered, and read back.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::console::Recorder;
use super::keyring::{LastGood, candidates};
use super::{Driver, Health, Netboot, Power, Versions, open};
use crate::inventory::{Cluster, Credentials, HardwareAddress, Manager, ManagerKind, Node, Site};

/// Between off and on. IPMI asks a second of its own power cycle.
const REST: Duration = Duration::from_secs(1);

/// What all work on hardware shares, so that the limits hold across commands.
#[derive(Default)]
pub struct Hardware {
    in_use: Mutex<HashMap<Ipv4Addr, Vec<InUse>>>,
    /// By rack. Nodes without one count as one rack.
    circuits: Mutex<HashMap<Option<u32>, Arc<Circuit>>>,
    last_good: Mutex<HashMap<(Ipv4Addr, Option<u16>), LastGood>>,
    /// Held while a manager is set up, so that there is one at a time.
    pub setting_up: tokio::sync::Mutex<()>,
    pub consoles: Recorder,
}

struct InUse {
    declared: (Manager, Vec<Credentials>),
    driver: Weak<dyn Driver>,
}

impl Hardware {
    /// Those who hold a manager's driver at the same time share it. The next one reads the secret
    /// again.
    pub fn driver(&self, site: &Site, manager: &Manager) -> Result<Arc<dyn Driver>> {
        let credentials = candidates(site, manager.credentials.as_ref())?;
        let declared = (
            manager.clone(),
            credentials.iter().copied().cloned().collect(),
        );
        let mut in_use = self.in_use.lock();
        let here = in_use.entry(manager.address).or_default();
        here.retain(|one| one.driver.strong_count() > 0);
        let same = here.iter().find(|one| one.declared == declared);
        if let Some(driver) = same.and_then(|one| one.driver.upgrade()) {
            return Ok(driver);
        }
        let place = (manager.address, manager.unusual_port());
        let last_good = self.last_good.lock().entry(place).or_default().clone();
        let opened = open(manager, &credentials, last_good)?;
        let driver = Arc::downgrade(&opened);
        here.push(InUse { declared, driver });
        Ok(opened)
    }

    /// The manager is known to have the declared login.
    pub fn forget_login(&self, manager: &Manager) {
        (self.last_good.lock()).remove(&(manager.address, manager.unusual_port()));
        self.in_use.lock().remove(&manager.address);
    }

    pub fn machine(&self, cluster: &Cluster, node: &Node) -> Result<Machine> {
        let manager = cluster.manager_of(node).context("it has no `manager`")?;
        Ok(Machine {
            slot: slot_of(manager, node)?,
            driver: self.driver(&cluster.site, manager)?,
            circuit: self.circuits.lock().entry(node.rack).or_default().clone(),
            stagger: manager.options.stagger,
            patience: manager.options.timeout.saturating_mul(4),
        })
    }
}

pub(super) fn slot_of(manager: &Manager, node: &Node) -> Result<u32> {
    match manager.kind {
        ManagerKind::Bladecenter => node.slot.context("a BladeCenter's node needs a `slot`"),
        _ if node.manager.is_some() => Ok(1),
        _ => bail!("only `bladecenter` can manage a chassis; give each blade its own `manager`"),
    }
}

/// Nodes that may share a breaker.
#[derive(Default)]
struct Circuit {
    next_turn: Mutex<Option<Instant>>,
}

impl Circuit {
    fn book(&self, now: Instant, stagger: Duration) -> Instant {
        let mut next = self.next_turn.lock();
        let turn = next.map_or(now, |next| next.max(now));
        *next = Some(turn + stagger);
        turn
    }
}

/// One node, through its manager. Whether it may be switched off is for the caller to judge.
pub struct Machine {
    driver: Arc<dyn Driver>,
    slot: u32,
    circuit: Arc<Circuit>,
    stagger: Duration,
    /// How long the power may take to follow a request.
    patience: Duration,
}

impl Machine {
    pub async fn power(&self) -> Result<Power> {
        self.driver.power(self.slot).await
    }

    /// Returns whether anything had to be done.
    pub async fn power_on(&self) -> Result<bool> {
        self.reach(Power::On).await
    }

    /// Returns whether anything had to be done.
    pub async fn power_off(&self) -> Result<bool> {
        self.reach(Power::Off).await
    }

    /// Returns whether it was on. Managers' own cycle commands fail on a node that is off, and
    /// can be neither read back nor safely repeated.
    pub async fn cycle(&self) -> Result<bool> {
        let was_on = self.power_off().await?;
        if was_on {
            sleep(REST).await;
        }
        match self.switch(Power::On).await {
            Err(error) if was_on => Err(error.context("it was powered off, but not on again")),
            result => result.map(|()| was_on),
        }
    }

    pub async fn macs(&self) -> Result<Vec<HardwareAddress>> {
        self.driver.macs(self.slot).await
    }

    pub async fn identify(&self, lit: bool) -> Result<()> {
        self.driver.identify(self.slot, lit).await
    }

    pub async fn set_netboot(&self, netboot: Netboot) -> Result<()> {
        self.driver.set_netboot(self.slot, netboot).await
    }

    pub async fn health(&self) -> Result<Health> {
        self.driver.health(self.slot).await
    }

    pub async fn events(&self, count: usize) -> Result<Vec<String>> {
        self.driver.events(self.slot, count).await
    }

    pub async fn versions(&self) -> Result<Versions> {
        self.driver.versions(self.slot).await
    }

    async fn reach(&self, wanted: Power) -> Result<bool> {
        let differs = self.power().await? != wanted;
        if differs {
            self.switch(wanted).await?;
        }
        Ok(differs)
    }

    async fn switch(&self, wanted: Power) -> Result<()> {
        let on = wanted == Power::On;
        if on {
            sleep_until(self.circuit.book(Instant::now(), self.stagger)).await;
        }
        if let Err(refusal) = self.driver.request_power(self.slot, on).await {
            // Only the answer may have been lost, or someone else was quicker.
            let arrived = self.power().await.is_ok_and(|power| power == wanted);
            return if arrived { Ok(()) } else { Err(refusal) };
        }
        let (deadline, mut pause) = (Instant::now() + self.patience, Duration::from_millis(250));
        loop {
            // A BMC that shares the node's port loses its link for a while, so errors wait too.
            match self.power().await {
                Ok(power) if power == wanted => return Ok(()),
                _ if Instant::now() < deadline => sleep(pause).await,
                Ok(_) => break,
                Err(error) => return Err(error),
            }
            pause = (pause * 2).min(Duration::from_secs(3));
        }
        let detail = self.health().await.ok().and_then(|health| health.detail);
        bail!(
            "its manager took the request, but the power is not {} after {:?}{}",
            wanted.name(),
            self.patience,
            detail.map(|text| format!(": {text}")).unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_on_a_circuit_are_a_stagger_apart_and_idle_time_is_not_saved_up() {
        let (circuit, start) = (Circuit::default(), Instant::now());
        let second = Duration::from_secs(1);
        let turn =
            |asked: u32| (circuit.book(start + second * asked, second * 2) - start).as_secs();
        assert_eq!([0, 0, 1, 60, 60].map(turn), [0, 2, 4, 60, 62]);
    }
}
