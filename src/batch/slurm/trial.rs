//! Trying a configuration on Slurm's own commands. slurmctld has no mode that only checks, but
//! scontrol reads the file with the same code.

use anyhow::{Context, Result, bail, ensure};

use super::Slurm;
use super::records::setting;
use crate::batch::command::failure_output;
use crate::batch::file;
use crate::text::printable;

/// A script, FOLDER NAME COMMAND..., that runs the command with a copy of the folder in which NAME
/// is our input. Slurm would wait a minute for a file that is missing.
const IN_COPY: &str = r#"set -e
trial=$(mktemp -d)
trap 'rm -rf "$trial"' EXIT
ln -s "$1"/* "$trial"
rm -f "$trial/$2"
cat >"$trial/$2"
test -s "$trial/$2" || { echo "the prefix passes no input on" >&2; exit 1; }
if [ "$2" != slurm.conf ]; then
    rm -f "$trial/slurm.conf"
    sed "s|$1/$2|$2|" "$1/slurm.conf" >"$trial/slurm.conf"
fi
shift 2
SLURM_CONF=$trial/slurm.conf timeout --foreground 20 "$@""#;

const ACCOUNTING: &str = "accounting_storage/slurmdbd";
/// The settings that name nodes' plugins. If one is missing the controller starts, and no slurmd
/// does.
const FOR_NODES: [&str; 5] = [
    "taskplugin",
    "proctracktype",
    "jobacctgathertype",
    "jobcontainertype",
    "namespacetype",
];

impl Slurm {
    /// Fails if Slurm would not run with `text` as our file, as far as that can be told beforehand.
    pub(super) async fn try_config(&self, text: &str) -> Result<()> {
        // Unlike most of its requests, this one also reads the nodes, and needs no controller.
        let aliases = ["scontrol", "show", "aliases", "none"];
        if let Err(error) = self.try_on(text, &aliases).await {
            let said = failure_output(&error);
            match said
                .find("scontrol: error")
                .or(said.find("scontrol: fatal"))
            {
                Some(start) => bail!("Slurm refuses the configuration: {}", &said[start..]),
                None => tracing::warn!("batch system: cannot check a new file: {error:#}"),
            }
        }
        self.require_plugins(text).await
    }

    async fn require_plugins(&self, text: &str) -> Result<()> {
        let loaded = file::last_good(&self.batch.config)?.unwrap_or_default();
        for key in FOR_NODES {
            let wanted = setting(text, key).filter(|it| Some(*it) != setting(&loaded, key));
            let wanted = wanted.into_iter().flat_map(|list| list.split(','));
            // From 23.11 a `none` is no file.
            for plugin in wanted.filter(|plugin| !plugin.ends_with("none")) {
                let listed = self.plugins(text).await.unwrap_or_default();
                ensure!(
                    listed.is_empty() || listed.lines().any(|file| provides(file, plugin)),
                    "Slurm has no plugin `{}`, so no slurmd would start",
                    printable(plugin, 80)
                );
            }
        }
        Ok(())
    }

    /// The names of the plugins' files. Only a running controller tells where they are by default.
    async fn plugins(&self, text: &str) -> Option<String> {
        let shown = self.run(&["scontrol", "show", "config"]).await.ok()?;
        let shown = shown.replace(' ', "");
        let folders = setting(text, "plugindir").or(setting(&shown, "plugindir"))?;
        let words = Vec::from_iter(["ls", "--"].into_iter().chain(folders.split(':')));
        self.run_unprivileged(&words, "").await.ok()
    }

    /// Fails if `text` newly needs slurmdbd, and that does not answer. A controller that has never
    /// reached it would exit.
    pub(super) async fn require_slurmdbd(&self, text: &str) -> Result<()> {
        let loaded = file::last_good(&self.batch.config)?.unwrap_or_default();
        let is_new = text.contains(ACCOUNTING) && !loaded.contains(ACCOUNTING);
        // Behind a prefix that allows no trial, the last good files are the only guard.
        if is_new && self.try_on(text, &["true"]).await.is_ok() {
            let answer = self.try_on(text, &["sacctmgr", "show", "cluster"]).await;
            answer.context(
                "fairshare needs slurmdbd, which does not answer, so slurm.conf is left as it is",
            )?;
        }
        Ok(())
    }

    pub(super) async fn try_on(&self, text: &str, words: &[&str]) -> Result<String> {
        let path = &self.batch.config;
        let name = match *path == self.slurm_conf {
            true => "slurm.conf".into(),
            false => path.file_name().unwrap_or_default().to_string_lossy(),
        };
        let folder = std::path::absolute(path)?;
        let folder = folder.parent().unwrap_or(path).to_string_lossy();
        let script = ["sh", "-c", IN_COPY, "sh", &folder, &name];
        self.run_unprivileged(&[&script, words].concat(), text)
            .await
    }
}

/// Whether `file` is the plugin that slurm.conf calls `plugin`.
fn provides(file: &str, plugin: &str) -> bool {
    // Later versions have renamed this kind, and still take its old name.
    let renamed = plugin.replace("job_container/", "namespace/");
    let names = [plugin, &renamed].map(|name| format!("{}.so", name.replace('/', "_")));
    names.iter().any(|name| file.ends_with(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_is_found_under_its_old_name_and_its_new_one() {
        assert!(provides("job_container_tmpfs.so", "job_container/tmpfs"));
        assert!(provides("namespace_tmpfs.so", "job_container/tmpfs"));
        assert!(!provides("job_container_tmpfs.so", "namespace/tmpfs"));
    }
}
