//! The token that opens the web page and the API.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::file;

const FILE: &str = "web.json";

#[derive(Serialize, Deserialize)]
struct Stored {
    token: String,
}

/// The stored token, or `None` until an admin has asked for one.
pub fn web_token(state: &Path) -> Result<Option<String>> {
    let stored: Option<Stored> = file::load(&file::path(state, FILE))?;
    Ok(stored.map(|stored| stored.token))
}

pub fn save_web_token(state: &Path, token: &str) -> Result<()> {
    let token = token.to_owned();
    file::save(&file::path(state, FILE), &Stored { token })
}
