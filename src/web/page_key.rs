//! What the page sends in place of the token. Any user can take the port while we do not hold it, so
//! the page's key is good only for one spell of listening at one address: whoever else answers is
//! sent a key that has ended, or one that never was.

use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use ring::hmac;
use serde::Serialize;

/// One spell of listening. It is no secret, but nobody can know it beforehand.
#[derive(Serialize)]
pub struct Listener {
    /// Where we listen. The page keeps to the first that it hears, so that whoever takes a port
    /// which we have left cannot pass on what we say at the new one.
    address: SocketAddr,
    nonce: String,
}

impl Listener {
    pub fn new(address: SocketAddr) -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|_| anyhow!("the kernel gives no random numbers"))?;
        let nonce = hex::encode(bytes);
        Ok(Self { address, nonce })
    }

    /// The key that stands for `token` at this listener, as `page/key.js` works it out.
    pub fn page_key(&self, token: &str) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes());
        let message = format!("{}\n{}", self.address, self.nonce);
        hex::encode(hmac::sign(&key, message.as_bytes()))
    }
}
