//! One connection to a server of the site's directory.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use jiff::Timestamp;
use ldap3::asn1::{PL, StructureTag};
use ldap3::controls::RawControl;
use ldap3::exop::WhoAmI;
use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, LdapError, LdapResult, Scope};
use ldap3::{SearchEntry, SearchOptions, StdStream};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::disabled::{MARKS, apply_marks};
use super::reply::{Answer, Attribute, Memory, Outcome, code, paging_value};
use super::request::{PAGING, PASSWORD_POLICY, Search, read_paging};
use super::view::{View, plain_name};
use crate::inventory::{LdapSecurity, LdapServer};
use crate::text::printable;
use crate::text::without_bom;

/// The silence after which we ask whether the server is dead or only slow.
const QUIET: Duration = Duration::from_secs(1);
const PING: Duration = Duration::from_millis(1500);
const MAX_SEARCH: Duration = Duration::from_secs(60);
/// The entries in a page, within what OpenLDAP and Active Directory allow by default.
const PAGE_SIZE: usize = 500;

/// A client's search, as far as its view reaches.
pub struct Query<'a> {
    pub search: &'a Search<'a>,
    /// The filter to send, from [`View::filter`].
    pub filter: String,
    pub view: &'a View,
    pub memory: &'a Memory,
}

/// An open connection, which closes when it is dropped.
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

    /// Binds with a password. Also returns the value of the server's password policy control.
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

    /// The entry called `name`, if there is one and it matches `filter`.
    pub async fn read(
        &self,
        name: &str,
        filter: &str,
        attributes: &[&str],
    ) -> Result<Option<SearchEntry>> {
        let mut ldap = self.ldap.clone();
        contained(async {
            let found = ldap.search(name, Scope::Base, filter, attributes).await?;
            match found.1.rc {
                code::SUCCESS => Ok(found.0.into_iter().next().map(SearchEntry::construct)),
                code::NO_SUCH_OBJECT
                | code::INVALID_DN_SYNTAX
                | code::REFERRAL
                | code::INSUFFICIENT_ACCESS => Ok(None),
                _ => bail!(describe(&found.1)),
            }
        })
        .await
    }

    /// The DN or user name that this is bound as, if the server says (RFC 4532).
    pub async fn who_am_i(&self) -> Result<Option<String>> {
        let mut ldap = self.ldap.clone();
        let identity = contained(async { Ok(ldap.extended(WhoAmI).await?.0.val) }).await?;
        let identity = String::from_utf8_lossy(identity.as_deref().unwrap_or_default());
        let name = identity.strip_prefix("dn:").or(identity.strip_prefix("u:"));
        Ok(name.filter(|name| !name.is_empty()).map(String::from))
    }

    /// Fetches every page. A server keeps the place of only one paged search on a connection.
    pub async fn search(&mut self, query: &Query<'_>) -> Result<Answer> {
        let (mut answer, mut cookie) = (Answer::default(), Vec::new());
        let (search, filter) = (query.search, &query.filter);
        if ldap3::parse_filter(filter).is_err() {
            return Ok(Outcome::new(code::PROTOCOL_ERROR, "invalid filter").into());
        }
        let attributes = match &search.attributes[..] {
            [] => [&["*"], &MARKS[..]].concat(),
            asked => [asked, &MARKS].concat(),
        };
        let options = (SearchOptions::new().deref(search.aliases))
            .sizelimit(search.size_limit as i32)
            .timelimit(MAX_SEARCH.as_secs() as i32);
        let deadline = Instant::now() + MAX_SEARCH;
        let given_up = loop {
            let mut ldap = self.ldap.clone();
            ldap.with_search_options(options.clone());
            ldap.with_controls(control(PAGING, Some(paging_value(PAGE_SIZE, &cookie))));
            let page = async {
                let base = search.base.as_str();
                let started = ldap.streaming_search(base, search.scope, filter, &attributes);
                let mut stream = self.while_alive(started).await??;
                while let Some(entry) = self.while_alive(stream.next()).await?? {
                    // A reference would send the node around us.
                    if !entry.is_ref() && !entry.is_intermediate() {
                        let added = add(&mut answer, &entry.0, query);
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

/// Turns a panic in `work` into an error. ldap3 panics on replies that it does not expect.
async fn contained<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let ended = AssertUnwindSafe(work).catch_unwind().await;
    ended.unwrap_or_else(|_| bail!("its reply is not LDAP"))
}

async fn trusting(ca: &Path) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    let text = String::from_utf8(crate::stall::read(ca)?)?;
    let text = without_bom(&text);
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

/// Adds what the client may see of `entry` to the answer. `None` if it is malformed.
fn add(answer: &mut Answer, entry: &StructureTag, query: &Query) -> Option<Result<(), Outcome>> {
    let (name, tags) = named_list(entry)?;
    let mut attributes = Vec::<Attribute>::new();
    for tag in tags {
        let (name, values) = named_list(tag)?;
        let values = values.iter().map(|value| Some(primitive(value)?.into()));
        attributes.push((str::from_utf8(name).ok()?, values.collect::<Option<_>>()?));
    }
    apply_marks(&mut attributes, Timestamp::now());
    let search = query.search;
    attributes.retain(|(name, _)| query.view.shows(name) && is_asked_for(name, search));
    let attributes = attributes.iter().map(|(name, values)| {
        let values = values.iter().filter(|_| !search.types_only);
        (name.as_bytes(), values.map(|value| &**value))
    });
    Some(answer.push(query.memory, name, attributes))
}

/// Whether the client wants an attribute. The server has chosen among all attributes but those that
/// we add to its request or its answer.
fn is_asked_for(attribute: &str, search: &Search) -> bool {
    let mut ours = MARKS.iter().chain(&["loginShell"]);
    let covers = |asked: &&str| {
        asked.starts_with(['*', '+', '@']) || plain_name(asked).eq_ignore_ascii_case(attribute)
    };
    !ours.any(|name| name.eq_ignore_ascii_case(attribute))
        || search.attributes.is_empty()
        || search.attributes.iter().any(covers)
}

/// Reads a name and a list, which is the shape of an entry and of each of its attributes.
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
