//! Whom we give a BMC's password to. Most BMCs sign their own certificates.

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256};

use crate::inventory::Trust;

pub fn config(trust: &Trust) -> Result<ClientConfig> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, nor do BMCs"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions()?;
    let Trust::Authority(path) = trust else {
        let trust = trust.clone();
        let verifier = Arc::new(ByFingerprint { trust, algorithms });
        let builder = builder
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        return Ok(builder.with_no_client_auth());
    };
    let read = || {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_file_iter(path)? {
            roots.add(certificate?)?;
        }
        anyhow::ensure!(!roots.is_empty(), "it holds no certificate in PEM form");
        Ok(roots)
    };
    let roots = read().with_context(|| format!("cannot use the `ca` {}", path.display()))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

#[derive(Debug)]
struct ByFingerprint {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for ByFingerprint {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let found: [u8; 32] = Sha256::digest(certificate).into();
        let shown = hex::encode(found);
        let refusal = match &self.trust {
            Trust::Anyone => return Ok(ServerCertVerified::assertion()),
            Trust::Fingerprint(pin) if *pin == found => return Ok(ServerCertVerified::assertion()),
            Trust::Fingerprint(_) => {
                format!("its manager's certificate is not the one in `fingerprint`, but {shown}")
            }
            _ => format!(
                "its manager's certificate is not trusted; give the `manager` a `ca`, \
                 `verify: false`, or `fingerprint: {shown}`"
            ),
        };
        Err(Error::General(refusal))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// What to tell the admin, if it was TLS that failed.
pub fn explain(mut error: &(dyn std::error::Error + 'static)) -> Option<String> {
    loop {
        // An I/O error's `source` skips the error that it wraps.
        error = match (
            error.downcast_ref::<Error>(),
            error.downcast_ref::<std::io::Error>(),
        ) {
            (Some(Error::General(refusal)), _) => return Some(refusal.clone()),
            (Some(error @ Error::InvalidCertificate(_)), _) => {
                return Some(format!("its manager's certificate is refused: {error}"));
            }
            (Some(error), _) => {
                return Some(format!(
                    "no TLS 1.2 or later with its manager ({error}); for an old BMC use `type: ipmi`"
                ));
            }
            (None, Some(io)) => io.get_ref()?,
            (None, None) => error.source()?,
        };
    }
}
