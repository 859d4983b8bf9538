//! Noticing that the clock has been set, by comparing it with one that cannot be.

use std::time::{Duration, Instant};

use jiff::Timestamp;

/// The least difference that counts as a jump. Less may be a thread that was held up between
/// reading the two clocks, and upsets no time limit.
const SMALLEST_JUMP: Duration = Duration::from_secs(10);

/// The wall clock, as it was last read.
pub struct Clock {
    /// The start, or the last jump. What was overdue before that is not a node's fault.
    pub steady_since: Timestamp,
    pub now: Timestamp,
    read_at: Instant,
}

impl Clock {
    pub fn new() -> Self {
        let now = Timestamp::now();
        Self {
            steady_since: now,
            now,
            read_at: Instant::now(),
        }
    }

    /// Updates `now`. After a jump, returns the time that it would otherwise be.
    pub fn read(&mut self) -> Option<Timestamp> {
        let read_at = Instant::now();
        let expected = self.now.checked_add(read_at - self.read_at);
        (self.now, self.read_at) = (Timestamp::now(), read_at);
        let expected = expected.ok()?;
        if self.now.duration_since(expected).unsigned_abs() < SMALLEST_JUMP {
            return None;
        }
        self.steady_since = self.now;
        Some(expected)
    }
}
