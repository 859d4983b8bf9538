//! A node's configuration: its files and services, and the one script that applies them at an
//! install and on the running node. To put something on nodes, add it in `system.rs`.

mod accounts;
mod batch;
mod configuration;
mod file;
mod identity;
mod login;
mod network;
mod outline;
mod scratch;
mod script;
mod source;
mod system;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
pub use configuration::Configuration;
use file::lines;
pub use file::{Action, File, Kind};
pub use script::Script;
use secrecy::ExposeSecret;
use source::Source;

use super::subject::MASK;
use super::{Disclosure, Subject, Templates};
use crate::inventory::{DeclaredFile, FileSource, without_low_ports};

/// The limit on a node's files, all of which its shell holds in memory.
const MAX_BYTES: usize = 16 << 20;

impl Subject<'_> {
    /// The node's whole configuration. It is the same inside a boot window and outside one.
    pub fn configuration(
        &self,
        templates: &Templates,
        disclosure: Disclosure,
    ) -> Result<Configuration> {
        let source = self.source(templates)?;
        let mut config = Configuration::default();
        system::add_declared(&mut config, &source);
        system::add_derived(&mut config, &source);
        // One that cannot be read stops an install, and need hold up nothing on a running node.
        if let (Disclosure::Secrets { .. }, Ok(Some(hash))) =
            (disclosure, self.root_hash(disclosure))
        {
            system::add_root_password(&mut config, &hash);
        }
        batch::add_daemon(&mut config, &source);
        network::add(&mut config, &source);
        accounts::add_admins(&mut config, &self.admin_keys(disclosure)?);
        accounts::add_users(&mut config, &source)?;
        identity::add_ssh(&mut config, &source, self)?;
        batch::add_client(&mut config, &source);
        let mut config = add_sites_own(config, &source, disclosure)?;
        login::add(&mut config, &source);
        Ok(config)
    }

    /// The configuration of an adopted node: what its profile spells out. Its network, names, time,
    /// users, loader and batch system stay as another tool set them up.
    pub fn declared_configuration(
        &self,
        templates: &Templates,
        disclosure: Disclosure,
    ) -> Result<Configuration> {
        let source = self.source(templates)?;
        let mut config = Configuration::default();
        let unused = "INSTALL_FACTS NEEDED_PACKAGES WANTED_PACKAGES KERNEL_ARGS OTHER_PORTS";
        for name in unused.split(' ') {
            config.set(name, "");
        }
        config.set("BOOT_MAC", "unknown");
        system::add_declared(&mut config, &source);
        accounts::add_admins(&mut config, &self.admin_keys(disclosure)?);
        let mut config = add_sites_own(config, &source, disclosure)?;
        login::add_declared(&mut config, &source);
        Ok(config)
    }

    fn source<'a>(&'a self, templates: &'a Templates) -> Result<Source<'a>> {
        Ok(Source {
            cluster: self.cluster,
            node: self.node,
            family: self.cluster.family_of(self.node),
            variables: self.variables()?,
            controller: self.controller.as_deref(),
            templates,
        })
    }
}

/// Adds the site's `files` and `services`. They come last, since they replace ours.
fn add_sites_own(
    mut config: Configuration,
    source: &Source,
    disclosure: Disclosure,
) -> Result<Configuration> {
    let declared = &source.node.settings.config;
    for (path, file) in &declared.files {
        let file = site_file(path, file, source, disclosure);
        config.add(path, file.with_context(|| format!("cannot make {path}"))?);
    }
    identity::keep_certificates(&mut config);
    for (name, &runs) in &declared.services {
        let name = name.strip_suffix(".service").unwrap_or(name);
        config.services.insert(name.into(), (runs, None));
    }
    let size: usize = config.files.values().map(|file| file.text.len()).sum();
    ensure!(
        size <= MAX_BYTES,
        "its `files` pass the limit of {} MiB; put large ones in a package",
        MAX_BYTES >> 20
    );
    Ok(config)
}

fn site_file(
    path: &str,
    declared: &DeclaredFile,
    source: &Source,
    disclosure: Disclosure,
) -> Result<File> {
    let mut file = match (&declared.source, disclosure) {
        (FileSource::Text(text), _) if text.is_empty() || text.ends_with('\n') => File::new(text),
        // Cron, for one, ignores a last line that does not end.
        (FileSource::Text(text), _) => File::new(format!("{text}\n")),
        (FileSource::Template(name), _) => {
            let text = source.templates.render(name, &source.variables)?;
            ensure!(!text.contains('\0'), "the template `{name}` is not text");
            File::new(text)
        }
        (FileSource::Secret(secret), Disclosure::Secrets { .. }) => {
            let encoded = BASE64_STANDARD.encode(secret.read_bytes()?.expose_secret());
            File::of_kind(Kind::Base64, encoded)
        }
        (FileSource::Secret(_), _) => File::new(format!("{MASK}\n")),
    };
    if file.kind == Kind::Whole {
        file.text = without_low_ports(path, file.text);
    }
    file = (file.mode(&declared.mode)).owner(&declared.owner, &declared.group);
    for service in &declared.restart {
        file = file.restarts(service);
    }
    Ok(match declared.reboot {
        true => file.then(Action::Reboot(path.into())),
        false => file,
    })
}
