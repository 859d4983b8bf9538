//! The files that a node is served, and what goes into each.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;

use super::config::submits_to_slurm;
use super::variables::{ImageVariables, SecretVariables, Variables};
use super::{Booting, Ssh, Templates};
use crate::inventory::{BatchKind, Boot, Cluster, Installer, Node, System};
use crate::text::without_bom;

pub(super) const MASK: &str = "********";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Document {
    Ipxe,
    IpxeLocal,
    Pxelinux,
    PxelinuxLocal,
    Grub,
    GrubLocal,
    Yaboot,
    Slof,
    Install,
    Diskless,
    Kickstart,
    Preseed,
    Autoinstall,
    Hooks,
    Config,
    Secrets,
    Report,
    Sssd,
    Nslcd,
    Adopt,
}

impl Document {
    /// Its name for `provision render`, and its template's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ipxe => "ipxe",
            Self::IpxeLocal => "ipxe-local",
            Self::Pxelinux => "pxelinux",
            Self::PxelinuxLocal => "pxelinux-local",
            Self::Grub => "grub",
            Self::GrubLocal => "grub-local",
            Self::Yaboot => "yaboot",
            Self::Slof => "slof",
            Self::Install => "install",
            Self::Diskless => "diskless",
            Self::Kickstart => "kickstart",
            Self::Preseed => "preseed",
            Self::Autoinstall => "autoinstall",
            Self::Hooks => "hooks",
            Self::Config => "config",
            Self::Secrets => "secrets",
            Self::Report => "report",
            Self::Sssd => "sssd.conf",
            Self::Nslcd => "nslcd.conf",
            Self::Adopt => "adopt",
        }
    }

    /// The answer file, if the system has an installer of its own.
    pub fn answers_of(system: &System) -> Option<Self> {
        match system.installer {
            Installer::Image(_) => None,
            Installer::Kickstart => Some(Self::Kickstart),
            Installer::Preseed => Some(Self::Preseed),
            Installer::Autoinstall => Some(Self::Autoinstall),
        }
    }

    pub fn is_answers(self) -> bool {
        matches!(self, Self::Kickstart | Self::Preseed | Self::Autoinstall)
    }

    /// Everything that `node` can be served, or why we cannot boot it.
    pub fn all_for(cluster: &Cluster, node: &Node) -> Result<Vec<Self>> {
        let system = cluster.system_of(node).context("it has no `system`")?;
        let script = match node.settings.boot {
            Boot::Disk => Self::Install,
            Boot::Memory => Self::Diskless,
            Boot::External => bail!("it has `boot: external`"),
        };
        let mut loaders = vec![
            Self::Ipxe,
            Self::IpxeLocal,
            Self::Pxelinux,
            Self::PxelinuxLocal,
            Self::Grub,
            Self::GrubLocal,
            Self::Yaboot,
        ];
        loaders.extend(system.arch.is_power().then_some(Self::Slof));
        let scripts =
            Self::answers_of(system).map_or(vec![script], |answers| vec![answers, Self::Hooks]);
        let always = [Self::Config, Self::Secrets, Self::Report];
        let mut documents = [&loaders[..], &scripts, &always].concat();
        if cluster.site.directory.is_some() {
            documents.extend([Self::Sssd, Self::Nslcd]);
        }
        Ok(documents)
    }
}

/// How much of what lies outside the inventory a rendering reads.
#[derive(Clone, Copy)]
pub enum Disclosure<'a> {
    /// Nothing, so that an inventory can be checked anywhere.
    Placeholders,
    /// Those public keys that are on this machine.
    Preview,
    /// Public keys, but no secret.
    Masked,
    Secrets {
        node_key: &'a str,
    },
}

/// One node, about to be served.
pub struct Subject<'a> {
    pub cluster: &'a Cluster,
    pub node: &'a Node,
    pub window: Option<Booting<'a>>,
    /// The cluster CA's certificate. Without it, templates get a marked stand-in.
    pub ca: Option<Arc<String>>,
    /// Likewise.
    pub ssh: Option<Ssh<'a>>,
}

impl<'a> Subject<'a> {
    /// With marked stand-ins for the window's token and, unless one is given, the image.
    pub fn preview(cluster: &'a Cluster, node: &'a Node, image: Option<ImageVariables>) -> Self {
        let image = image.unwrap_or_else(|| ImageVariables {
            name: "IMAGE-NOT-BUILT".into(),
            hash: "IMAGE-HASH".into(),
            root_sha256: "ROOT-SHA256".into(),
            root_size: 0,
        });
        let native = cluster.system_of(node).and_then(|system| system.native());
        let image = native.is_none().then_some(image);
        let window = Some(Booting {
            token: "TOKEN",
            id: image
                .as_ref()
                .map_or("INSTALLER-HASH", |image| &image.hash)
                .into(),
            image,
            mac: None,
            one_off: None,
        });
        Self {
            cluster,
            node,
            window,
            ca: None,
            ssh: None,
        }
    }

    pub fn render(
        &self,
        templates: &Templates,
        document: Document,
        disclosure: Disclosure,
    ) -> Result<String> {
        if document == Document::Config {
            return Ok(self.configuration(templates, disclosure)?.script().text);
        }
        let mut variables = self.variables()?;
        // These are served outside windows, so a check must not offer them a window's variables.
        let windowless = [
            Document::IpxeLocal,
            Document::PxelinuxLocal,
            Document::GrubLocal,
            Document::Report,
            Document::Sssd,
            Document::Nslcd,
            Document::Adopt,
        ];
        if let Some(window) = &self.window
            && !windowless.contains(&document)
        {
            variables = variables.booting(window);
        }
        match document {
            _ if document.is_answers() => {
                variables.admin_keys = Some(self.admin_keys(disclosure)?);
                // Any user of the node may fetch this file, so it gets a hash that matches no
                // password. The real one is read so that a bad one stops the install before the erase.
                variables.root_password_hash = self.root_hash(disclosure)?.map(|_| MASK.into());
                let system = self.cluster.system_of(self.node);
                let own = self
                    .node
                    .settings
                    .answers
                    .as_ref()
                    .or(system.and_then(|system| system.answers.as_ref()));
                if let Some(own) = own {
                    return templates.render(own, &variables);
                }
            }
            Document::Install | Document::Diskless | Document::Hooks => {
                variables.admin_keys = Some(self.admin_keys(disclosure)?);
            }
            Document::Secrets => {
                let ssh = self.ssh_variables()?;
                let uses_batch = variables.runs_jobs() || submits_to_slurm(self.cluster, self.node);
                let mut secrets = self.secrets(uses_batch, disclosure)?;
                secrets.host_keys = self.private_host_keys(&ssh, disclosure)?;
                (variables.ssh, variables.secrets) = (Some(ssh), Some(secrets));
            }
            _ => {}
        }
        templates.render(document.name(), &variables)
    }

    /// Those that every template gets.
    pub(super) fn variables(&self) -> Result<Variables<'_>> {
        let mut variables = Variables::new(self.cluster, self.node)?;
        if let (Some(directory), Some(ca)) = (&mut variables.directory, &self.ca) {
            directory.ca = ca;
        }
        Ok(variables)
    }

    pub(super) fn admin_keys(&self, disclosure: Disclosure) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        for path in &self.node.settings.admin_keys {
            match disclosure {
                Disclosure::Placeholders => keys.push("ADMIN-KEY".into()),
                Disclosure::Preview if !path.exists() => keys.push("ADMIN-KEY-NOT-FOUND".into()),
                _ => keys.extend(public_keys(path)?),
            }
        }
        Ok(keys)
    }

    fn secrets(&self, uses_batch: bool, disclosure: Disclosure) -> Result<SecretVariables> {
        let batch = self.cluster.site.batch.as_ref();
        let batch = batch.filter(|batch| uses_batch && batch.kind == BatchKind::Slurm);
        let munge_key = batch.map(|batch| &batch.munge_key);
        let root_password_hash = self.root_hash(disclosure)?;
        let Disclosure::Secrets { node_key } = disclosure else {
            return Ok(SecretVariables {
                node_key: MASK.into(),
                host_keys: Vec::new(),
                munge_key: munge_key.map(|_| MASK.into()),
                root_password_hash,
            });
        };
        let munge_key = munge_key.map(|key| key.read_bytes()).transpose()?;
        Ok(SecretVariables {
            node_key: node_key.into(),
            host_keys: Vec::new(),
            munge_key: munge_key.map(|key| BASE64_STANDARD.encode(key.expose_secret())),
            root_password_hash,
        })
    }

    /// Of characters that need no quoting in /etc/shadow.
    pub(super) fn root_hash(&self, disclosure: Disclosure) -> Result<Option<String>> {
        let secret = self.node.settings.root_password_hash.as_ref();
        let (Some(secret), Disclosure::Secrets { .. }) = (secret, disclosure) else {
            return Ok(secret.map(|_| MASK.into()));
        };
        let hash = secret.read_text()?.expose_secret().trim().to_owned();
        let plain = |c: char| c.is_ascii_alphanumeric() || "$./=,+-_*!".contains(c);
        ensure!(
            !hash.is_empty() && hash.chars().all(plain),
            "`root_password_hash` must be one hash, as `openssl passwd -6` prints it"
        );
        Ok(Some(hash))
    }
}

fn public_keys(path: &Path) -> Result<Vec<String>> {
    let read = || anyhow::Ok(String::from_utf8(crate::stall::read(path)?)?);
    let text = read().with_context(|| format!("cannot read the admin key {}", path.display()))?;
    ensure!(
        !text.contains("PRIVATE KEY"),
        "{} is a private key; give `admin_keys` the .pub file",
        path.display()
    );
    let lines = without_bom(&text).lines().map(str::trim);
    let keys = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    Ok(keys.map(String::from).collect())
}
