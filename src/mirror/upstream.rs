//! HTTP to a repo's `url`. Nothing is asked of any address that the inventory does not name.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::{CONTENT_RANGE, LOCATION, RANGE};
use reqwest::{Client, Method, Response, StatusCode, Url, redirect};

use super::digest::Digest;
use super::runtime::runtime;
use super::waits::Waits;
use super::{Mirror, path};
use crate::inventory::{Repo, RepoSource};
use crate::text::printable;

const REDIRECTS: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const READ_TIMEOUT: Duration = Duration::from_secs(45);

/// The HTTP client for all that we fetch or post. It follows no redirect by itself.
pub static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but needs no system library"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .user_agent(concat!("provision/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .build()
});

/// A repo's server, and the other places that it may redirect to.
pub struct Upstream {
    base: Url,
    also: Vec<Url>,
    /// The last file that it answered 403 for.
    forbidden: Mutex<Option<String>>,
    waits: Waits,
}

/// A response whose body is still to be read.
pub struct Transfer {
    response: Response,
    waits: Waits,
    /// The offset of its first byte: the one asked for, or 0.
    pub start: u64,
    /// The size of the whole file, if upstream says.
    pub size: Option<u64>,
}

impl Mirror {
    /// The repo's server, set up so that its silence shows in [`Mirror::warnings`].
    pub(super) fn upstream(&self, repo: &Repo) -> Result<Option<Upstream>> {
        let waits = self.waits(&repo.name);
        Ok(Upstream::of(repo)?.map(|upstream| Upstream { waits, ..upstream }))
    }
}

impl Upstream {
    /// The repo's server, or `None` for a `dir` or an `iso`.
    pub fn of(repo: &Repo) -> Result<Option<Self>> {
        let url = &match &repo.source {
            RepoSource::Url(url) => url.clone(),
            RepoSource::Host => super::host::archive(repo)?,
            RepoSource::Dir(_) | RepoSource::Iso(_) => return Ok(None),
        };
        let folder = |url: &String| Url::parse(&format!("{}/", url.trim_end_matches('/')));
        let also: Result<_, _> = repo.redirects.iter().map(folder).collect();
        Ok(Some(Self {
            base: folder(url).context("its `url` is not valid")?,
            also: also.context("one of its `redirects` is not valid")?,
            forbidden: Mutex::default(),
            waits: Waits::default(),
        }))
    }

    /// A short name that tells it from other upstreams in a file's name.
    pub fn id(&self) -> String {
        Digest::of(self.base.as_str().as_bytes()).hex()[..16].to_owned()
    }

    /// Adds the last 403 to an error, since [`Self::get`] takes a refusal for a file that is
    /// absent.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match &*self.forbidden.lock() {
            Some(url) => error.context(format!("{url} answers 403 Forbidden")),
            None => error,
        }
    }

    /// Checks that the server answers. Any answer will do.
    pub fn probe(&self) -> Result<()> {
        (self.waits).during(|| send(Method::HEAD, &self.base, 0).map(drop))
    }

    /// Asks for a file from `offset` on. `None` if upstream has no such file.
    pub fn get(&self, file: &str, offset: u64) -> Result<Option<Transfer>> {
        let mut url = self.base.join(&format!("./{}", path::to_url(file)))?;
        for _ in 0..=REDIRECTS {
            let response = self.waits.during(|| send(Method::GET, &url, offset))?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            let resumed = header(CONTENT_RANGE)
                .is_some_and(|range| range.starts_with(&format!("bytes {offset}-")));
            let start = match response.status() {
                StatusCode::OK => 0,
                StatusCode::PARTIAL_CONTENT if offset > 0 && resumed => offset,
                StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE if offset > 0 => {
                    return self.get(file, 0);
                }
                StatusCode::NOT_FOUND | StatusCode::GONE => return Ok(None),
                // Object stores say 403 for a file that they do not have.
                StatusCode::FORBIDDEN => {
                    *self.forbidden.lock() = Some(shown(&url));
                    return Ok(None);
                }
                status if status.is_redirection() => {
                    let next = header(LOCATION).and_then(|location| url.join(location).ok());
                    let next =
                        next.with_context(|| format!("{} redirects to nowhere", shown(&url)))?;
                    if next.path().ends_with('/') && next.path().trim_end_matches('/') == url.path()
                    {
                        return Ok(None);
                    }
                    url = self.permit(next)?;
                    continue;
                }
                status => bail!("{} answers {status}", shown(&url)),
            };
            let size = response
                .content_length()
                .map(|length| length.saturating_add(start));
            return Ok(Some(Transfer {
                response,
                waits: self.waits.clone(),
                start,
                size,
            }));
        }
        bail!("{} redirects more than {REDIRECTS} times", shown(&url))
    }

    fn permit(&self, url: Url) -> Result<Url> {
        let covers = |allowed: &Url| {
            let upgraded = url.scheme() == "https"
                && url.host() == allowed.host()
                && url.port().is_none()
                && allowed.port().is_none();
            (url.origin() == allowed.origin() || upgraded)
                && url.path().starts_with(allowed.path())
                && path::from_url(url.path()).is_some()
        };
        ensure!(
            std::iter::once(&self.base).chain(&self.also).any(covers),
            "upstream redirects to {}, which is not below `url`; if you trust that place, add it to `redirects`",
            shown(&url)
        );
        Ok(url)
    }

    pub fn get_small(&self, file: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some(mut transfer) = self.get(file, 0)? else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        while let Some(chunk) = transfer.chunk()? {
            bytes.extend_from_slice(&chunk);
            ensure!(
                bytes.len() as u64 <= limit,
                "{file} is larger than {} MiB",
                limit >> 20
            );
        }
        Ok(Some(bytes))
    }
}

impl Transfer {
    pub fn chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = (self.waits).during(|| runtime().block_on(self.response.chunk()));
        chunk.map_err(|error| anyhow!("{} broke off: {}", shown(self.response.url()), cause(error)))
    }
}

fn send(method: Method, url: &Url, offset: u64) -> Result<Response> {
    let client = CLIENT.as_ref().map_err(|error| {
        anyhow!("cannot set up HTTPS; are CA certificates installed? {error:?}")
    })?;
    let mut request = client.request(method, url.clone());
    if offset > 0 {
        request = request.header(RANGE, format!("bytes={offset}-"));
    }
    let response = runtime().block_on(async { request.send().await });
    response.map_err(|error| anyhow!("{} is unreachable: {}", shown(url), cause(error)))
}

fn cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url())
        .root_cause()
        .to_string()
}

/// The URL for a message, without a password or a token.
fn shown(url: &Url) -> String {
    printable(
        &format!("{}{}", url.origin().ascii_serialization(), url.path()),
        300,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_stay_below_what_is_configured() {
        let url = |text| Url::parse(text).unwrap();
        let upstream = Upstream {
            base: url("http://a.test/repo/"),
            also: vec![url("https://cdn.test/x/")],
            forbidden: Mutex::default(),
            waits: Waits::default(),
        };
        let permit = |text| upstream.permit(url(text));
        assert!(permit("https://a.test/repo/b").is_ok() && permit("https://cdn.test/x/b").is_ok());
        for outside in [
            "http://a.test/repo2/b",
            "http://a.test:81/repo/b",
            "http://a.test/repo/..%2fb",
            "http://cdn.test/x/b",
            "http://me:secret@b.test/repo/b",
        ] {
            let error = permit(outside).unwrap_err().to_string();
            assert!(
                error.contains("`redirects`") && !error.contains("secret"),
                "{error}"
            );
        }
    }
}
