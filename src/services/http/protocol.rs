//! The routes below `/node/v1/`, on each of the three channels.

use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::{Path, Request};
use axum::http::Method;
use axum::routing::{get, post};
use axum::{Extension, Router};

use super::challenges::Challenges;
use super::handler::{BlockingSlots, Client, Daemon};
use super::{Answer, Caller, Host, InstallerFile, Refusal, WindowRequest};
use crate::inventory::Channel;
use crate::lifecycle::Fields;
use crate::trust::SignedRequest;

const BODY_LIMIT: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub fn router() -> Router<Arc<dyn Host>> {
    let challenges = Arc::new(Challenges::new());
    let issuer = challenges.clone();
    Router::new()
        .route("/ca", get(ca))
        .route("/challenge", get(async move || issuer.issue()))
        .route("/signed", post(signed).layer(Extension(challenges)))
        .route("/{*route}", get(unsigned).post(unsigned))
}

async fn ca(host: Daemon) -> Answer {
    Ok(host.ca().ok_or(Refusal::Unavailable)?.to_string())
}

async fn unsigned(
    host: Daemon,
    Extension(client): Client,
    Extension(channel): Extension<Channel>,
    slots: Extension<BlockingSlots>,
    Path(route): Path<String>,
    request: Request,
) -> Answer {
    let (method, body) = (request.method().clone(), text(request).await?);
    let caller = Caller {
        address: *client.ip(),
        channel,
        signer: None,
    };
    let answer = answer(&**host, client, &caller, (&method, &route), &body);
    // These are most of the requests, and seldom do more than change a record.
    match route.rsplit('/').next() {
        Some("hello" | "report" | "progress") => slots.run_in_place(answer).await,
        _ => slots.run(answer).await,
    }
}

/// Answers the request inside, for the key that signed it.
async fn signed(
    host: Daemon,
    Extension(client): Client,
    challenges: Extension<Arc<Challenges>>,
    slots: Extension<BlockingSlots>,
    request: Request,
) -> Result<Vec<u8>, Refusal> {
    let text = text(request).await?;
    let exchange = async {
        let unsigned = || Refusal::BadRequest("the request is not signed as it should be".into());
        let request = SignedRequest::open(&text).ok_or_else(unsigned)?;
        // The node asks again, with a new one.
        challenges
            .redeem(request.nonce)
            .ok_or(Refusal::Unavailable)?;
        let caller = Caller {
            address: *client.ip(),
            channel: Channel::Signed,
            signer: Some(request.key_hash.clone()),
        };
        let method = if request.body.is_empty() {
            Method::GET
        } else {
            Method::POST
        };
        let answer = answer(
            &**host,
            client,
            &caller,
            (&method, request.route),
            request.body,
        )
        .await?;
        // The node sets its clock by this, and cannot trust the header.
        let date = httpdate::fmt_http_date(SystemTime::now());
        host.seal(&request, format!("Date: {date}\n{answer}"))
    };
    slots.run(exchange).await
}

async fn answer(
    host: &dyn Host,
    client: SocketAddrV4,
    caller: &Caller,
    (method, route): (&Method, &str),
    body: &str,
) -> Answer {
    let fields = Fields(body);
    let (token, action) = match (method, &Vec::from_iter(route.splitn(4, '/'))[..]) {
        (&Method::POST, ["hello"]) => return host.hello(caller, fields).await,
        (&Method::POST, ["report"]) => return host.report(caller, fields).await,
        (&Method::POST, ["key"]) => return host.next_key(caller, fields).await,
        (_, &["window", token, action]) => (token, action),
        _ => return Err(Refusal::NotFound),
    };
    let installer_file = |file| host.installer_file(caller.address, token, file);
    let action = match (method, action) {
        (&Method::GET | &Method::HEAD, "answers") => {
            return installer_file(InstallerFile::Answers).await;
        }
        (&Method::GET, "hooks") => return installer_file(InstallerFile::Hooks).await,
        (&Method::GET, "tpm") => WindowRequest::TpmWanted,
        (&Method::POST, "tpm") => WindowRequest::Tpm,
        (&Method::GET, "script") => WindowRequest::Script,
        (&Method::GET, "config") => WindowRequest::Config,
        (&Method::GET, "config-check") => WindowRequest::ConfigCheck,
        (&Method::GET, "secrets") => WindowRequest::Secrets,
        (&Method::POST, "progress") => WindowRequest::Progress,
        (&Method::POST, "log") => WindowRequest::Log,
        (&Method::POST, "erase") => WindowRequest::Erase,
        (&Method::POST, "kexec") => WindowRequest::Kexec,
        (&Method::POST, "done") => WindowRequest::Done,
        (&Method::POST, "failed") => WindowRequest::Failed,
        _ => return Err(Refusal::NotFound),
    };
    // Users can read the token in /proc/cmdline, but only root can send from such a port.
    if client.port() >= 1024 {
        let why = "requests in a boot window must come from a port below 1024";
        return Err(Refusal::Forbidden(why.into()));
    }
    host.window(caller, token, action, fields).await
}

async fn text(request: Request) -> Answer {
    let bytes = axum::body::to_bytes(request.into_body(), BODY_LIMIT);
    match tokio::time::timeout(BODY_TIMEOUT, bytes).await {
        Ok(Ok(bytes)) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Ok(Err(_)) => Err(Refusal::BadRequest(
            "the body is cut short, or longer than 64 KiB".into(),
        )),
        Err(_) => Err(Refusal::Unavailable),
    }
}
