//! The random secrets that the head gives out.

use sha2::{Digest, Sha256};

/// 128 random bits, for a token or a node's key.
pub fn random_secret() -> Option<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).ok()?;
    Some(hex::encode(bytes))
}

/// What is stored of a node's key. The key is random, so a plain hash hides it.
pub fn key_hash(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}
