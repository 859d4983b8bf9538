//! Time that has passed.

use jiff::Timestamp;

/// The time from `since` to `now`. A clock that was set back makes nothing overdue.
pub(super) fn elapsed(since: Timestamp, now: Timestamp) -> std::time::Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}
