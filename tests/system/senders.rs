//! For a service that is tested without the daemon.

use std::sync::Arc;

use provision::services::intake::{Drops, Sender, Senders};

struct AllKnown;

impl Senders for AllKnown {
    fn knows(&self, _: Sender) -> bool {
        true
    }

    fn dropped(&self, _: Drops) {}
}

pub fn all_known() -> Arc<dyn Senders> {
    Arc::new(AllKnown)
}
