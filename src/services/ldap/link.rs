//! One connection to a server of the site's directory.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use ldap3::asn1::{PL, StructureTag};
use ldap3::controls::RawControl;
use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, LdapError, LdapResult, Scope};
use ldap3::{SearchOptions, StdStream};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::hidden::is_hidden;
use super::reply::{Answer, Memory, Outcome, code, paging_value};
use super::request::{PAGING, PASSWORD_POLICY, Search, read_paging};
use crate::inventory::{LdapSecurity, LdapServer};
use crate::text::printable;

/// After this much silence we ask whether the server is dead or only slow.
const QUIET: Duration = Duration::from_secs(1);
const PING: Duration = Duration::from_millis(1500);
const MAX_SEARCH: Duration = Duration::from_secs(60);
/// Within what OpenLDAP and Active Directory allow by default.
const PAGE_SIZE: usize = 500;

pub struct Link {
    ldap: Ldap,
    driver: JoinHandle<()>,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// An `Err` from any of these means that the connection is of no more use.
impl Link {
    pub async fn open(server: &LdapServer, ca: Option<&Path>) -> Result<Self> {
        let stream = TcpStream::connect(format!("{}:{}", server.host, server.port)).await?;
        stream.set_nodelay(true)?;
        let mut settings = LdapConnSettings::new()
            .set_std_stream(StdStream::Tcp(stream.into_std()?))
            .set_starttls(server.security == LdapSecurity::StartTls);
        if let Some(ca) = ca {
            let config = trusting(ca).await;
            let config = config.with_context(|| format!("cannot use {}", ca.display()))?;
            settings = settings.set_config(config);
        }
        let url = server.to_string();
        let opened = contained(async { Ok(LdapConnAsync::with_settings(settings, &url).await) });
        let (connection, ldap) = opened.await?.map_err(|error| match error {
            LdapError::LdapResult { result } => anyhow!(
                "it refuses StartTLS: {} (use ldaps://, or say `tls: none`)",
                describe(&result)
            ),
            error if error.to_string().contains("UnknownIssuer") => {
                anyhow!("its certificate is from an unknown CA (name that CA's file in `ldap.ca`)")
            }
            error => anyhow!("{error}"),
        })?;
        let driver = tokio::spawn(connection.drive().map(drop));
        Ok(Self { ldap, driver })
    }

    pub fn is_closed(&self) -> bool {
        self.driver.is_finished()
    }

    /// Also returns the value of the server's password policy control.
    pub async fn bind(
        &mut self,
        name: &str,
        password: &str,
        wants_policy: bool,
    ) -> Result<(Outcome, Option<Vec<u8>>)> {
        if wants_policy {
            self.ldap.with_controls(control(PASSWORD_POLICY, None));
        }
        let result = contained(async { Ok(self.ldap.simple_bind(name, password).await?) }).await?;
        let policy = control_value(&result, PASSWORD_POLICY).map(Vec::from);
        Ok((outcome(result), policy))
    }

    /// Reads the root entry. Even a refusal shows that the server is alive.
    pub async fn ping(&self) -> Result<()> {
        let mut ldap = self.ldap.clone();
        let ask = contained(async {
            let started = ldap.streaming_search("", Scope::Base, "(objectClass=*)", ["1.1"]);
            let mut stream = started.await?;
            while stream.next().await?.is_some() {}
            let result = stream.finish().await;
            ensure!(result.rc != code::UNAVAILABLE, describe(&result));
            Ok(())
        });
        timeout(PING, ask).await.context("it does not answer")?
    }

    /// Fetches every page. A server keeps the place of only one paged search on a connection.
    pub async fn search(
        &mut self,
        search: &Search<'_>,
        hide: &[String],
        memory: &Memory,
    ) -> Result<Answer> {
        let (mut answer, mut cookie) = (Answer::default(), Vec::new());
        let (base, filter) = (search.base.as_str(), search.filter.to_string());
        if ldap3::parse_filter(&filter).is_err() {
            return Ok(Outcome::new(code::PROTOCOL_ERROR, "invalid filter").into());
        }
        let options = (SearchOptions::new().deref(search.aliases))
            .typesonly(search.types_only)
            .sizelimit(search.size_limit as i32)
            .timelimit(MAX_SEARCH.as_secs() as i32);
        let deadline = Instant::now() + MAX_SEARCH;
        let given_up = loop {
            let mut ldap = self.ldap.clone();
            ldap.with_search_options(options.clone());
            ldap.with_controls(control(PAGING, Some(paging_value(PAGE_SIZE, &cookie))));
            let page = async {
                let started =
                    ldap.streaming_search(base, search.scope, &filter, &search.attributes[..]);
                let mut stream = self.while_alive(started).await??;
                while let Some(entry) = self.while_alive(stream.next()).await?? {
                    // A reference would send the node around us.
                    if !entry.is_ref() && !entry.is_intermediate() {
                        let added = add(&mut answer, &entry.0, hide, memory);
                        if let Err(refusal) = added.context("it sent a malformed entry")? {
                            return Ok(Err(refusal));
                        }
                    }
                }
                anyhow::Ok(Ok(stream.finish().await))
            };
            let result = match tokio::time::timeout_at(deadline, page).await {
                Err(_) => break Outcome::new(code::ADMIN_LIMIT_EXCEEDED, "the search is too slow"),
                Ok(page) => match page? {
                    Ok(result) => result,
                    Err(refusal) => break refusal,
                },
            };
            cookie = match control_value(&result, PAGING).map(read_paging) {
                Some(Ok((_, cookie))) => cookie.to_vec(),
                Some(Err(_)) => bail!("it sent a malformed paging control"),
                None => Vec::new(),
            };
            if result.rc != code::SUCCESS || cookie.is_empty() {
                answer.outcome = outcome(result);
                return Ok(answer);
            }
        };
        // Or the server would go on sending.
        self.driver.abort();
        let _ = (&mut self.driver).await;
        Ok(given_up.into())
    }

    /// Waits for `work` as long as the server answers pings, so that one slow search from one
    /// user does not count as an outage.
    async fn while_alive<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let watch = async {
            loop {
                tokio::time::sleep(QUIET).await;
                if let Err(error) = self.ping().await {
                    return error;
                }
            }
        };
        tokio::select! {
            biased;
            done = pin!(work) => Ok(done),
            error = watch => Err(error),
        }
    }
}

/// ldap3 panics on replies that it does not expect.
async fn contained<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let ended = AssertUnwindSafe(work).catch_unwind().await;
    ended.unwrap_or_else(|_| bail!("its reply is not LDAP"))
}

async fn trusting(ca: &Path) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    let text = tokio::fs::read_to_string(ca).await?;
    let text = text.trim_start_matches('\u{feff}');
    for certificate in CertificateDer::pem_slice_iter(text.as_bytes()) {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "it holds no PEM certificate");
    let builder = ClientConfig::builder_with_provider(crate::trust::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    Ok(Arc::new(builder.with_no_client_auth()))
}

fn control(name: &str, val: Option<Vec<u8>>) -> RawControl {
    let (ctype, crit) = (name.to_owned(), false);
    RawControl { ctype, crit, val }
}

fn control_value<'a>(result: &'a LdapResult, name: &str) -> Option<&'a [u8]> {
    let found = result.ctrls.iter().find(|control| control.1.ctype == name);
    found?.1.val.as_deref()
}

fn describe(result: &LdapResult) -> String {
    format!("result {} {}", result.rc, printable(&result.text, 200))
}

fn outcome(result: LdapResult) -> Outcome {
    match result.rc {
        code::REFERRAL => Outcome::new(code::UNWILLING_TO_PERFORM, "referrals are not followed"),
        code => Outcome {
            code,
            text: printable(&result.text, 200).into(),
        },
    }
}

/// `None` if `entry` is malformed.
fn add(
    answer: &mut Answer,
    entry: &StructureTag,
    hide: &[String],
    memory: &Memory,
) -> Option<Result<(), Outcome>> {
    let (name, attributes) = named_list(entry)?;
    let mut kept = Vec::new();
    for attribute in attributes {
        let (name, values) = named_list(attribute)?;
        if !is_hidden(str::from_utf8(name).ok()?, hide) {
            let values: Vec<_> = values.iter().map(primitive).collect::<Option<_>>()?;
            kept.push((name, values.into_iter()));
        }
    }
    Some(answer.push(memory, name, kept.into_iter()))
}

/// The shape of an entry, and of each of its attributes.
fn named_list(tag: &StructureTag) -> Option<(&[u8], &[StructureTag])> {
    match constructed(tag)? {
        [name, list] => Some((primitive(name)?, constructed(list)?)),
        _ => None,
    }
}

fn constructed(tag: &StructureTag) -> Option<&[StructureTag]> {
    match &tag.payload {
        PL::C(tags) => Some(tags),
        PL::P(_) => None,
    }
}

fn primitive(tag: &StructureTag) -> Option<&[u8]> {
    match &tag.payload {
        PL::P(bytes) => Some(bytes),
        PL::C(_) => None,
    }
}
