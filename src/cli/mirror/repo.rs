//! Finding the repo that a command names.

use anyhow::{Context, Result};

use crate::inventory::{Repo, Site};
use crate::text::printable;

pub fn declared<'a>(site: &'a Site, name: &str) -> Result<&'a Repo> {
    site.repos.get(name).with_context(|| {
        let known: Vec<_> = site.repos.keys().map(String::as_str).collect();
        format!(
            "the inventory has no repo `{}`; it has [{}]",
            printable(name, 80),
            known.join(", ")
        )
    })
}
