//! The template variable `repos`.

use serde::Serialize;

use crate::inventory::{Repo, RepoKind, Signed};

#[derive(Serialize)]
pub struct RepoVariables<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    kind: &'static str,
    /// Its address, with no `/` at the end. It names no snapshot: the head knows the node's.
    url: String,
    suites: &'a [String],
    components: Vec<&'a str>,
    /// What the key signs: `metadata` or `packages`.
    #[serde(skip_serializing_if = "Option::is_none")]
    signed: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_url: Option<String>,
}

impl<'a> RepoVariables<'a> {
    pub fn new(repo: &'a Repo, head_url: &str) -> Self {
        let url = format!("{head_url}/mirror/{}", repo.name);
        let mut components: Vec<_> = repo.components.iter().map(String::as_str).collect();
        if components.is_empty() && repo.kind == RepoKind::Deb {
            components.push("main");
        }
        Self {
            name: &repo.name,
            kind: repo.kind.name(),
            suites: &repo.suites,
            components,
            signed: repo.key.as_ref().map(|_| match repo.signed {
                Signed::Metadata => "metadata",
                Signed::Packages => "packages",
            }),
            key_url: repo
                .key
                .as_ref()
                .map(|_| format!("{url}/{}", Repo::KEY_FILE)),
            url,
        }
    }
}
