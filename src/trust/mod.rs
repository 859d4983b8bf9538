//! The keys by which nodes know the head, in `trust/` of the state folder.

mod authority;
mod file;
mod head;

pub use authority::ca_certificate;
pub use head::HeadCertificate;

/// The cryptography of all our TLS.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is simple to build"
)]
pub fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
