//! The embedded templates, with a site's own laid over them.

use std::collections::BTreeMap;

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

/// Every template of a site, parsed.
pub struct Templates(Tera);

impl Templates {
    /// Parses ours and the site's. `site` maps a name, without `.tera`, to its text.
    pub fn new(site: &BTreeMap<String, String>) -> Result<Self> {
        let mut texts = BTreeMap::new();
        for &(name, text) in EMBEDDED.iter().chain(SHELL).chain(ANSWERS).chain(HOOKS) {
            texts.insert(format!("{BUILTIN}{name}"), text);
            texts.insert(name.to_owned(), text);
        }
        texts.extend(site.iter().map(|(name, text)| (name.clone(), &**text)));
        let mut tera = Tera::new();
        filters::register(&mut tera);
        tera.add_raw_templates(texts)
            .context("a template is not valid")?;
        Ok(Self(tera))
    }

    pub fn is_embedded(name: &str) -> bool {
        (EMBEDDED.iter().chain(ANSWERS)).any(|&(embedded, _)| embedded == name)
    }

    pub fn render(&self, name: &str, variables: &impl Serialize) -> Result<String> {
        Context::from_serialize(variables)
            .and_then(|context| self.0.render(name, &context))
            .with_context(|| format!("cannot render the template `{name}`"))
    }
}
