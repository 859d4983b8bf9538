//! A cap on work in progress, in all and for each client, so that one cannot starve the others.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

/// A count of places in use, in all and by client.
pub struct Quota {
    total: usize,
    per_client: usize,
    used: Arc<Mutex<Used>>,
}

#[derive(Default)]
struct Used {
    total: usize,
    by_client: HashMap<IpAddr, usize>,
}

/// Places, given back when dropped.
pub struct Permit {
    /// How many the client had when it took these.
    pub held_before: usize,
    places: usize,
    client: IpAddr,
    used: Arc<Mutex<Used>>,
}

impl Quota {
    pub fn new(total: usize, per_client: usize) -> Self {
        Self {
            total,
            per_client,
            used: Arc::default(),
        }
    }

    pub fn take(&self, client: IpAddr) -> Option<Permit> {
        self.take_many(client, 1)
    }

    pub fn take_many(&self, client: IpAddr, places: usize) -> Option<Permit> {
        let mut used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        let held = used.by_client.get(&client).copied().unwrap_or(0);
        if used.total + places > self.total || held + places > self.per_client {
            return None;
        }
        used.total += places;
        used.by_client.insert(client, held + places);
        Some(Permit {
            held_before: held,
            places,
            client,
            used: self.used.clone(),
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        used.total -= self.places;
        let held = used.by_client.remove(&self.client).unwrap_or(0);
        if held > self.places {
            used.by_client.insert(self.client, held - self.places);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_caps_hold_and_places_come_back() {
        let quota = Quota::new(3, 2);
        let take = |client| quota.take([10, 0, 0, client].into());
        let (first, second) = (take(1).unwrap(), take(1).unwrap());
        assert!(take(1).is_none());
        let third = take(2).unwrap();
        assert!(take(3).is_none());
        drop(first);
        assert!(take(1).is_some());
        drop((second, third));
        assert!(quota.used.lock().unwrap().by_client.is_empty());
    }
}
