//! A client's share of the service. It is the same however many connections the client opens, and
//! all of the service while no other client wants any.

use std::collections::HashMap;
use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::yield_now;

/// How long a client's connections together may run before other clients have a turn.
const SLICE_MICROSECONDS: u64 = 1000;
/// The most that one poll is charged. One that was preempted seems long, and must not cost the
/// client many slices.
const MAX_CHARGE_MICROSECONDS: u64 = 20 * SLICE_MICROSECONDS;
/// How many searches a client may have at the directory, so that one node's slow ones cannot take
/// all connections.
const UPSTREAM_SEARCHES: usize = 3;

/// The share of each client that is connected.
#[derive(Default)]
pub struct Shares(Mutex<HashMap<IpAddr, Weak<Share>>>);

/// What one client is using of the service.
pub struct Share {
    pub upstream_searches: Semaphore,
    /// Lets one of its scans at a time into the queue that all clients share.
    pub scan: Arc<Semaphore>,
    used_microseconds: AtomicU64,
    yielding: Semaphore,
}

impl Shares {
    pub fn of(&self, client: IpAddr) -> Arc<Share> {
        let mut all = self.0.lock();
        if let Some(share) = all.get(&client).and_then(Weak::upgrade) {
            return share;
        }
        if all.len() == all.capacity() {
            all.retain(|_, share| share.strong_count() > 0);
        }
        let share = Arc::new(Share {
            upstream_searches: Semaphore::new(UPSTREAM_SEARCHES),
            scan: Semaphore::new(1).into(),
            used_microseconds: AtomicU64::new(0),
            yielding: Semaphore::new(1),
        });
        all.insert(client, Arc::downgrade(&share));
        share
    }
}

impl Share {
    /// Runs `work` in this client's time slices.
    pub async fn pace<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.await_slice().await;
            let mut woken = false;
            let step = poll_fn(|context| {
                if std::mem::replace(&mut woken, true) {
                    return Poll::Ready(None);
                }
                let start = Instant::now();
                let polled = work.as_mut().poll(context);
                let used = MAX_CHARGE_MICROSECONDS.min(start.elapsed().as_micros() as u64);
                self.used_microseconds.fetch_add(used, Relaxed);
                polled.map(Some)
            });
            if let Some(done) = step.await {
                return done;
            }
        }
    }

    /// Waits until the client may run again. One connection sits out a round for each slice that
    /// was used, and the others wait for it.
    async fn await_slice(&self) {
        let is_overdrawn = || self.used_microseconds.load(Relaxed) >= SLICE_MICROSECONDS;
        if is_overdrawn() {
            let _permit = self.yielding.acquire().await;
            while is_overdrawn() {
                yield_now().await;
                (self.used_microseconds).fetch_sub(SLICE_MICROSECONDS, Relaxed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn many_connections_get_a_client_no_more_turns() {
        let (shares, greedy_steps) = (Shares::default(), Arc::new(AtomicU64::new(0)));
        let mut connections = tokio::task::JoinSet::new();
        for _ in 0..64 {
            let (share, steps) = (shares.of([10, 0, 0, 1].into()), greedy_steps.clone());
            connections.spawn(async move {
                let work = async {
                    for _ in 0..100 {
                        std::thread::sleep(Duration::from_micros(SLICE_MICROSECONDS));
                        steps.fetch_add(1, Relaxed);
                        yield_now().await;
                    }
                };
                share.pace(work).await;
            });
        }
        let modest = tokio::spawn(async move {
            for _ in 0..10 {
                yield_now().await;
            }
            greedy_steps.load(Relaxed)
        });
        let steps = modest.await.unwrap();
        assert!((1..=20).contains(&steps), "{steps}");
    }
}
