//! Addresses for machines that are not in the inventory.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use crate::inventory::{Cluster, HardwareAddress, Network};
use crate::store::Lease;

const OFFER_HOLD: Duration = Duration::from_secs(60);
const DECLINE_HOLD: Duration = Duration::from_secs(3600);
/// The least time between searches of a full pool, however many clients ask.
const SEARCH_PAUSE: Duration = Duration::from_secs(1);

/// Who holds which address, on all networks. The ranges come from the inventory of the moment.
pub struct Pool(Mutex<Leases>);

impl Pool {
    pub fn new(leases: impl IntoIterator<Item = (Ipv4Addr, Lease)>) -> Self {
        let mut all = Leases::default();
        for (address, lease) in leases {
            all.insert(address, lease);
        }
        Self(Mutex::new(all))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Leases> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One network's pool.
pub struct Range<'a> {
    cluster: &'a Cluster,
    network: &'a Network,
    addresses: &'a RangeInclusive<Ipv4Addr>,
}

impl<'a> Range<'a> {
    pub fn of(cluster: &'a Cluster, network: &'a Network) -> Option<Self> {
        Some(Self {
            cluster,
            network,
            addresses: network.pool.as_ref()?,
        })
    }

    fn may_lease(&self, address: Ipv4Addr) -> bool {
        let network = self.network;
        self.addresses.contains(&address)
            && self.cluster.node_at(address).is_none()
            && ![network.head, network.gateway].contains(&Some(address))
            && ![network.subnet.network(), network.subnet.broadcast()].contains(&address)
            && !network.relays.contains(&address)
    }
}

/// The pool's leases. An expired lease stays until its address is needed, so a machine that returns
/// gets it again.
#[derive(Default)]
pub struct Leases {
    by_address: HashMap<Ipv4Addr, Lease>,
    /// Each client's addresses. One MAC can be on several networks, through VLANs.
    by_client: HashMap<HardwareAddress, Vec<Ipv4Addr>>,
    searches: HashMap<RangeInclusive<Ipv4Addr>, Search>,
}

#[derive(Clone, Copy)]
struct Search {
    resume_at: Ipv4Addr,
    found_full: Option<Timestamp>,
}

impl Leases {
    /// Holds an address for the client briefly, in memory only.
    pub fn offer(
        &mut self,
        range: &Range,
        client: HardwareAddress,
        now: Timestamp,
    ) -> Option<Ipv4Addr> {
        let address = (self.address_of(range, client)).or_else(|| self.search(range, now))?;
        let mut lease = lease(Some(client), now, OFFER_HOLD);
        if let Some(running) = self.by_address.get(&address) {
            lease.expires = lease.expires.max(running.expires);
        }
        self.insert(address, lease);
        Some(address)
    }

    /// Leases the client's own address or, if it has none (a restart forgets offers), a free one.
    pub fn grant(
        &mut self,
        range: &Range,
        client: HardwareAddress,
        address: Ipv4Addr,
        now: Timestamp,
    ) -> Option<Lease> {
        let allowed = match self.address_of(range, client) {
            Some(_) => self.holds(client, address) && range.may_lease(address),
            None => self.is_free(range, address, now),
        };
        let lease = lease(Some(client), now, range.cluster.site.services.lease);
        allowed.then(|| self.insert(address, lease))
    }

    /// Keeps an address that some other machine is using out of circulation for a while.
    pub fn hold_back(&mut self, address: Ipv4Addr, now: Timestamp) -> Lease {
        self.insert(address, lease(None, now, DECLINE_HOLD))
    }

    pub fn free(&mut self, address: Ipv4Addr) {
        let lease = self.by_address.remove(&address);
        if let Some(client) = lease.and_then(|lease| lease.client)
            && let Some(addresses) = self.by_client.get_mut(&client)
        {
            addresses.retain(|&held| held != address);
            if addresses.is_empty() {
                self.by_client.remove(&client);
            }
        }
    }

    pub fn holds(&self, client: HardwareAddress, address: Ipv4Addr) -> bool {
        (self.by_address.get(&address)).is_some_and(|lease| lease.client == Some(client))
    }

    pub fn address_of(&self, range: &Range, client: HardwareAddress) -> Option<Ipv4Addr> {
        let mut addresses = self.by_client.get(&client)?.iter().copied();
        addresses.find(|&address| range.may_lease(address))
    }

    fn insert(&mut self, address: Ipv4Addr, lease: Lease) -> Lease {
        self.free(address);
        self.by_address.insert(address, lease);
        if let Some(client) = lease.client {
            self.by_client.entry(client).or_default().push(address);
        }
        lease
    }

    fn is_free(&self, range: &Range, address: Ipv4Addr, now: Timestamp) -> bool {
        (self.by_address.get(&address)).is_none_or(|lease| lease.expires <= now)
            && range.may_lease(address)
    }

    /// Goes round the range from where the last search ended, so that filling it takes one pass.
    fn search(&mut self, range: &Range, now: Timestamp) -> Option<Ipv4Addr> {
        let (first, last) = range.addresses.clone().into_inner();
        let previous = self.searches.get(range.addresses);
        let found_full = previous.and_then(|search| search.found_full);
        if found_full.is_some_and(|then| now.duration_since(then).unsigned_abs() < SEARCH_PAUSE) {
            return None;
        }
        let start = previous.map_or(first, |search| search.resume_at);
        let mut round = (start..=last).chain(first..start);
        let found = round.find(|&address| self.is_free(range, address, now));
        let search = Search {
            resume_at: round.next().unwrap_or(first),
            found_full: found.is_none().then_some(now),
        };
        self.searches.insert(range.addresses.clone(), search);
        found
    }
}

fn lease(client: Option<HardwareAddress>, now: Timestamp, length: Duration) -> Lease {
    let expires = now.checked_add(length).unwrap_or(Timestamp::MAX);
    Lease { client, expires }
}
