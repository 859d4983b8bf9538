//! The routes, and who may use them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Extension, Json, Router};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use super::host::Host;
use super::page_key::Listener;
use super::rollouts::rollout;
use super::server::Client;
use super::state::Web;
use super::wire::{Failure, Log, Rollouts};
use super::{assets, events, metrics, openapi};
use crate::text::printable;

const STREAMS: usize = 64;
/// How many answers are worked out at once. The others wait.
const WORKERS: usize = 2;
/// How many of an installer's newest lines are sent.
const LOG_LINES: usize = 2000;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Clone)]
struct Api {
    web: Arc<Web>,
    host: Arc<dyn Host>,
    listener: Arc<Listener>,
    streams: Arc<Semaphore>,
    workers: Arc<Semaphore>,
}

struct Refusal(StatusCode, String);

type Answer = Result<Response, Refusal>;

pub fn router(web: Arc<Web>, host: Arc<dyn Host>, listener: Listener) -> Router {
    let api = Api {
        web,
        host,
        listener: Arc::new(listener),
        streams: Arc::new(Semaphore::new(STREAMS)),
        workers: Arc::new(Semaphore::new(WORKERS)),
    };
    let timeline = of_node(|host, node| host.timeline(node).map(|entries| Log { entries }));
    let installer_log = of_node(|host, node| {
        let mut entries = host.installer_lines(node)?;
        entries.drain(..entries.len().saturating_sub(LOG_LINES));
        Ok(Log { entries })
    });
    Router::new()
        .route("/api/v1/nodes", get(nodes))
        .route(
            "/api/v1/nodes/{node}",
            of_node(|host, node| host.detail(node)),
        )
        .route(
            "/api/v1/nodes/{node}/why",
            of_node(|host, node| host.diagnose(node)),
        )
        .route("/api/v1/nodes/{node}/timeline", timeline)
        .route("/api/v1/nodes/{node}/installer-log", installer_log)
        .route("/api/v1/install-times", get(install_times))
        .route("/api/v1/rollouts", get(rollouts))
        .route("/api/v1/events", get(stream))
        .route_layer(from_fn_with_state(api.clone(), admins_only))
        .route(
            "/api/v1/openapi.json",
            get(async || Json(&*openapi::DOCUMENT)),
        )
        .route("/metrics", get(scrape))
        .route(
            "/page/listener",
            get(async |State(api): State<Api>| Json(api.listener)),
        )
        .merge(assets::router())
        .fallback(async || {
            let text = "there is no such route; /api/v1/openapi.json lists them";
            Refusal(StatusCode::NOT_FOUND, text.into())
        })
        .method_not_allowed_fallback(async || {
            let text = "this API only reads; use GET";
            Refusal(StatusCode::METHOD_NOT_ALLOWED, text.into())
        })
        .layer(map_response(guarded))
        .with_state(api)
}

async fn guarded(response: Response) -> impl IntoResponse {
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        // A page that another program served on this port gets no handle on ours.
        (
            HeaderName::from_static("cross-origin-opener-policy"),
            "same-origin",
        ),
    ];
    (headers, response)
}

async fn admins_only(
    State(api): State<Api>,
    Extension(client): Extension<Client>,
    request: Request,
    next: Next,
) -> Answer {
    api.admit(&client, request.headers())?;
    Ok(next.run(request).await)
}

impl Api {
    /// Checks the request's bearer token. It is no cookie, which a browser would send to every
    /// other user's port on the same machine.
    fn admit(&self, client: &Client, headers: &HeaderMap) -> Result<(), Refusal> {
        let header = headers.get(header::AUTHORIZATION);
        let given = header.and_then(|header| header.to_str().ok()?.split_once(' '));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        // How long two digests take to compare says nothing of the token.
        let digest = |token: &str| Sha256::digest(token.trim());
        let opens = |given, token: &str| {
            [digest(token), digest(&self.listener.page_key(token))].contains(&digest(given))
        };
        match (given, self.web.token()) {
            (Some((_, given)), Some(token)) if opens(given, &token) => {
                client.trusted.store(true, Ordering::Relaxed);
                Ok(())
            }
            _ => Err(Refusal(
                StatusCode::UNAUTHORIZED,
                "send `Authorization: Bearer TOKEN`, with the token from `provision web`".into(),
            )),
        }
    }

    /// Works out and encodes an answer away from the threads that serve nodes.
    async fn work(self, job: impl FnOnce(&Self) -> Answer + Send + 'static) -> Answer {
        let place = self.workers.clone().acquire_owned().await;
        let answer = tokio::task::spawn_blocking(move || {
            let _place = place;
            job(&self)
        });
        answer.await.map_err(|error| internal(error.into()))?
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Selection {
    select: Option<String>,
}

async fn nodes(State(api): State<Api>, query: Result<Query<Selection>, QueryRejection>) -> Answer {
    let Query(selection) = query.map_err(|error| bad_request(error.body_text()))?;
    api.work(move |api| {
        let mut overview = api.web.snapshot().overview.clone();
        if let Some(nodes) = selection.select {
            let names = api.host.names(&nodes);
            let names = names.map_err(|error| bad_request(format!("{error:#}")))?;
            overview.nodes.retain(|node| names.contains(&node.name));
        }
        Ok(Json(overview).into_response())
    })
    .await
}

fn of_node<T: Serialize + 'static>(
    ask: fn(&dyn Host, &str) -> anyhow::Result<T>,
) -> MethodRouter<Api> {
    let answer = move |api: &Api, name: String| {
        if !api.web.snapshot().names().any(|known| known == name) {
            let text = format!("there is no node `{}`", printable(&name, 80));
            return Err(Refusal(StatusCode::NOT_FOUND, text));
        }
        Ok(Json(ask(&*api.host, &name).map_err(internal)?).into_response())
    };
    get(
        move |State(api): State<Api>, name: Result<Path<String>, PathRejection>| async move {
            let Path(name) = name.map_err(|error| bad_request(error.body_text()))?;
            api.work(move |api| answer(api, name.to_lowercase())).await
        },
    )
}

async fn install_times(State(api): State<Api>) -> Response {
    Json(api.web.snapshot().install_times.clone()).into_response()
}

async fn rollouts(State(api): State<Api>) -> Answer {
    api.work(|api| {
        let rollouts = api.host.all_rollouts().into_iter().map(rollout).collect();
        Ok(Json(Rollouts { rollouts }).into_response())
    })
    .await
}

async fn stream(State(api): State<Api>) -> Answer {
    let place = api.streams.clone().try_acquire_owned().map_err(|_| {
        let text = format!("{STREAMS} event streams are open; close one");
        Refusal(StatusCode::SERVICE_UNAVAILABLE, text)
    })?;
    Ok(events::stream(&api.web, place))
}

async fn scrape(
    State(api): State<Api>,
    Extension(client): Extension<Client>,
    headers: HeaderMap,
) -> Answer {
    if !client.is_local {
        api.admit(&client, &headers)?;
    }
    api.work(|api| {
        let text = metrics::text(&api.web).map_err(internal)?;
        Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response())
    })
    .await
}

fn bad_request(text: String) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, printable(&text, 600))
}

fn internal(error: anyhow::Error) -> Refusal {
    Refusal(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some(challenge);
        (status, challenge, Json(Failure { error })).into_response()
    }
}
