//! A limit on the log lines that packets can cause.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(60);

/// Admits each subject once a minute, and only so many subjects in that minute.
pub struct Throttle {
    limit: usize,
    period: Mutex<Period>,
}

#[derive(Default)]
struct Period {
    start: Option<Instant>,
    /// Hashes, so that a subject's size costs nothing.
    admitted: HashSet<u64>,
}

impl Throttle {
    pub fn new(subjects_per_minute: usize) -> Self {
        Self {
            limit: subjects_per_minute,
            period: Mutex::default(),
        }
    }

    /// Whether to log a line about `subject`, which is whatever makes two lines the same.
    pub fn admits(&self, subject: impl Hash, now: Instant) -> bool {
        let mut period = self.period.lock().unwrap_or_else(PoisonError::into_inner);
        if period.start.is_none_or(|start| now >= start + PERIOD) {
            period.start = Some(now);
            period.admitted.clear();
        }
        let subject = period.admitted.hasher().hash_one(subject);
        period.admitted.len() < self.limit && period.admitted.insert(subject)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_logged_once_a_minute() {
        let (throttle, start) = (Throttle::new(10), Instant::now());
        assert!(throttle.admits("a", start));
        assert!(!throttle.admits("a", start + PERIOD / 2));
        assert!(throttle.admits("b", start + PERIOD / 2));
        assert!(throttle.admits("a", start + PERIOD));
    }

    #[test]
    fn a_flood_of_subjects_is_cut_off() {
        let (throttle, now) = (Throttle::new(10), Instant::now());
        assert_eq!((0..1000).filter(|n| throttle.admits(n, now)).count(), 10);
    }
}
