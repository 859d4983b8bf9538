//! Telling when a repo's source hangs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long a source may be silent before it counts as hanging.
pub const SILENCE: Duration = Duration::from_secs(5);

/// When each of the present waits for one repo's source began.
#[derive(Clone, Default)]
pub struct Waits(Arc<Mutex<Vec<Instant>>>);

struct Wait<'a>(&'a Waits, Instant);

impl Waits {
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let wait = Wait(self, Instant::now());
        self.0.lock().push(wait.1);
        work()
    }

    pub fn hang(&self) -> bool {
        (self.0.lock().iter()).any(|began| began.elapsed() > SILENCE)
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let mut waits = self.0.0.lock();
        if let Some(at) = waits.iter().position(|began| *began == self.1) {
            waits.swap_remove(at);
        }
    }
}
