//! The files that a node is served, and what goes into each.

use anyhow::{Context, Result, bail};

use super::packages::submit_client;
use super::subject::MASK;
use super::{Disclosure, Subject, Templates};
use crate::inventory::{Boot, Channel, Cluster, Installer, Node, System};

/// A file that a node can be served.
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
    /// The kernel command line of a netboot by kexec.
    Kexec,
    Install,
    Diskless,
    Kickstart,
    /// What makes Anaconda a rescue system.
    KickstartRescue,
    Preseed,
    Autoinstall,
    Hooks,
    Config,
    Secrets,
    Report,
    Sssd,
    Nslcd,
    Adopt,
    /// What changes a running node's key, and takes it out of the clear.
    NewKey,
}

impl Document {
    /// Whether it tells the node of its repos.
    pub fn names_repos(self) -> bool {
        use Document::{Autoinstall, Diskless, Hooks, Install, Kickstart, Preseed};
        matches!(
            self,
            Install | Diskless | Kickstart | Preseed | Autoinstall | Hooks
        )
    }

    /// Whether it may set up the signed channel, for a node whose system suggests `channel`.
    pub fn may_sign(self, channel: Channel) -> bool {
        match self {
            Self::Adopt | Self::NewKey => true,
            Self::Kickstart | Self::KickstartRescue | Self::Hooks => channel == Channel::Signed,
            _ => false,
        }
    }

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
            Self::Kexec => "kexec",
            Self::Install => "install",
            Self::Diskless => "diskless",
            Self::Kickstart => "kickstart",
            Self::KickstartRescue => "kickstart-rescue",
            Self::Preseed => "preseed",
            Self::Autoinstall => "autoinstall",
            Self::Hooks => "hooks",
            Self::Config => "config",
            Self::Secrets => "secrets",
            Self::Report => "report",
            Self::Sssd => "sssd.conf",
            Self::Nslcd => "nslcd.conf",
            Self::Adopt => "adopt",
            Self::NewKey => "new-key",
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
        let kexecs = cluster.uses_kexec(node) && Self::answers_of(system).is_none();
        loaders.extend(kexecs.then_some(Self::Kexec));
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

impl Subject<'_> {
    /// Renders one of the node's files.
    pub fn render(
        &self,
        templates: &Templates,
        document: Document,
        disclosure: Disclosure,
    ) -> Result<String> {
        if document == Document::Config {
            return Ok(self.configuration(templates, disclosure)?.script().text());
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
            Document::NewKey,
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
            Document::PxelinuxLocal => variables.installed = Some(self.is_installed),
            Document::KickstartRescue => {
                variables.admin_keys = Some(self.admin_keys(disclosure)?);
                variables.ssh = Some(self.ssh_variables()?);
            }
            Document::Secrets => {
                let ssh = self.ssh_variables()?;
                let uses_batch =
                    variables.runs_jobs() || submit_client(self.cluster, self.node).is_some();
                let mut secrets = self.secrets(uses_batch, disclosure)?;
                secrets.host_keys = self.private_host_keys(&ssh, disclosure)?;
                (variables.ssh, variables.secrets) = (Some(ssh), Some(secrets));
            }
            _ => {}
        }
        templates.render(document.name(), &variables)
    }
}
