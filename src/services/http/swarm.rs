//! The routes below `/swarm/`: torrents, the tracker and the web seed.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use serde::Deserialize;

use super::Refusal;
use super::download::download_fixed;
use super::handler::Client;
use crate::swarm::Announce;

/// One of a build's files.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct Part {
    pub hash: String,
    pub name: String,
}

/// What the swarms' routes ask of the daemon. It refuses any node that is not booting that build.
#[async_trait]
pub trait Tracker: Send + Sync + 'static {
    /// The torrent, and the pause between a node's requests. `None` if it has nobody to share with.
    async fn join(
        &self,
        client: Ipv4Addr,
        part: &Part,
    ) -> Result<Option<(Bytes, Duration)>, Refusal>;

    fn announce(&self, client: Ipv4Addr, part: &Part, said: Announce) -> Result<Vec<u8>, Refusal>;

    /// The file, if it is this node's turn to get `bytes` of it from the head.
    fn turn(&self, client: Ipv4Addr, part: &Part, bytes: u64) -> Result<Option<PathBuf>, Refusal>;

    /// Reports how far a download outside the swarm has got.
    fn sent(&self, client: Ipv4Addr, part: &Part, upto: u64, size: u64);
}

type Daemon = State<Arc<dyn Tracker>>;

/// Each waiting engine would otherwise hold two of our connections.
const CLOSE: [(HeaderName, &str); 1] = [(header::CONNECTION, "close")];

pub fn router(tracker: Arc<dyn Tracker>) -> Router {
    Router::new()
        .route("/swarm/{hash}/{name}/torrent", get(torrent))
        .route("/swarm/{hash}/{name}/announce", get(announce))
        .route("/swarm/{hash}/{name}/pieces", get(pieces))
        .with_state(tracker)
}

async fn torrent(tracker: Daemon, client: Client, part: Path<Part>) -> Result<Response, Refusal> {
    Ok(match tracker.join(*client.ip(), &part).await? {
        Some((torrent, pause)) => {
            ([("swarm-pause", pause.as_secs().to_string())], torrent).into_response()
        }
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

async fn announce(
    tracker: Daemon,
    client: Client,
    part: Path<Part>,
    Query(said): Query<Announce>,
) -> Result<Response, Refusal> {
    Ok((CLOSE, tracker.announce(*client.ip(), &part, said)?).into_response())
}

async fn pieces(
    tracker: Daemon,
    client: Client,
    part: Path<Part>,
    request: Request,
) -> Result<Response, Refusal> {
    let bytes = bytes_asked(request.headers()).unwrap_or(u64::MAX);
    Ok(match tracker.turn(*client.ip(), &part, bytes)? {
        Some(file) => download_fixed(&file, request).await,
        // The one answer after which aria2 waits, and asks again.
        None => (StatusCode::SERVICE_UNAVAILABLE, CLOSE).into_response(),
    })
}

/// The length of a range that names both its ends, as an engine's does.
fn bytes_asked(headers: &HeaderMap) -> Option<u64> {
    let range = headers.get(header::RANGE)?.to_str().ok()?;
    let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
    let (first, last) = (first.parse().ok()?, last.parse::<u64>().ok()?);
    last.checked_sub(first)?.checked_add(1)
}
