//! The way to the web page.

use serde::{Deserialize, Serialize};

/// The web page's address and token, as `provision web --json` prints them.
#[derive(Debug, Serialize, Deserialize)]
pub struct WebLink {
    /// The link for a browser. The token is in its fragment, which no request carries.
    pub link: String,
    /// The page's URL, with no trailing slash.
    pub url: String,
    pub token: String,
}
