//! The mirror's repos as apt and dnf are told of them, in a build or a shell.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::inventory::{Arch, Repo, RepoKind, Signed};

/// One snapshot of a repo, and the address at which a build finds it.
#[derive(Clone)]
pub struct ServedRepo {
    pub repo: Repo,
    pub snapshot: String,
    pub url: String,
}

/// The repos of one build. With none, it uses the head's own apt sources.
#[derive(Default)]
pub struct BuildRepos(pub Vec<ServedRepo>);

impl BuildRepos {
    pub(super) fn snapshots(&self) -> BTreeMap<String, String> {
        let pair = |served: &ServedRepo| (served.repo.name.clone(), served.snapshot.clone());
        self.0.iter().map(pair).collect()
    }

    fn of_kind(&self, kind: RepoKind) -> impl Iterator<Item = &ServedRepo> {
        self.0.iter().filter(move |served| served.repo.kind == kind)
    }

    /// Those with these names.
    pub(super) fn only(&self, names: &[String]) -> Self {
        let named = |name: &String| self.0.iter().find(|served| served.repo.name == *name);
        Self(names.iter().filter_map(named).cloned().collect())
    }

    /// The settings that decide which of the snapshots' packages a build takes.
    pub(super) fn choices(&self) -> String {
        let repos = self.0.iter().map(|served| &served.repo);
        let choices = repos.map(|repo| (&repo.name, &repo.components));
        serde_json::json!(Vec::from_iter(choices)).to_string()
    }

    /// Writes `sources.list`, its keys and `dnf.conf` to a folder that their reader knows as `seen`.
    pub(super) fn write(
        &self,
        release: &str,
        _arch: Arch,
        folder: &Path,
        seen: &Path,
    ) -> Result<()> {
        let seen = seen.display().to_string();
        let seen = seen.replace('%', "%25").replace(' ', "%20");
        let mut list = String::new();
        for ServedRepo { repo, url, .. } in self.of_kind(RepoKind::Deb) {
            let trust = match &repo.key {
                Some(key) => format!("signed-by={seen}/{}", copy_key(repo, key, folder)?),
                None => "trusted=yes".to_owned(),
            };
            for suite in &repo.suites {
                let components = if suite.ends_with('/') {
                    String::new()
                } else if repo.any_suite && suite != release {
                    continue;
                } else if repo.components.is_empty() {
                    "main".to_owned()
                } else {
                    repo.components.join(" ")
                };
                list += &format!("deb [check-valid-until=no {trust}] {url} {suite} {components}\n");
            }
        }
        fs::write(folder.join("sources.list"), list)?;

        let mut conf = "[main]\nreposdir=/dev/null\nskip_if_unavailable=0\n".to_owned();
        for ServedRepo { repo, url, .. } in self.of_kind(RepoKind::Rpm) {
            let name = &repo.name;
            let signs = |what| u8::from(repo.key.is_some() && repo.signed == what);
            conf += &format!(
                "[{name}]\nname={name}\nbaseurl={url}\ngpgkey={url}/{}\ngpgcheck={}\nrepo_gpgcheck={}\n",
                Repo::KEY_FILE,
                signs(Signed::Packages),
                signs(Signed::Metadata)
            );
        }
        Ok(fs::write(folder.join("dnf.conf"), conf)?)
    }
}

/// Copies a repo's key, and returns the name, by which apt tells an armored key from a binary one.
fn copy_key(repo: &Repo, key: &Path, folder: &Path) -> Result<String> {
    let bytes = fs::read(key).with_context(|| format!("cannot read {}", key.display()))?;
    let ending = str::from_utf8(&bytes).map_or("gpg", |_| "asc");
    let name = format!("key-{}.{ending}", repo.name);
    fs::write(folder.join(&name), bytes)?;
    Ok(name)
}
