//! The way to one manager: a few requests at a time, from each asker in turn, each with a deadline.

use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::queue::Queue;

pub struct Gate {
    places: Queue,
    limit: Duration,
    /// What to say when no answer comes.
    silence: String,
    fell_silent: Mutex<Option<Instant>>,
}

impl Gate {
    pub fn new(places: usize, limit: Duration, advice: &str) -> Self {
        Self {
            places: Queue::new(places),
            limit,
            silence: format!("its manager did not answer in {limit:?}; {advice}"),
            fell_silent: Mutex::default(),
        }
    }

    /// A request that queued behind one that got no answer fails with it, so that a dead module
    /// costs one deadline and not one for each blade.
    pub async fn pass<T>(&self, request: impl Future<Output = T>) -> Result<T> {
        let queued = Instant::now();
        let _place = self.places.enter().await?;
        let fell_silent = *self.fell_silent.lock();
        if fell_silent <= Some(queued) {
            match timeout(self.limit, request).await {
                Ok(answer) => return Ok(answer),
                Err(_) => *self.fell_silent.lock() = Some(Instant::now()),
            }
        }
        bail!("{}", self.silence)
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use futures_util::future::join_all;

    use super::*;
    use crate::hardware::Asker;

    #[tokio::test]
    async fn a_request_does_not_wait_for_all_those_of_another_command() {
        let gate = Gate::new(2, Duration::from_secs(60), "check it");
        let order = Mutex::new(Vec::new());
        let ask = |name| {
            let order = &order;
            gate.pass(async move {
                order.lock().push(name);
                tokio::task::yield_now().await;
            })
        };
        let other = tokio::spawn(async { Asker::current() }).await.unwrap();
        let survey = other.asks(join_all((0..14).map(|_| ask("survey"))));
        let _ = tokio::join!(biased; survey, ask("off"));
        let turn = order.lock().iter().position(|name| *name == "off");
        assert_eq!(turn, Some(3));
    }

    #[tokio::test]
    async fn a_silent_manager_is_asked_once_for_a_whole_queue_and_again_later() {
        let gate = Gate::new(2, Duration::from_millis(200), "check it");
        let asked = AtomicU32::new(0);
        let unanswered = || async {
            asked.fetch_add(1, Relaxed);
            pending::<()>().await
        };
        let results = join_all((0..14).map(|_| gate.pass(unanswered()))).await;
        assert!(results.iter().all(Result::is_err));
        assert_eq!(asked.load(Relaxed), 2);
        assert_eq!(gate.pass(async { 7 }).await.unwrap(), 7);
    }
}
