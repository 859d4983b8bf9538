//! HTTP to a repo's `url`. Nothing is asked of any host that the inventory does not name.

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::{CONTENT_RANGE, LOCATION, RANGE};
use reqwest::{Method, Response, StatusCode, Url};

use super::digest::Digest;
use super::runtime::runtime;
use super::waits::Waits;
use super::{Mirror, access, path};
use crate::inventory::{Arch, Repo, RepoAccess, RepoSource};
use crate::text::printable;

const REDIRECTS: usize = 5;

/// The error for a server that is there, and answers neither with the file nor that it has none.
#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error("{0}")]
    Lasting(String),
    /// It is overloaded, or a proxy cannot reach it.
    #[error("{0}")]
    Passing(String),
}

/// Whether the error may be a server's way to say that it lacks a file.
pub fn may_mean_absent(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Refused::Lasting(_)))
}

/// A repo's server, and the other places that it may redirect to.
#[derive(Default)]
pub struct Upstream {
    /// The repo's `url`, and then its `redirects`. They may have `$basearch` in them.
    folders: Vec<String>,
    processors: Vec<Arch>,
    access: RepoAccess,
    /// The last file that it answered 403 for.
    forbidden: Mutex<Option<String>>,
    waits: Waits,
}

/// Where to ask for one file.
struct Place {
    url: Url,
    /// What a redirect may lead below. The first is the repo's own `url`.
    allowed: Vec<Url>,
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
        let folders = std::iter::once(url).chain(&repo.redirects);
        let folders = folders.map(|url| format!("{}/", url.trim_end_matches('/')));
        Ok(Some(Self {
            folders: folders.collect(),
            processors: repo.processors.clone(),
            access: repo.access.clone(),
            ..Self::default()
        }))
    }

    /// A short name that tells it from other upstreams in a file's name.
    pub fn id(&self) -> String {
        Digest::of(self.folders[0].as_bytes()).hex()[..16].to_owned()
    }

    /// The places that may have a file. With `$basearch`, its first folder names the processor. A
    /// snapshot of a `url` that had none has no such folder, so each processor's tree is tried.
    fn places(&self, file: &str, origin: Option<&str>) -> Result<Vec<Place>> {
        let named = Arch::ALL
            .into_iter()
            .find_map(|arch| Some((arch.rpm_name(), path::within(arch.rpm_name(), file)?)));
        let trees = match named {
            _ if self.processors.is_empty() => vec![("", file)],
            Some(tree) => vec![tree],
            None => Vec::from_iter(self.processors.iter().map(|arch| (arch.rpm_name(), file))),
        };
        let place = |(processor, file): (&str, &str)| {
            let folder = |url: &String| Url::parse(&url.replace(Repo::BASEARCH, processor));
            let allowed: Result<Vec<_>, _> = self.folders.iter().map(folder).collect();
            let mut allowed =
                allowed.context("its `url` or one of its `redirects` is not valid")?;
            let Some(origin) = origin else {
                let url = allowed[0].join(&format!("./{}", path::to_url(file)))?;
                return Ok(Place { url, allowed });
            };
            let url = allowed[0].join(origin)?;
            let is_plain =
                url.username().is_empty() && url.password().is_none() && url.query().is_none();
            ensure!(
                is_plain
                    && path::from_url(url.path()).is_some()
                    && (is_same_server(&allowed[0], &url) || is_below(&allowed, &url)),
                "its metadata leads to {}, on another server; if you trust that place, add it to `redirects`",
                shown(&url)
            );
            let beside = allowed
                .iter()
                .filter_map(|folder| folder.join(origin).ok()?.join(".").ok());
            let beside = Vec::from_iter(beside);
            allowed.extend(beside);
            Ok(Place { url, allowed })
        };
        trees.into_iter().map(place).collect()
    }

    /// Fails if the head may not ask for a file where the metadata says that it is.
    pub fn check_origin(&self, file: &str, origin: &str) -> Result<()> {
        self.places(file, Some(origin)).map(drop)
    }

    /// Where a folder that the tree at `root` names is, relative to that tree, if it is inside it.
    pub fn inside(&self, root: &str, origin: &str) -> Option<String> {
        let place = self.places(root, Some(origin)).ok()?.pop()?;
        path::from_url(place.url.as_str().strip_prefix(place.allowed[0].as_str())?)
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
        let places = self.places("", None)?;
        (places.iter().take(1))
            .try_for_each(|place| self.send(Method::HEAD, place, &place.url, 0).map(drop))
    }

    /// Asks for a file from `offset` on. `None` if upstream has no such file.
    pub fn get(&self, file: &str, origin: Option<&str>, offset: u64) -> Result<Option<Transfer>> {
        let mut places = self.places(file, origin)?.into_iter();
        places
            .find_map(|place| self.get_at(&place, offset).transpose())
            .transpose()
    }

    fn get_at(&self, place: &Place, offset: u64) -> Result<Option<Transfer>> {
        let mut url = place.url.clone();
        for _ in 0..=REDIRECTS {
            let response = self.send(Method::GET, place, &url, offset)?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            let resumed = header(CONTENT_RANGE)
                .is_some_and(|range| range.starts_with(&format!("bytes {offset}-")));
            let start = match response.status() {
                StatusCode::OK => 0,
                StatusCode::PARTIAL_CONTENT if offset > 0 && resumed => offset,
                StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE if offset > 0 => {
                    return self.get_at(place, 0);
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
                    url = place.permit(next)?;
                    continue;
                }
                status @ StatusCode::UNAUTHORIZED => {
                    let fix = match (is_same_server(&place.allowed[0], &url), &self.access.login) {
                        (false, _) => {
                            "a password goes only to the server of `url`, so name this one there"
                        }
                        (true, Some(_)) => "check the repo's `user` and `password`",
                        (true, None) => "give the repo a `user` and a `password`",
                    };
                    bail!(Refused::Lasting(format!(
                        "{} answers {status}; {fix}",
                        shown(&url)
                    )))
                }
                status if matches!(status.as_u16(), 408 | 429 | 502..=504) => {
                    bail!(Refused::Passing(format!(
                        "{} answers {status}",
                        shown(&url)
                    )))
                }
                status => bail!(Refused::Lasting(format!(
                    "{} answers {status}",
                    shown(&url)
                ))),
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

    fn send(&self, method: Method, place: &Place, url: &Url, offset: u64) -> Result<Response> {
        let own = is_same_server(&place.allowed[0], url);
        let mut request = access::request(&self.access, own, method, url)?;
        if offset > 0 {
            request = request.header(RANGE, format!("bytes={offset}-"));
        }
        let response = (self.waits).during(|| runtime().block_on(async { request.send().await }));
        response.map_err(|error| {
            let why = cause(error);
            let fix = match &why {
                why if why.contains("UnknownIssuer") => {
                    "; if it has a CA of its own, name that in `ca`"
                }
                why if why.contains("alert")
                    && (why.contains("Certificate") || why.contains("UnknownCA")) =>
                {
                    "; it wants a valid `client_certificate`"
                }
                _ => "",
            };
            anyhow!("{} is unreachable: {why}{fix}", shown(url))
        })
    }

    /// Reads a file of metadata whole.
    pub fn get_small(
        &self,
        file: &str,
        origin: Option<&str>,
        limit: u64,
    ) -> Result<Option<Vec<u8>>> {
        let Some(mut transfer) = self.get(file, origin, 0)? else {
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
        let begins = |tag: &[u8]| {
            let start = bytes.trim_ascii_start().get(..tag.len());
            start.is_some_and(|start| start.eq_ignore_ascii_case(tag))
        };
        ensure!(
            !begins(b"<!doctype html") && !begins(b"<html"),
            Refused::Lasting(format!(
                "{} answers with a web page",
                shown(transfer.response.url())
            ))
        );
        Ok(Some(bytes))
    }
}

impl Transfer {
    pub fn chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = (self.waits).during(|| runtime().block_on(self.response.chunk()));
        chunk.map_err(|error| anyhow!("{} broke off: {}", shown(self.response.url()), cause(error)))
    }
}

impl Place {
    fn permit(&self, url: Url) -> Result<Url> {
        ensure!(
            is_below(&self.allowed, &url),
            Refused::Lasting(format!(
                "upstream redirects to {}, which is not below `url`; if you trust that place, add it to `redirects`",
                shown(&url)
            ))
        );
        Ok(url)
    }
}

/// Whether `url` is on the server of `known`, or is the same host's HTTPS.
fn is_same_server(known: &Url, url: &Url) -> bool {
    let upgraded = url.scheme() == "https"
        && url.host() == known.host()
        && url.port().is_none()
        && known.port().is_none();
    url.origin() == known.origin() || upgraded
}

fn is_below(folders: &[Url], url: &Url) -> bool {
    let covers =
        |folder: &Url| is_same_server(folder, url) && url.path().starts_with(folder.path());
    folders.iter().any(covers) && path::from_url(url.path()).is_some()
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
    fn metadata_may_lead_elsewhere_only_on_the_same_server() {
        let upstream = Upstream {
            folders: vec!["http://a.test/9/Base/$basearch/os/".into()],
            processors: vec![Arch::X86_64],
            ..Upstream::default()
        };
        let url = |origin| {
            Some(
                upstream.places("aarch64/f", origin).ok()?[0]
                    .url
                    .to_string(),
            )
        };
        assert_eq!(url(None).unwrap(), "http://a.test/9/Base/aarch64/os/f");
        assert_eq!(
            url(Some("../../../App/f")).unwrap(),
            "http://a.test/9/App/f"
        );
        for other in [
            "//b.test/f",
            "http://a.test:81/f",
            "http://me@a.test/f",
            "file:///f",
        ] {
            assert_eq!(url(Some(other)), None, "{other}");
        }
    }

    #[test]
    fn redirects_stay_below_what_is_configured() {
        let url = |text| Url::parse(text).unwrap();
        let place = Place {
            url: url("http://a.test/repo/b"),
            allowed: vec![url("http://a.test/repo/"), url("https://cdn.test/x/")],
        };
        let permit = |text| place.permit(url(text));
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
