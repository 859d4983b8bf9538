//! The routes of `docs/reference/node-protocol.md`. Those below `/node/v1/` are in `protocol`.

use std::sync::Arc;

use axum::extract::{Path, Request};
use axum::http::{StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use percent_encoding::percent_decode_str;

use super::download::{download, download_fixed, on_completion, on_progress};
use super::handler::{BlockingSlots, Client, Daemon};
use super::mirror::Repos;
use super::swarm::{Part, Tracker};
use super::{Answer, Host, Refusal};
use crate::lifecycle::Delivery;
use crate::services::boot_path;
use crate::services::tftp::Content;

pub fn router(host: Arc<dyn Host>, repos: Arc<dyn Repos>, tracker: Arc<dyn Tracker>) -> Router {
    let protocol = Router::new()
        .route("/boot/ipxe", get(ipxe))
        .route("/boot/{*path}", get(boot_file))
        .nest("/node/v1", super::protocol::router())
        .layer(axum::middleware::map_response(never_cached));
    protocol
        .route("/files/{*path}", get(file))
        .route(
            "/images/{hash}/{name}",
            get(image).layer(Extension(tracker.clone())),
        )
        .layer(axum::middleware::from_fn_with_state(
            host.clone(),
            note_misses,
        ))
        .with_state(host)
        .merge(super::mirror::router(repos))
        .merge(super::swarm::router(tracker))
}

async fn never_cached(response: Response) -> impl IntoResponse {
    ([(header::CACHE_CONTROL, "no-store")], response)
}

async fn note_misses(host: Daemon, client: Client, request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    let response = next.run(request).await;
    // The path of a window has its token.
    if response.status() == StatusCode::NOT_FOUND && !uri.path().starts_with("/node/") {
        host.not_found(*client.ip(), uri.path());
    }
    response
}

async fn ipxe(host: Daemon, client: Client, slots: Extension<BlockingSlots>) -> Answer {
    slots.find(|| host.ipxe_script(*client.ip())).await
}

async fn boot_file(
    host: Daemon,
    client: Client,
    slots: Extension<BlockingSlots>,
    request: Request,
) -> Result<Response, Refusal> {
    let find = |path: &str| Ok((host.boot_file(*client.ip(), path)?, path.to_owned()));
    let uri = request.uri();
    let (found, path) = slots.find(|| find_as_tftp_does(uri, find)).await?;
    let response = match found {
        Content::Generated(bytes) => bytes.into_response(),
        Content::File(file) => download(&file, request).await,
    };
    Ok(match Vec::from_iter(path.split('/'))[..] {
        ["images", hash, part] => noting_delivery(host, client, hash.into(), part, response),
        _ => response,
    })
}

async fn file(
    host: Daemon,
    slots: Extension<BlockingSlots>,
    request: Request,
) -> Result<Response, Refusal> {
    let find = |path: &str| host.site_file(path).ok_or(Refusal::NotFound);
    let uri = request.uri();
    let file = slots.find(|| find_as_tftp_does(uri, find)).await?;
    Ok(download(&file, request).await)
}

/// Looks up what follows the route's own folder.
fn find_as_tftp_does<T>(
    uri: &Uri,
    find: impl Fn(&str) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    let name = uri.path().splitn(3, '/').nth(2).unwrap_or_default();
    let paths = boot_path::meanings(&Vec::from_iter(percent_decode_str(name)));
    let mut found = paths.into_iter().flatten().map(|path| find(&path));
    (found.find(|found| !matches!(found, Err(Refusal::NotFound)))).unwrap_or(Err(Refusal::NotFound))
}

async fn image(
    host: Daemon,
    client: Client,
    tracker: Extension<Arc<dyn Tracker>>,
    Path(part): Path<Part>,
    request: Request,
) -> Result<Response, Refusal> {
    let file = host
        .image_file(&part.hash, &part.name)
        .ok_or(Refusal::NotFound)?;
    let response = download_fixed(&file, request).await;
    if part.name == "root" {
        let sent = move |upto, size| tracker.sent(*client.ip(), &part, upto, size);
        return Ok(on_progress(response, sent));
    }
    Ok(noting_delivery(
        host, client, part.hash, &part.name, response,
    ))
}

/// Tells the host once a kernel or an initrd has been sent whole.
fn noting_delivery(
    host: Daemon,
    client: Client,
    hash: String,
    part: &str,
    response: Response,
) -> Response {
    let delivery = match part {
        "kernel" => Delivery::Kernel,
        "initrd" => Delivery::Initrd,
        _ => return response,
    };
    let delivered = async move { host.delivered(*client.ip(), &hash, delivery).await };
    on_completion(response, delivered)
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, text) = match self {
            Self::NotFound => (StatusCode::NOT_FOUND, "not found".into()),
            Self::BadRequest(why) => (StatusCode::BAD_REQUEST, why),
            Self::Forbidden(why) => (StatusCode::FORBIDDEN, why),
            Self::Unavailable => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the head cannot serve this now; `provision status` says why".into(),
            ),
        };
        (status, text + "\n").into_response()
    }
}
