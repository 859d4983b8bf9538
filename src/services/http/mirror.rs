//! `/mirror/NAME/` and `/mirror/NAME@SNAPSHOT/`. Every answer has a length and none is a redirect,
//! because Fedora 12's loader can neither read chunks nor follow one.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener};
use std::ops::Range;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Extension, Router};
use tokio::task::JoinHandle;

use super::Refusal;
use super::sendfile::Sendfile;
use crate::inventory::{Arch, Repo, is_snapshot_id};
use crate::mirror::{FileRequest, Mirror, Miss, SnapshotFile, path, runtime};

/// What the mirror's routes ask of whoever serves them, and report to it.
pub trait Repos: Send + Sync + 'static {
    fn mirror(&self) -> &Arc<Mirror>;

    /// The repo, and the snapshot of it that this client is on, unless that is the current one.
    fn repo(&self, name: &str, client: Ipv4Addr) -> Option<(Repo, Option<String>)>;

    /// The client's processor, if it is a node.
    fn arch(&self, _client: Ipv4Addr) -> Option<Arch> {
        None
    }

    /// A client that was on no snapshot has been served from this one.
    fn served(&self, _client: Ipv4Addr, _repo: &str, _snapshot: &str) {}

    /// A client asked for a package, and did not get it.
    fn missed(&self, _client: Ipv4Addr, _repo: &str, _path: &str, _miss: Miss) {}

    /// A client is getting a package.
    fn supplied(&self, _client: Ipv4Addr, _repo: &str, _path: &str) {}
}

pub(super) fn router(repos: Arc<dyn Repos>) -> Router {
    Router::new()
        .route("/mirror/{*path}", get(file))
        .with_state(repos)
}

/// The mirror on a free loopback port, for a command that has no daemon or runs beside one. It
/// serves from its own threads until it is dropped.
pub struct Loopback {
    address: SocketAddr,
    server: JoinHandle<()>,
}

struct Fixed {
    mirror: Arc<Mirror>,
    repos: HashMap<String, (Repo, Option<String>)>,
}

impl Loopback {
    /// Serves each repo at the snapshot given with it: see [`Mirror::snapshot_for`].
    pub fn start(
        mirror: Arc<Mirror>,
        repos: impl IntoIterator<Item = (Repo, String)>,
    ) -> std::io::Result<Self> {
        Self::start_on(0, mirror, repos)
    }

    pub fn start_on(
        port: u16,
        mirror: Arc<Mirror>,
        repos: impl IntoIterator<Item = (Repo, String)>,
    ) -> std::io::Result<Self> {
        let repos = repos
            .into_iter()
            .map(|(repo, snapshot)| (repo.name.clone(), (repo, Some(snapshot))));
        let router = router(Arc::new(Fixed {
            mirror,
            repos: repos.collect(),
        }));
        let router = router.layer(Extension(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let _inside = runtime().enter();
        let listener = tokio::net::TcpListener::from_std(listener)?
            .tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = runtime().spawn(async { drop(axum::serve(listener, router).await) });
        Ok(Self { address, server })
    }

    /// A repo's URL, with no `/` at the end. If a client gets a 503, [`Mirror::warnings`] says why.
    pub fn url(&self, repo: &str) -> String {
        format!("http://{}/mirror/{repo}", self.address)
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Repos for Fixed {
    fn mirror(&self) -> &Arc<Mirror> {
        &self.mirror
    }

    fn repo(&self, name: &str, _: Ipv4Addr) -> Option<(Repo, Option<String>)> {
        self.repos.get(name).cloned()
    }
}

impl From<Miss> for Refusal {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::NotFound => Self::NotFound,
            Miss::Unavailable => Self::Unavailable,
        }
    }
}

async fn file(
    State(repos): State<Arc<dyn Repos>>,
    client: Extension<SocketAddrV4>,
    request: Request,
) -> Result<Response, Refusal> {
    let (request, _) = request.into_parts();
    let whole = path::from_url(request.uri.path()).filter(|_| !request.uri.path().ends_with('/'));
    let parts = whole
        .as_deref()
        .and_then(|whole| whole.strip_prefix("mirror/")?.split_once('/'));
    let (name, path) = parts.ok_or(Refusal::NotFound)?;
    let (name, named) = match name.split_once('@') {
        Some((name, id)) if is_snapshot_id(id) => (name, Some(id)),
        _ => (name, None),
    };
    let (client, mirror) = (*client.ip(), repos.mirror());
    let (repo, own) = repos.repo(name, client).ok_or(Refusal::NotFound)?;
    let in_own_tree;
    let mut wanted = FileRequest {
        repo: &repo,
        snapshot: named.or(own.as_deref()),
        path,
        client,
    };
    if path == Repo::KEY_FILE
        && let Some(key) = mirror.unsnapshotted_key(&wanted).await?
    {
        return Ok(key.into_response());
    }
    let is_package = [".rpm", ".deb", ".udeb"]
        .iter()
        .any(|end| path.ends_with(end));
    let missed = |miss: &Miss| {
        if is_package {
            repos.missed(client, name, path, *miss);
        }
    };
    let mut found = mirror.find(&wanted).await;
    // A node that was installed before the `url` had `$basearch` names no processor.
    if matches!(found, Err(Miss::NotFound))
        && !repo.processors.is_empty()
        && let Some(arch) = repos.arch(client)
    {
        in_own_tree = format!("{}/{path}", arch.rpm_name());
        wanted.path = &in_own_tree;
        found = mirror.find(&wanted).await;
    }
    let found = found.inspect_err(missed)?;
    if wanted.snapshot.is_none() {
        repos.served(client, name, found.snapshot.id());
    }

    let validators = Validators::of(&found);
    let mut response = Response::builder()
        .header(header::ACCEPT_RANGES, "bytes")
        .header(header::CONTENT_TYPE, "application/octet-stream")
        // What an address without a snapshot means depends on who asks, and when.
        .header(
            header::CACHE_CONTROL,
            if named.is_some() {
                "max-age=31536000, immutable"
            } else {
                "private, no-cache"
            },
        )
        .header(header::LAST_MODIFIED, &validators.modified);
    if let Some(tag) = &validators.tag {
        response = response.header(header::ETAG, tag);
    }
    let response = if validators.unchanged(&request.headers) {
        response
            .status(StatusCode::NOT_MODIFIED)
            .body(Body::empty())
    } else if let Some(size) = found.size().filter(|_| request.method == Method::HEAD) {
        response
            .header(header::CONTENT_LENGTH, size)
            .body(Body::empty())
    } else {
        let content = mirror.open(&wanted, &found).await.inspect_err(missed)?;
        if is_package {
            repos.supplied(client, name, path);
        }
        let size = content.size;
        let asked = text(&request.headers, header::RANGE)
            .filter(|_| validators.allow_range(&request.headers));
        let range = match asked.and_then(|asked| byte_range(asked, size)) {
            None => 0..size,
            Some(range) if range.is_empty() => {
                let whole = [(header::CONTENT_RANGE, format!("bytes */{size}"))];
                return Ok((StatusCode::RANGE_NOT_SATISFIABLE, whole).into_response());
            }
            Some(range) => {
                let part = format!("bytes {}-{}/{size}", range.start, range.end - 1);
                response = response
                    .status(StatusCode::PARTIAL_CONTENT)
                    .header(header::CONTENT_RANGE, part);
                range
            }
        };
        let response = response.header(header::CONTENT_LENGTH, range.end - range.start);
        response.body(
            match (request.extensions.get::<Sendfile>(), content.stored()) {
                (Some(connection), Some(file)) => connection.body(file, range),
                _ => Body::from_stream(content.read(range)),
            },
        )
    };
    response.map_err(|_| Refusal::Unavailable)
}

struct Validators {
    /// The ETag, which is absent until a file that no index lists has been fetched.
    tag: Option<String>,
    modified: String,
}

impl Validators {
    fn of(found: &SnapshotFile) -> Self {
        Self {
            tag: found.checksum().map(|checksum| format!("\"{checksum}\"")),
            modified: httpdate::fmt_http_date(
                UNIX_EPOCH + found.modified().as_duration().unsigned_abs(),
            ),
        }
    }

    /// Whether the client has the file already. Only the very same date counts: after a rollback,
    /// the right file is the older one.
    fn unchanged(&self, request: &HeaderMap) -> bool {
        let Some(ours) = &self.tag else { return false };
        match text(request, header::IF_NONE_MATCH) {
            Some(tags) => tags
                .split(',')
                .any(|tag| [ours, "*"].contains(&tag.trim().trim_start_matches("W/"))),
            None => text(request, header::IF_MODIFIED_SINCE) == Some(&self.modified),
        }
    }

    fn allow_range(&self, request: &HeaderMap) -> bool {
        text(request, header::IF_RANGE)
            .is_none_or(|had| had == self.modified || Some(had) == self.tag.as_deref())
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The range that a `Range` header asks for, which is empty if it lies past the end. `None` for
/// several ranges or a malformed one, which get the whole file; zchunk clients accept that.
fn byte_range(header: &str, size: u64) -> Option<Range<u64>> {
    let (first, last) = header.strip_prefix("bytes=")?.trim().split_once('-')?;
    if first.is_empty() {
        return Some(size.saturating_sub(last.parse().ok()?)..size);
    }
    let first: u64 = first.parse().ok()?;
    let last = if last.is_empty() {
        u64::MAX
    } else {
        last.parse().ok()?
    };
    (first <= last).then(|| first..last.saturating_add(1).min(size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_cut_to_the_file() {
        let range = |header| byte_range(header, 10);
        assert_eq!(range("bytes=2-4"), Some(2..5));
        assert_eq!(range("bytes=2-"), Some(2..10));
        assert_eq!(range("bytes=-3"), Some(7..10));
        assert_eq!(range("bytes=-30"), Some(0..10));
        assert_eq!(range("bytes=0-18446744073709551615"), Some(0..10));
        for past in ["bytes=10-", "bytes=-0", "bytes=11-12"] {
            assert!(range(past).unwrap().is_empty(), "{past}");
        }
        for ignored in ["bytes=0-1,4-5", "bytes=4-2", "bytes=-", "lines=1-2"] {
            assert_eq!(range(ignored), None, "{ignored}");
        }
    }
}
