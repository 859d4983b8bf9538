//! The embedded templates, with a site's own laid over them.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};

use anyhow::{Context as _, Result};
use serde::Serialize;
use tera::{Context, Tera};

use super::filters;

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../templates/", $name, ".tera")))),*]
    };
}

const EMBEDDED: &[(&str, &str)] = embed![
    "slurm",
    "slurm-nodes",
    "slurm-submit",
    "slurm-gres",
    "slurm-cgroup",
    "slurm-topology",
    "qmgr",
    "maui",
    "ipxe",
    "ipxe-local",
    "pxelinux",
    "pxelinux-local",
    "grub",
    "grub-local",
    "yaboot",
    "slof",
    "kexec",
    "install",
    "diskless",
    "secrets",
    "report",
    "adopt",
    "new-key",
    "agent-files",
    "channel-settings",
    "node-settings",
    "disk-settings",
    "layout-settings",
    "local-partitions",
    "sssd.conf",
    "nslcd.conf",
    "ldap.conf",
    "apt-hosts",
    "apt-priorities",
    "apt-sources",
    "yum-repos",
];

macro_rules! embed_shell {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../templates/", $name)))),*]
    };
}

/// Plain shell, which the templates above include.
const SHELL: &[(&str, &str)] = embed_shell![
    "node/adopt.sh",
    "node/channel.sh",
    "node/close.sh",
    "node/configure.sh",
    "node/disk.sh",
    "node/diskless.sh",
    "node/http.sh",
    "node/identity.sh",
    "node/install.sh",
    "node/keep.sh",
    "node/kexec.sh",
    "node/layout.sh",
    "node/bls.sh",
    "node/leftovers.sh",
    "node/local.sh",
    "node/lvm.sh",
    "node/raid.sh",
    "node/boot-entry.sh",
    "node/initrd.sh",
    "node/kernels.sh",
    "node/update-boot-menu",
    "node/loader.sh",
    "node/low-ports.sh",
    "node/new-key.sh",
    "node/pre.sh",
    "node/probes.sh",
    "node/report.sh",
    "node/agent",
    "node/provision-agent.service",
    "node/provision-hello.service",
    "node/provision-report.service",
    "node/signed.sh",
    "node/slurmd.conf",
    "node/staging.sh",
    "node/swarm.sh",
    "node/tools.sh",
    "node/window.sh",
];

macro_rules! embed_answers {
    ($ending:literal: $($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../kickstart/", $name, $ending)))),*]
    };
}

const ANSWERS: &[(&str, &str)] = embed_answers![".tera":
    "autoinstall",
    "autoinstall-disk",
    "autoinstall-hooks",
    "autoinstall-system",
    "hooks",
    "hooks-window",
    "kickstart",
    "kickstart-address",
    "kickstart-disk",
    "kickstart-hooks",
    "kickstart-packages",
    "kickstart-rescue",
    "kickstart-system",
    "preseed",
    "preseed-disk",
    "preseed-hooks",
    "preseed-packages",
    "preseed-system",
];

const HOOKS: &[(&str, &str)] = embed_answers!["":
    "hooks/anaconda.sh",
    "hooks/debian.sh",
    "hooks/fedora12.py",
    "hooks/fedora12.sh",
    "hooks/head.sh",
    "hooks/keep.sh",
    "hooks/raid.sh",
    "hooks/redhat.sh",
    "hooks/rescue.sh",
    "hooks/signed.sh",
    "hooks/steps.sh",
    "hooks/survey.sh",
    "hooks/systemd.sh",
    "hooks/sysv.sh",
    "hooks/ubuntu.sh",
];

/// The prefix under which the embedded templates stay reachable, so that an override can include
/// or extend the one it replaces.
const BUILTIN: &str = "builtin/";

thread_local! {
    /// For [`Templates::involving_sites`].
    static MET_SITES: Cell<bool> = const { Cell::new(false) };
}

/// Every template of a site, parsed.
pub struct Templates {
    tera: Tera,
    /// The site's own, and those of ours that include any of them.
    with_sites_text: HashSet<String>,
}

impl Templates {
    /// Parses ours and the site's. `site` maps a name, without `.tera`, to its text.
    pub fn new(site: &BTreeMap<String, String>) -> Result<Self> {
        let mut texts = BTreeMap::new();
        for &(name, text) in EMBEDDED.iter().chain(SHELL).chain(ANSWERS).chain(HOOKS) {
            texts.insert(format!("{BUILTIN}{name}"), text);
            texts.insert(name.to_owned(), text);
        }
        texts.extend(site.iter().map(|(name, text)| (name.clone(), &**text)));
        let with_sites_text = with_includers(site.keys().cloned().collect(), &texts);
        let mut tera = Tera::new();
        filters::register(&mut tera);
        tera.add_raw_templates(texts)
            .context("a template is not valid")?;
        Ok(Self {
            tera,
            with_sites_text,
        })
    }

    pub fn is_embedded(name: &str) -> bool {
        (EMBEDDED.iter().chain(ANSWERS)).any(|&(embedded, _)| embedded == name)
    }

    pub fn render(&self, name: &str, variables: &impl Serialize) -> Result<String> {
        if self.with_sites_text.contains(name) {
            MET_SITES.set(true);
        }
        Context::from_serialize(variables)
            .and_then(|context| self.tera.render(name, &context))
            .with_context(|| format!("cannot render the template `{name}`"))
    }

    /// Does `work`, and says whether a site's template had a part in anything that it rendered.
    pub fn involving_sites<T>(work: impl FnOnce() -> T) -> (T, bool) {
        MET_SITES.set(false);
        (work(), MET_SITES.get())
    }
}

/// Adds the templates that include any of `names`, however indirectly.
fn with_includers(mut names: HashSet<String>, texts: &BTreeMap<String, &str>) -> HashSet<String> {
    let mut unseen = Vec::from_iter(names.iter().cloned());
    while let Some(name) = unseen.pop() {
        // Ours name each other in no other way.
        let quoted = format!("\"{name}\"");
        for (includer, text) in texts {
            if text.contains(&quoted) && names.insert(includer.clone()) {
                unseen.push(includer.clone());
            }
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_templates_name_each_other_only_in_double_quotes() {
        for (name, text) in EMBEDDED.iter().chain(SHELL).chain(ANSWERS).chain(HOOKS) {
            for tag in text.split("{%").skip(1) {
                let mut words = tag.trim_start_matches('-').split_whitespace();
                if let Some("include" | "extends") = words.next() {
                    assert!(words.next().unwrap().starts_with('"'), "{name}");
                }
            }
        }
    }
}
