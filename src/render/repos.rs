//! The template variable `repos`.

use serde::Serialize;

use crate::inventory::{Repo, RepoKind, RepoLayout, RepoLayouts, Signed, Site, System};

#[derive(Serialize)]
pub struct RepoVariables<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    kind: &'static str,
    /// Its address for the node's processor, with no `/` at the end. It names no snapshot: the head
    /// knows the node's.
    url: String,
    suites: Vec<String>,
    components: Vec<String>,
    /// Each suite with the components that it has.
    sources: Vec<Source>,
    /// Each of its rpm repos, such as BaseOS and AppStream.
    variants: Vec<Variant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<u32>,
    /// The address for apt, which with a `priority` is on `apt_host`.
    apt_url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    apt_host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    apt_pin: Option<u32>,
    /// What the key signs: `metadata` or `packages`.
    #[serde(skip_serializing_if = "Option::is_none")]
    signed: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_url: Option<String>,
}

#[derive(Serialize)]
struct Source {
    suite: String,
    components: Vec<String>,
}

#[derive(Serialize)]
struct Variant {
    name: String,
    url: String,
}

impl<'a> RepoVariables<'a> {
    /// A system's repos. One that is not among `layouts` has the layout that the inventory suggests.
    pub fn all(
        site: &'a Site,
        system: &'a System,
        head_url: &str,
        layouts: &RepoLayouts,
    ) -> Vec<Self> {
        let archive = site
            .repos_of(system)
            .find(|repo| repo.kind == RepoKind::Deb);
        let variables = |repo: &'a Repo| {
            let is_archive = archive.is_some_and(|archive| archive.name == repo.name);
            let expected =
                || repo.expected_layout(system.arch, site.release_of(system), is_archive);
            Self::new(
                repo,
                head_url,
                layouts.get(&repo.name).cloned().unwrap_or_else(expected),
            )
        };
        site.repos_of(system).map(variables).collect()
    }

    fn new(repo: &'a Repo, head_url: &str, layout: RepoLayout) -> Self {
        let path = format!("/mirror/{}", repo.name);
        let (url, apt_host) = (format!("{head_url}{path}"), repo.apt_host());
        let sections = layout.sections(&repo.name, &url).into_iter();
        let sources = layout.sources.iter().cloned();
        Self {
            name: &repo.name,
            kind: repo.kind.name(),
            url: layout.url(&url),
            suites: sources.clone().map(|(suite, _)| suite).collect(),
            components: sources.clone().next().unwrap_or_default().1,
            sources: Vec::from_iter(
                sources.map(|(suite, components)| Source { suite, components }),
            ),
            variants: Vec::from_iter(sections.map(|(name, url)| Variant { name, url })),
            priority: repo.priority,
            apt_url: (apt_host.as_ref()).map_or(url.clone(), |host| format!("http://{host}{path}")),
            apt_pin: apt_host.as_ref().and(repo.apt_pin()),
            apt_host,
            signed: repo.key.as_ref().map(|_| match repo.signed {
                Signed::Metadata => "metadata",
                Signed::Packages => "packages",
            }),
            key_url: (repo.key.as_ref()).map(|_| format!("{url}/{}", Repo::KEY_FILE)),
        }
    }
}
