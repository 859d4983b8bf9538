//! Requests to a Redfish service. They use Basic authentication, since BMCs run out of sessions.

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{ACCEPT, CONTENT_TYPE, ETAG, HeaderValue, IF_MATCH};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, StatusCode};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::tls;
use crate::hardware::limiter::RequestLimiter;
use crate::hardware::logins::{Account, LoginRefused, Logins};
use crate::inventory::Manager;
use crate::text::printable;

const LARGEST_ANSWER: usize = 1 << 20;

/// The HTTP client of one Redfish service.
pub struct Service {
    origin: String,
    client: Client,
    pub accounts: Logins<Account>,
    limiter: RequestLimiter,
}

/// A resource as it was read, with the ETag that a change to it needs.
pub struct Resource {
    pub path: String,
    pub body: Value,
    etag: Option<String>,
}

/// The service understood the request, and will not do it.
#[derive(Debug, thiserror::Error)]
#[error("its manager answered {status}{detail}")]
pub struct HttpRefusal {
    status: StatusCode,
    detail: String,
    /// The account whose factory password must be changed before anything else is allowed.
    pub must_change: Option<String>,
}

impl HttpRefusal {
    fn new<'a>(status: StatusCode, bytes: &[u8], secrets: impl Iterator<Item = &'a str>) -> Self {
        let body: Value = serde_json::from_slice(bytes).unwrap_or_default();
        let error = body.get("error").unwrap_or(&body);
        let info = &error["@Message.ExtendedInfo"][0];
        let message = info["Message"].as_str().or(error["message"].as_str());
        let detail = message.map(|text| {
            let masked = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
            format!(": {}", printable(&masked, 200))
        });
        let id = info["MessageId"].as_str().unwrap_or_default();
        let account = info["MessageArgs"][0].as_str().map(str::to_owned);
        Self {
            status,
            detail: detail.unwrap_or_default(),
            must_change: account.filter(|_| id.ends_with(".PasswordChangeRequired")),
        }
    }

    pub fn is(error: &anyhow::Error, status: StatusCode) -> bool {
        error
            .downcast_ref::<Self>()
            .is_some_and(|refusal| refusal.status == status)
    }
}

impl Service {
    pub fn new(manager: &Manager, accounts: Logins<Account>) -> Result<Self> {
        let client = Client::builder()
            .tls_backend_preconfigured(tls::config(&manager.options.trust)?)
            .no_proxy()
            .redirect(Policy::none())
            // Some BMCs choke on a connection that is used again.
            .pool_max_idle_per_host(0)
            .http1_title_case_headers();
        Ok(Self {
            origin: format!("https://{}:{}", manager.address, manager.effective_port()),
            client: client.build()?,
            accounts,
            limiter: RequestLimiter::new(1, manager.options.timeout, "check its address"),
        })
    }

    pub async fn get(&self, path: &str) -> Result<Resource> {
        let (etag, bytes) = self.send(Method::GET, path, None, None).await?;
        let body = serde_json::from_slice(&bytes);
        let body: Value = body.context("its manager's answer is not Redfish")?;
        let etag = etag.or_else(|| body["@odata.etag"].as_str().map(str::to_owned));
        Ok(Resource {
            path: path.to_owned(),
            etag: etag.filter(|etag| !etag.is_empty() && HeaderValue::from_str(etag).is_ok()),
            body,
        })
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<()> {
        self.send(Method::POST, path, Some(body), None)
            .await
            .map(drop)
    }

    /// Changes a resource. Some services want the ETag as they gave it, some without `W/`, and some
    /// not at all.
    pub async fn patch(&self, resource: &Resource, body: &Value) -> Result<()> {
        let send = |etag| self.send(Method::PATCH, &resource.path, Some(body), etag);
        let etag = resource.etag.as_deref();
        for etag in [etag, etag.and_then(|etag| etag.strip_prefix("W/"))] {
            if etag.is_some() {
                match send(etag).await {
                    Err(error) if HttpRefusal::is(&error, StatusCode::PRECONDITION_FAILED) => {}
                    result => return result.map(drop),
                }
            }
        }
        send(None).await.map(drop)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        etag: Option<&str>,
    ) -> Result<(Option<String>, Vec<u8>)> {
        let request = |account| self.send_as(account, method.clone(), path, body, etag);
        self.accounts.try_each(request).await
    }

    async fn send_as(
        &self,
        account: &Account,
        method: Method,
        path: &str,
        body: Option<&Value>,
        etag: Option<&str>,
    ) -> Result<(Option<String>, Vec<u8>)> {
        // Any other link could take the password to another host.
        ensure!(
            path.starts_with('/'),
            "its manager links to {}, which is not its own",
            printable(path, 100)
        );
        let mut request = (self
            .client
            .request(method, format!("{}{path}", self.origin)))
        .basic_auth(&account.user, Some(account.password.expose_secret()))
        .header(ACCEPT, "application/json")
        .header("OData-Version", "4.0");
        if let Some(body) = body {
            request = request
                .header(CONTENT_TYPE, "application/json")
                .body(body.to_string());
        }
        if let Some(etag) = etag {
            request = request.header(IF_MATCH, etag);
        }
        let exchange = async {
            let mut response = request.send().await.map_err(unreachable)?;
            let mut bytes = Vec::new();
            while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
                bytes.extend(chunk);
                ensure!(
                    bytes.len() <= LARGEST_ANSWER,
                    "its manager's answer is over 1 MiB"
                );
            }
            Ok((response, bytes))
        };
        let (response, bytes) = self.limiter.run(exchange).await??;
        match response.status() {
            status if status.is_success() => {
                let etag = response
                    .headers()
                    .get(ETAG)
                    .and_then(|etag| etag.to_str().ok());
                Ok((etag.map(str::to_owned), bytes))
            }
            StatusCode::UNAUTHORIZED => bail!(LoginRefused::check("`user` and `password`")),
            status => {
                let sent = body.and_then(|body| body["Password"].as_str());
                let secrets = [Some(account.password.expose_secret()), sent];
                bail!(HttpRefusal::new(
                    status,
                    &bytes,
                    secrets.into_iter().flatten()
                ))
            }
        }
    }
}

/// The error for a failed exchange. It leaves the URL out, so that equal failures fold.
fn unreachable(error: reqwest::Error) -> anyhow::Error {
    match tls::explain(&error) {
        Some(why) => anyhow!(printable(&why, 400)),
        None => {
            let error = anyhow::Error::from(error.without_url());
            anyhow!("cannot reach its manager: {}", error.root_cause())
        }
    }
}
