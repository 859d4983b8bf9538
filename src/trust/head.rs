//! The head's own certificate, kept fit for its names and the date.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};

use super::authority::Authority;
use super::{file, provider};
use crate::inventory::Cluster;

const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);
const RETRY: SignedDuration = SignedDuration::from_hours(1);

/// The head's TLS certificate. It is good for two years and renewed after one, so that a node's
/// clock may be a year fast.
#[derive(Debug)]
pub struct HeadCertificate {
    state: PathBuf,
    cluster: String,
    names: Vec<String>,
    current: Mutex<Current>,
}

#[derive(Debug)]
struct Current {
    key: Arc<CertifiedKey>,
    renew: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    names: Vec<String>,
    renew: Timestamp,
    issuer: String,
    certificate: String,
    key: String,
}

impl HeadCertificate {
    /// Makes the CA and the certificate as needed. This blocks.
    pub fn open(state: &Path, cluster: &Cluster, now: Timestamp) -> Result<Self> {
        let site = &cluster.site;
        let full_name = format!("{}.{}", site.head_name, site.domain);
        let mut names = vec![full_name, site.head_name.clone()];
        names.extend(cluster.heads().map(|address| address.to_string()));
        Ok(Self {
            current: Mutex::new(load(state, &site.name, &names, now)?),
            state: state.to_owned(),
            cluster: site.name.clone(),
            names,
        })
    }

    pub fn into_config(self) -> Result<Arc<ServerConfig>> {
        let builder = ServerConfig::builder_with_provider(provider());
        let builder = (builder.with_safe_default_protocol_versions()?).with_no_client_auth();
        Ok(Arc::new(builder.with_cert_resolver(Arc::new(self))))
    }

    fn key(&self, now: Timestamp) -> Arc<CertifiedKey> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if now >= current.renew {
            match load(&self.state, &self.cluster, &self.names, now) {
                Ok(renewed) => *current = renewed,
                Err(error) => {
                    tracing::error!("cannot renew the head's certificate: {error:#}");
                    current.renew = now + RETRY;
                }
            }
        }
        current.key.clone()
    }
}

impl ResolvesServerCert for HeadCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.key(Timestamp::now()))
    }
}

fn load(state: &Path, cluster: &str, names: &[String], now: Timestamp) -> Result<Current> {
    let authority = Authority::open(state, cluster)?;
    let path = file::path(state, "head.json");
    let fits = |stored: &Stored| {
        stored.names == names && now < stored.renew && stored.issuer == authority.certificate
    };
    // Nothing depends on this key, so one that cannot be read is simply replaced.
    let stored = match file::load(&path).ok().flatten().filter(fits) {
        Some(stored) => stored,
        None => {
            let expires = TimeZone::UTC.to_datetime(now + YEAR * 2).date();
            let (certificate, key) = authority.issue(names, expires)?;
            let stored = Stored {
                names: names.to_vec(),
                renew: now + YEAR,
                issuer: authority.certificate,
                certificate,
                key,
            };
            file::save(&path, &stored)?;
            stored
        }
    };
    let key = CertifiedKey::from_der(
        vec![CertificateDer::from_pem_slice(
            stored.certificate.as_bytes(),
        )?],
        PrivateKeyDer::from_pem_slice(stored.key.as_bytes())?,
        &provider(),
    )?;
    Ok(Current {
        key: Arc::new(key),
        renew: stored.renew,
    })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::UnixTime;

    use super::*;
    use crate::inventory::{Network, Site};
    use crate::trust::ca_certificate;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn open(state: &Path, head: &str) -> Result<HeadCertificate> {
        let network = Network {
            subnet: "10.0.0.0/24".parse().unwrap(),
            head: head.parse().ok(),
            ..Network::default()
        };
        let site = Site {
            domain: "small.test".into(),
            head_name: "head".into(),
            networks: vec![network],
            ..Site::default()
        };
        HeadCertificate::open(state, &Cluster::new(site, Vec::new()), NOW)
    }

    fn trusted(ca: &str, key: &CertifiedKey, name: &str, at: Timestamp) -> bool {
        let mut roots = rustls::RootCertStore::empty();
        let ca = CertificateDer::from_pem_slice(ca.as_bytes()).unwrap();
        roots.add(ca).unwrap();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider());
        let verifier = verifier.build().unwrap();
        let at = UnixTime::since_unix_epoch(Duration::from_secs(at.as_second() as u64));
        let name = name.try_into().unwrap();
        (verifier.verify_server_cert(&key.cert[0], &[], &name, &[], at)).is_ok()
    }

    #[test]
    fn the_certificate_is_kept_until_an_address_changes() {
        let folder = tempfile::tempdir().unwrap();
        let key = |head| open(folder.path(), head).unwrap().key(NOW);
        let first = key("10.0.0.1");
        let ca = ca_certificate(folder.path()).unwrap().unwrap();
        for name in ["head", "head.small.test", "10.0.0.1"] {
            assert!(trusted(&ca, &first, name, NOW), "{name}");
        }
        assert_eq!(key("10.0.0.1").cert, first.cert);
        assert!(trusted(&ca, &key("10.0.0.2"), "10.0.0.2", NOW));
        assert!(!trusted(&ca, &key("10.0.0.2"), "10.0.0.1", NOW));
    }

    #[test]
    fn a_running_head_renews_it_and_a_flat_clock_accepts_it() {
        let folder = tempfile::tempdir().unwrap();
        let head = open(folder.path(), "10.0.0.1").unwrap();
        let ca = ca_certificate(folder.path()).unwrap().unwrap();
        let later = NOW + YEAR * 2 + RETRY * 48;
        assert!(trusted(&ca, &head.key(NOW), "head", Timestamp::UNIX_EPOCH));
        assert!(!trusted(&ca, &head.key(NOW), "head", later));
        assert!(trusted(&ca, &head.key(NOW + YEAR), "head", later));
    }

    #[test]
    fn only_the_owner_reads_keys() {
        let folder = tempfile::tempdir().unwrap();
        open(folder.path(), "10.0.0.1").unwrap();
        for (name, mode) in [("ca.json", 0o600), ("head.json", 0o600), ("ca.pem", 0o644)] {
            let found = fs::metadata(file::path(folder.path(), name)).unwrap();
            assert_eq!(found.permissions().mode() & 0o777, mode, "{name}");
        }
    }

    #[test]
    fn a_ca_that_cannot_be_read_is_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        open(folder.path(), "10.0.0.1").unwrap();
        let path = file::path(folder.path(), "ca.json");
        let error = || open(folder.path(), "10.0.0.1").unwrap_err().to_string();
        for (text, cause) in [("{", "damaged"), (r#"{"version": 2}"#, "newer")] {
            fs::write(&path, text).unwrap();
            assert!(error().contains(cause), "{}", error());
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
        }
        fs::remove_file(&path).unwrap();
        assert!(error().contains("is missing"));
    }
}
