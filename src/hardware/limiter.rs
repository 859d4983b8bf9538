//! Limits on the requests to one manager: a few at a time, in fair order, each with a deadline.

use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::fair_queue::FairQueue;

/// Nothing came back from the manager.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoAnswer(pub String);

/// Holds the requests to one manager to its limits.
pub struct RequestLimiter {
    permits: FairQueue,
    deadline: Duration,
    /// What to say when no answer comes.
    silence: String,
    fell_silent: Mutex<Option<Instant>>,
}

impl RequestLimiter {
    /// `advice` ends the error for a request that gets no answer.
    pub fn new(permits: usize, deadline: Duration, advice: &str) -> Self {
        Self {
            permits: FairQueue::new(permits),
            deadline,
            silence: format!("its manager did not answer in {deadline:?}; {advice}"),
            fell_silent: Mutex::default(),
        }
    }

    /// Runs a request when there is room. One that queued behind a request that got no answer fails
    /// with it, so that a dead module costs one deadline and not one for each blade.
    pub async fn run<T>(&self, request: impl Future<Output = T>) -> Result<T> {
        let queued = Instant::now();
        let _permit = self.permits.enter().await?;
        let fell_silent = *self.fell_silent.lock();
        if fell_silent <= Some(queued) {
            match timeout(self.deadline, request).await {
                Ok(answer) => return Ok(answer),
                Err(_) => *self.fell_silent.lock() = Some(Instant::now()),
            }
        }
        bail!(NoAnswer(self.silence.clone()))
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use futures_util::future::join_all;

    use super::*;
    use crate::hardware::Requester;

    #[tokio::test]
    async fn a_request_does_not_wait_for_all_those_of_another_command() {
        let limiter = RequestLimiter::new(2, Duration::from_secs(60), "check it");
        let order = Mutex::new(Vec::new());
        let ask = |name| {
            let order = &order;
            limiter.run(async move {
                order.lock().push(name);
                tokio::task::yield_now().await;
            })
        };
        let other = tokio::spawn(async { Requester::current() }).await.unwrap();
        let survey = other.scope(join_all((0..14).map(|_| ask("survey"))));
        let _ = tokio::join!(biased; survey, ask("off"));
        let position = order.lock().iter().position(|name| *name == "off");
        assert_eq!(position, Some(3));
    }

    #[tokio::test]
    async fn a_silent_manager_is_asked_once_for_a_whole_queue_and_again_later() {
        let limiter = RequestLimiter::new(2, Duration::from_millis(200), "check it");
        let asked = AtomicU32::new(0);
        let unanswered = || async {
            asked.fetch_add(1, Relaxed);
            pending::<()>().await
        };
        let results = join_all((0..14).map(|_| limiter.run(unanswered()))).await;
        assert!(results.iter().all(Result::is_err));
        assert_eq!(asked.load(Relaxed), 2);
        assert_eq!(limiter.run(async { 7 }).await.unwrap(), 7);
    }
}
