//! A claim on changes that are on their way to the disk.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// Stands for the changes made from when it was taken. It holds the serial number above which they
/// were undone.
#[derive(Clone)]
pub struct Ticket(pub(super) Arc<AtomicU64>);

impl Default for Ticket {
    fn default() -> Self {
        Self(Arc::new(AtomicU64::new(u64::MAX)))
    }
}
