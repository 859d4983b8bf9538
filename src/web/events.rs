//! The event stream. Nothing is queued for a client: whenever it can take more, it is sent how the
//! newest snapshot differs from the last one it saw.

use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::stream::{iter, unfold};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::task::block_in_place;
use tokio::time::Instant;

use super::StatusSnapshot;
use super::state::Web;

/// The time after which an update is sent even if it is empty, so that a client can tell calm from
/// a dead line.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

type Encoded = Result<Event, axum::Error>;

struct Reader {
    snapshots: watch::Receiver<Arc<StatusSnapshot>>,
    token: watch::Receiver<Option<String>>,
    seen: Option<Arc<StatusSnapshot>>,
    _place: OwnedSemaphorePermit,
}

pub fn stream(web: &Web, place: OwnedSemaphorePermit) -> Response {
    let reader = Reader {
        snapshots: web.snapshot.subscribe(),
        token: web.token.subscribe(),
        seen: None,
        _place: place,
    };
    let batches = unfold(reader, |mut reader| async move {
        let events = reader.next().await?;
        Some((iter(events), reader))
    });
    Sse::new(batches.flatten()).into_response()
}

impl Reader {
    /// Waits for the next events. `None` once the token has been replaced.
    async fn next(&mut self) -> Option<Vec<Encoded>> {
        let began = Instant::now();
        loop {
            if self.seen.is_some() {
                tokio::select! {
                    biased;
                    _ = self.token.changed() => return None,
                    changed = self.snapshots.changed() => changed.ok()?,
                }
            }
            let snapshot = self.snapshots.borrow_and_update().clone();
            let before = self.seen.replace(snapshot.clone());
            let overdue = began.elapsed() >= LONGEST_SILENCE;
            let events = block_in_place(|| difference(before.as_deref(), &snapshot, overdue));
            if !events.is_empty() {
                return Some(events);
            }
        }
    }
}

fn difference(
    before: Option<&StatusSnapshot>,
    now: &StatusSnapshot,
    overdue: bool,
) -> Vec<Encoded> {
    let mut events = Vec::new();
    if let Some(before) = before {
        let update = now.update_since(before);
        if overdue || !update.nodes.is_empty() || update.warnings != before.overview.warnings {
            events.push(event("update", &update));
        }
    }
    if before.is_none_or(|before| !now.has_the_nodes_of(before)) {
        events.push(event("snapshot", &now.overview));
    }
    events
}

fn event(name: &str, data: &impl Serialize) -> Encoded {
    let text = serde_json::to_string(data).map_err(axum::Error::new)?;
    Ok(Event::default().event(name).data(text))
}
