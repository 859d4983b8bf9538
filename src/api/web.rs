//! The way to the web page.

use serde::{Deserialize, Serialize};

/// Also what `provision web --json` prints.
#[derive(Debug, Serialize, Deserialize)]
pub struct WebLink {
    /// For a browser. The token is in its fragment, which no request carries.
    pub link: String,
    /// With no trailing slash.
    pub url: String,
    pub token: String,
}
