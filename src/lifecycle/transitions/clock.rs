//! When the head's clock is set, no time has passed for the nodes.

use jiff::Timestamp;

use crate::lifecycle::Record;

impl Record {
    /// Keeps what is left of each time limit, now that the clock has gone from `from` to `to`.
    pub fn clock_was_set(&mut self, from: Timestamp, to: Timestamp) {
        let moved = |time: Timestamp| time.checked_add(to.duration_since(from)).unwrap_or(time);
        // A time that lay in the future was taken before the clock went wrong, and is right.
        let was_ours = |time: Timestamp| time <= from;
        if self.armed_at.is_some_and(was_ours) {
            let install = self.arming.iter_mut().map(|arming| &mut arming.expires);
            for expires in install.chain(self.once.iter_mut().map(|once| &mut once.expires)) {
                *expires = moved(*expires);
            }
        }
        let times = [
            Some(&mut self.since),
            Some(&mut self.examined.at),
            self.armed_at.as_mut(),
            self.last_heard.as_mut(),
            self.window.as_mut().map(|window| &mut window.active),
            self.power.as_mut().map(|order| &mut order.given),
            self.kexec.as_mut().map(|kexec| &mut kexec.since),
            self.rollout_progress
                .as_mut()
                .map(|progress| &mut progress.since),
        ];
        for time in times.into_iter().flatten() {
            if was_ours(*time) {
                *time = moved(*time);
            }
        }
    }
}
