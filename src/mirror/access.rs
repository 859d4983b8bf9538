//! HTTP clients, and the secrets that a repo's own server is shown.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use reqwest::{
    Certificate, Client, ClientBuilder, Identity, Method, RequestBuilder, Url, redirect,
};
use secrecy::{ExposeSecret, SecretSlice};

use super::digest::{Digest, Hasher};
use crate::inventory::RepoAccess;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const READ_TIMEOUT: Duration = Duration::from_secs(45);
const CLIENTS_KEPT: usize = 64;

/// The HTTP client for all that we fetch or post. It follows no redirect by itself.
pub static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| builder().build());

fn builder() -> ClientBuilder {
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
}

/// Begins a request. Only the repo's `own` server gets the password and the certificate. They are
/// read each time, so a renewed one counts at once.
pub fn request(
    access: &RepoAccess,
    own: bool,
    method: Method,
    url: &Url,
) -> Result<RequestBuilder> {
    let request = client(access, own)?.request(method, url.clone());
    Ok(match access.login.as_ref().filter(|_| own) {
        Some((user, password)) => {
            request.basic_auth(user, Some(password.read_line()?.expose_secret()))
        }
        None => request,
    })
}

fn client(access: &RepoAccess, own: bool) -> Result<Client> {
    /// By a digest of their certificates, so that connections are used again.
    static CLIENTS: LazyLock<Mutex<HashMap<Digest, Client>>> = LazyLock::new(Mutex::default);
    let identity = access.identity.as_ref().filter(|_| own);
    if access.ca.is_none() && identity.is_none() {
        let client = CLIENT.as_ref().cloned();
        return client.map_err(|error| {
            anyhow!("cannot set up HTTPS; are CA certificates installed? {error:?}")
        });
    }
    let ca = access.ca.as_deref().map(read).transpose()?;
    let identity = identity.map(|(certificate, key)| {
        let parts = [&read(certificate)?[..], key.read_bytes()?.expose_secret()].join(&b'\n');
        anyhow::Ok(SecretSlice::from(parts))
    });
    let identity = identity.transpose()?;
    let mut hasher = Hasher::default();
    hasher.update(ca.as_deref().unwrap_or_default());
    hasher.update(&[u8::from(own)]);
    hasher.update(identity.as_ref().map_or(&[], |pem| pem.expose_secret()));
    let id = hasher.finish();
    if let Some(client) = CLIENTS.lock().get(&id) {
        return Ok(client.clone());
    }
    let mut builder = builder();
    if let Some(ca) = ca {
        let roots = Certificate::from_pem_bundle(&ca)
            .ok()
            .filter(|all| !all.is_empty());
        let roots = roots.context("its `ca` holds no PEM certificate")?;
        builder = match own {
            true => builder.tls_certs_only(roots),
            false => builder.tls_certs_merge(roots),
        };
    }
    // The library's own words are left out, since they may quote the key.
    if let Some(pem) = identity {
        builder = builder.identity(Identity::from_pem(pem.expose_secret()).ok().context(
            "its `client_certificate` and `client_key` must be PEM, and the key have no passphrase",
        )?);
    }
    let client = builder.build().ok().context(
        "cannot set up HTTPS; see that `ca` is whole, and that `client_key` is the key of `client_certificate`",
    )?;
    let mut clients = CLIENTS.lock();
    if clients.len() >= CLIENTS_KEPT {
        clients.clear();
    }
    clients.insert(id, client.clone());
    Ok(client)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    crate::stall::read(path).with_context(|| format!("cannot read {}", path.display()))
}
