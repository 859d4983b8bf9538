//! The mirror's repos as apt and dnf are told of them, in a build or a shell.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::inventory::{Arch, Repo, RepoKind, RepoLayout, Signed};

/// One snapshot of a repo, and the address at which a build finds it.
#[derive(Clone)]
pub struct ServedRepo {
    pub repo: Repo,
    pub snapshot: String,
    pub url: String,
    pub layout: RepoLayout,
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
        let choices = self.0.iter().map(|ServedRepo { repo, layout, .. }| {
            (&repo.name, repo.priority, &layout.variants, &layout.sources)
        });
        serde_json::json!(Vec::from_iter(choices)).to_string()
    }

    /// Writes `sources.list`, its keys, apt's `repos.conf` and `dnf.conf` to a folder that their
    /// reader knows as `seen`.
    pub(super) fn write(
        &self,
        release: &str,
        arch: Arch,
        folder: &Path,
        seen: &Path,
    ) -> Result<()> {
        self.write_priorities(folder, seen)?;
        let seen = seen.display().to_string();
        let seen = seen.replace('%', "%25").replace(' ', "%20");
        let mut list = String::new();
        for ServedRepo {
            repo, url, layout, ..
        } in self.of_kind(RepoKind::Deb)
        {
            let trust = match &repo.key {
                Some(key) => format!("signed-by={seen}/{}", copy_key(repo, key, folder)?),
                None => "trusted=yes".to_owned(),
            };
            let own = repo
                .apt_host()
                .map(|host| format!("http://{host}/mirror/{}", repo.name));
            let url = own.as_ref().unwrap_or(url);
            for (suite, components) in &layout.sources {
                let components = match suite.ends_with('/') {
                    true => String::new(),
                    false => components.join(" "),
                };
                list += &format!("deb [check-valid-until=no {trust}] {url} {suite} {components}\n");
            }
        }
        ensure!(
            !list.is_empty() || self.of_kind(RepoKind::Deb).next().is_none(),
            "none of its repos has {release} for {}; add one that does, as Ubuntu's ports archive does for all but amd64",
            arch.debian_name()
        );
        fs::write(folder.join("sources.list"), list)?;

        let mut conf = "[main]\nreposdir=/dev/null\nskip_if_unavailable=0\n".to_owned();
        for ServedRepo {
            repo, url, layout, ..
        } in self.of_kind(RepoKind::Rpm)
        {
            let signs = |what| u8::from(repo.key.is_some() && repo.signed == what);
            for (name, base) in layout.sections(&repo.name, url) {
                conf += &format!(
                    "[{name}]\nname={name}\nbaseurl={base}\ngpgkey={url}/{}\ngpgcheck={}\nrepo_gpgcheck={}\n",
                    Repo::KEY_FILE,
                    signs(Signed::Packages),
                    signs(Signed::Metadata)
                );
                conf.extend(repo.priority.map(|number| format!("priority={number}\n")));
            }
        }
        Ok(fs::write(folder.join("dnf.conf"), conf)?)
    }

    /// Writes `repos.conf`, and the preferences that it names. See [`Repo::apt_host`].
    fn write_priorities(&self, folder: &Path, seen: &Path) -> Result<()> {
        let (mut conf, mut preferences) = (String::new(), String::new());
        for ServedRepo { repo, url, .. } in &self.0 {
            if let Some((host, pin)) = repo.apt_host().zip(repo.apt_pin()) {
                let (server, _) = url.split_once("/mirror/").unwrap_or_default();
                conf += &format!("Acquire::http::Proxy::{host} \"{server}\";\n");
                preferences +=
                    &format!("Package: *\nPin: origin \"{host}\"\nPin-Priority: {pin}\n\n");
            }
        }
        if !preferences.is_empty() {
            conf += &format!(
                "Dir::Etc::Preferences \"{}/preferences\";\n",
                seen.display()
            );
            fs::write(folder.join("preferences"), preferences)?;
        }
        Ok(fs::write(folder.join("repos.conf"), conf)?)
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
