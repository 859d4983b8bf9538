//! Which programs a node's configuration relies on, and so which packages it must have.

use crate::inventory::{Cluster, Init, Installer, Node, PamModule, Role, SubmitClient, TimeDaemon};

/// Whether the node gets its users from the head's LDAP service.
pub(super) fn uses_directory(cluster: &Cluster, node: &Node) -> bool {
    cluster.site.directory.is_some() && node.settings.config.directory != Some(false)
}

/// The batch system's commands, if this is a login node on which we set them up.
pub(super) fn submit_client(cluster: &Cluster, node: &Node) -> Option<&'static SubmitClient> {
    let client = cluster.site.batch.as_ref()?.kind.facts().client.as_ref()?;
    let lists_munge = node.settings.packages.iter().any(|name| name == "munge");
    let is_known = || {
        !client
            .packages
            .of(cluster.family_of(node).format)
            .is_empty()
    };
    (node.settings.role == Role::Login && (lists_munge || is_known())).then_some(client)
}

/// The PAM module that admits only those who have a job on the node, if it needs one.
pub(super) fn job_login_module(cluster: &Cluster, node: &Node) -> Option<&'static PamModule> {
    let batch = cluster.site.batch.as_ref()?;
    let module = batch.kind.facts().pam.as_ref();
    module.filter(|_| batch.policy.login_needs_job && node.runs_jobs())
}

/// The packages without which the node's configuration cannot work.
pub fn needed_packages(cluster: &Cluster, node: &Node) -> Vec<&'static str> {
    let (config, family) = (&node.settings.config, cluster.family_of(node));
    let mut packages = Vec::new();
    if uses_directory(cluster, node) {
        packages.extend_from_slice(family.directory_packages);
    }
    if let Some(client) = submit_client(cluster, node) {
        packages.extend_from_slice(client.packages.of(family.format));
    }
    let mounts = |kind| (config.mounts.values()).any(|mount| mount.kind.starts_with(kind));
    packages.extend(job_login_module(cluster, node).map(|module| module.package.of(family.format)));
    packages.extend(mounts("nfs").then_some(family.nfs_package));
    packages.extend(mounts("cifs").then_some("cifs-utils"));
    packages.extend(config.timezone.as_ref().map(|_| "tzdata"));
    let purges = (config.scratch.as_ref()).is_some_and(|scratch| scratch.purge.is_some());
    if purges && family.init == Init::SysV {
        packages.extend(["tmpwatch", "cronie", "crontabs"]);
    }
    packages
}

/// The node's time daemon. `None` if it has no time server, or the site brings a daemon that we do
/// not set up.
pub fn time_daemon(cluster: &Cluster, node: &Node) -> Option<TimeDaemon> {
    cluster.network_of(node.address)?.ntp.first()?;
    let system = cluster.system_of(node);
    let of_image = system.and_then(|system| match &system.installer {
        Installer::Image(image) => Some(&cluster.site.images.get(&image.name)?.packages),
        _ => None,
    });
    let listed = |name: &str| {
        let mut packages = node
            .settings
            .packages
            .iter()
            .chain(of_image.into_iter().flatten());
        packages.any(|package| package == name)
    };
    match cluster.family_of(node).time_daemon {
        TimeDaemon::Ntpd => Some(TimeDaemon::Ntpd),
        _ if ["ntp", "ntpsec", "openntpd"].into_iter().any(listed) => None,
        _ if listed("chrony") => Some(TimeDaemon::Chrony),
        usual => Some(usual),
    }
}
