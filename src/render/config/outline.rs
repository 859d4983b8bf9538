//! A configuration as `plan` compares it.

use std::collections::BTreeMap;

use super::{Action, Configuration, File, Kind, lines};

/// The largest copy whose lines are compared.
const LARGEST_SHOWN: usize = 64 << 10;

impl Configuration {
    /// By path, each file below its mode and owner, and under `config` the services and folders.
    pub fn outline(&self) -> BTreeMap<String, String> {
        let text = |file: &File| {
            let File {
                mode, user, group, ..
            } = file;
            let contents = match file.kind {
                Kind::Copy if file.size() > LARGEST_SHOWN => file.summary(),
                _ => file.shown(),
            };
            format!("(mode {mode}, owner {user}:{group})\n{contents}")
        };
        let files = self
            .files
            .iter()
            .map(|(path, file)| (path.clone(), text(file)));
        let services = self.services.iter().map(|(name, (runs, _))| {
            format!("service {name} {}", if *runs { "on" } else { "off" })
        });
        let folders = self
            .folders
            .iter()
            .map(|(path, mode)| format!("folder {path} (mode {mode})"));
        files
            .chain([("config".into(), lines(services.chain(folders)))])
            .collect()
    }

    /// What a node that runs with `old` needs to take this on: the causes for a reboot, and those
    /// for a reinstall. The node's own scripts have the last word, in `status`.
    pub fn needs_since(&self, old: &Self) -> (Vec<String>, Vec<String>) {
        let mut actions = Vec::new();
        for (path, file) in &self.files {
            match old.files.get(path) {
                None => actions.extend(&file.if_new),
                Some(before) if before.text != file.text => actions.extend(&file.if_changed),
                Some(_) => {}
            }
        }
        let removed = old
            .files
            .iter()
            .filter(|(path, _)| !self.files.contains_key(*path));
        actions.extend(removed.flat_map(|(_, file)| &file.if_changed));
        let mut reboot = Vec::from_iter(actions.into_iter().filter_map(|action| match action {
            Action::Reboot(cause) => Some(cause.clone()),
            _ => None,
        }));
        let sysctl = |line: &str| line.split('=').next().map(String::from);
        let sysctls =
            |config: &Self| Vec::from_iter(config.value("SYSCTLS").lines().filter_map(sysctl));
        let kept = sysctls(self);
        reboot.extend(
            sysctls(old)
                .iter()
                .any(|key| !kept.contains(key))
                .then(|| "sysctls".into()),
        );

        let mut reinstall = Vec::new();
        for fact in self.new_words(old, "INSTALL_FACTS") {
            let name = fact.split('=').next().unwrap_or(fact);
            match self.value("BOOT") == "memory"
                && !["boot", "system", "partitions"].contains(&name)
            {
                true => reboot.push(name.into()),
                false => reinstall.push(name.into()),
            }
        }
        let packages = ["NEEDED_PACKAGES", "WANTED_PACKAGES"]
            .map(|list| self.new_words(old, list))
            .concat();
        if !packages.is_empty() {
            reinstall.push(format!("packages (unless it has {})", packages.join(" ")));
        }
        (reboot, reinstall)
    }

    fn value(&self, name: &str) -> &str {
        self.values.get(name).map_or("", String::as_str)
    }

    fn new_words(&self, old: &Self, list: &str) -> Vec<&str> {
        let is_new = |word: &&str| !old.value(list).split(' ').any(|known| known == *word);
        self.value(list).split_whitespace().filter(is_new).collect()
    }
}
