//! Which programs a node's configuration relies on, and so which packages it must have.

use crate::inventory::{
    Batch, Cluster, Directory, Filesystem, Init, Installer, Node, PamModule, Role, SubmitClient,
    System, TimeDaemon, fits_glob,
};

/// Whether the node gets its users from the head's LDAP service.
pub(super) fn uses_directory(cluster: &Cluster, node: &Node) -> bool {
    cluster.site.directory.is_some() && node.settings.config.directory != Some(false)
}

/// A package's name, without a version or an architecture.
pub fn plain_name(package: &str) -> &str {
    package.split(['=', ':', '/']).next().unwrap_or(package)
}

/// The packages that the site lists for the node, and for its image.
fn listed_packages<'a>(cluster: &'a Cluster, node: &'a Node) -> impl Iterator<Item = &'a str> {
    let system = cluster.system_of(node);
    let of_image = system.and_then(|system| match &system.installer {
        Installer::Image(image) => Some(&cluster.site.images.get(&image.name)?.packages),
        _ => None,
    });
    let listed = node.settings.packages.iter();
    (listed.chain(of_image.into_iter().flatten())).map(String::as_str)
}

/// Who says which packages bring a compute node its job daemon.
#[derive(Clone, Copy, PartialEq)]
enum DaemonSource<'a> {
    /// `batch.packages.compute`
    Declared(&'a [String]),
    /// The node's own `packages` have another packaging's.
    Listed,
    /// A kickstart's `post` or answer file may install it, and the distribution's would conflict.
    Unknown,
    Distribution,
}

fn daemon_source<'a>(cluster: &'a Cluster, node: &Node) -> Option<(&'a Batch, DaemonSource<'a>)> {
    let batch = cluster.site.batch.as_ref();
    let batch = batch.filter(|_| node.settings.role == Role::Compute)?;
    let daemon = &batch.kind.facts().daemon;
    let usual = daemon.packages.of(cluster.family_of(node).format);
    let mut names = listed_packages(cluster, node).map(plain_name);
    let listed = names.find(|name| (daemon.is_package)(name) || daemon.metapackages.contains(name));
    let may_bring_it = |system: &System| {
        let own = [&node.settings.post, &node.settings.answers, &system.answers];
        system.installer == Installer::Kickstart && own.iter().any(|it| it.is_some())
    };
    let source = match (&batch.packages.compute, listed) {
        (Some(declared), _) => DaemonSource::Declared(declared),
        (_, Some(name)) if !usual.contains(&name) => DaemonSource::Listed,
        (_, None) if !usual.is_empty() && cluster.system_of(node).is_some_and(may_bring_it) => {
            DaemonSource::Unknown
        }
        _ => DaemonSource::Distribution,
    };
    Some((batch, source))
}

/// Whether the node's job daemon comes from the distribution's packages.
pub fn gets_usual_daemon(cluster: &Cluster, node: &Node) -> bool {
    let format = cluster.family_of(node).format;
    daemon_source(cluster, node).is_some_and(|(batch, source)| {
        let usual = batch.kind.facts().daemon.packages.of(format);
        source == DaemonSource::Distribution && !usual.is_empty()
    })
}

/// Whether the node needs a job daemon, and nothing says where that comes from.
pub fn leaves_daemon_to_site(cluster: &Cluster, node: &Node) -> bool {
    daemon_source(cluster, node).is_some_and(|(_, source)| source == DaemonSource::Unknown)
}

/// The batch system's packages for a compute or login node.
pub fn batch_packages<'a>(cluster: &'a Cluster, node: &Node) -> Vec<&'a str> {
    let Some((batch, source)) = daemon_source(cluster, node) else {
        return client_packages(cluster, node);
    };
    let daemon = &batch.kind.facts().daemon;
    let mut packages = match source {
        DaemonSource::Declared([]) | DaemonSource::Unknown => return Vec::new(),
        DaemonSource::Declared(names) => Vec::from_iter(names.iter().map(String::as_str)),
        DaemonSource::Listed => Vec::new(),
        DaemonSource::Distribution => daemon.packages.of(cluster.family_of(node).format).to_vec(),
    };
    packages.extend_from_slice(daemon.helpers);
    packages
}

fn client_packages<'a>(cluster: &'a Cluster, node: &Node) -> Vec<&'a str> {
    let batch = cluster.site.batch.as_ref();
    let Some(batch) = batch.filter(|_| node.settings.role == Role::Login) else {
        return Vec::new();
    };
    let facts = batch.kind.facts();
    let mut packages = match (&batch.packages.login, &facts.client) {
        (Some(names), _) => Vec::from_iter(names.iter().map(String::as_str)),
        (None, Some(client)) => client.packages.of(cluster.family_of(node).format).to_vec(),
        (None, None) => Vec::new(),
    };
    if facts.uses_munge && !packages.is_empty() && !packages.contains(&"munge") {
        packages.push("munge");
    }
    packages
}

/// The batch system's commands, if this is a login node on which we set them up.
pub fn submit_client(cluster: &Cluster, node: &Node) -> Option<&'static SubmitClient> {
    let client = cluster.site.batch.as_ref()?.kind.facts().client.as_ref()?;
    let lists_munge = node.settings.packages.iter().any(|name| name == "munge");
    let has_it = || lists_munge || !client_packages(cluster, node).is_empty();
    (node.settings.role == Role::Login && has_it()).then_some(client)
}

/// Whether the PAM module, if the node needs one, is among packages that the site has named.
pub(super) fn brings_own_pam_module(cluster: &Cluster, node: &Node) -> bool {
    let source = daemon_source(cluster, node).map(|(_, source)| source);
    matches!(
        source,
        Some(DaemonSource::Declared(_) | DaemonSource::Listed)
    )
}

/// The PAM module that admits only those who have a job on the node, if it needs one.
pub fn job_login_module(cluster: &Cluster, node: &Node) -> Option<&'static PamModule> {
    let batch = cluster.site.batch.as_ref()?;
    let module = batch.kind.facts().pam.as_ref();
    module.filter(|_| batch.policy.login_needs_job && node.runs_jobs())
}

/// The packages without which the node's configuration cannot work.
pub fn needed_packages<'a>(cluster: &'a Cluster, node: &Node) -> Vec<&'a str> {
    let (config, family) = (&node.settings.config, cluster.family_of(node));
    let mut packages = Vec::new();
    if uses_directory(cluster, node) {
        packages.extend_from_slice(family.directory_packages);
        let upstream = cluster
            .site
            .directory
            .as_ref()
            .and_then(Directory::upstream);
        if upstream.is_some_and(|upstream| upstream.sudo.is_some()) {
            packages.extend_from_slice(family.directory_sudo_packages);
        }
    }
    packages.append(&mut client_packages(cluster, node));
    let mounts = |kind| (config.mounts.values()).any(|mount| mount.kind.starts_with(kind));
    let module = job_login_module(cluster, node).filter(|_| !brings_own_pam_module(cluster, node));
    packages.extend(module.map(|module| module.package.of(family.format)));
    packages.extend(mounts("nfs").then_some(family.nfs_package));
    packages.extend(mounts("cifs").then_some("cifs-utils"));
    packages.append(&mut storage_packages(cluster, node));
    packages.extend(config.timezone.as_ref().map(|_| "tzdata"));
    let purges = (config.scratch.as_ref()).is_some_and(|scratch| scratch.purge.is_some());
    if purges && family.init == Init::SysV {
        packages.extend(["tmpwatch", "cronie", "crontabs"]);
    }
    packages
}

/// The package with which the node restarts by kexec. One that lacks it goes through its firmware.
pub fn kexec_package(cluster: &Cluster, node: &Node) -> Option<&'static str> {
    cluster.uses_kexec(node).then_some("kexec-tools")
}

/// The packages with which the node starts and repairs its partitions. A distribution's own
/// installer adds them by itself.
pub(super) fn storage_packages(cluster: &Cluster, node: &Node) -> Vec<&'static str> {
    if cluster.system_of(node).and_then(System::native).is_some() {
        return Vec::new();
    }
    let partitions = node.settings.own_partitions();
    let needs = [
        ("mdadm", node.settings.raid().is_some()),
        ("lvm2", partitions.iter().any(|it| it.lvm.is_some())),
        (
            "xfsprogs",
            partitions.iter().any(|it| it.filesystem == Filesystem::Xfs),
        ),
    ];
    Vec::from_iter(
        needs
            .into_iter()
            .filter_map(|(name, is_needed)| is_needed.then_some(name)),
    )
}

/// The node's time daemon. `None` if it has no time server, or the site brings a daemon that we do
/// not set up.
pub fn time_daemon(cluster: &Cluster, node: &Node) -> Option<TimeDaemon> {
    cluster.network_of(node.address)?.ntp.first()?;
    let listed =
        |name: &str| listed_packages(cluster, node).any(|it| fits_glob(plain_name(it), name));
    match cluster.family_of(node).time_daemon {
        TimeDaemon::Ntpd => Some(TimeDaemon::Ntpd),
        _ if ["ntp", "ntpsec", "openntpd"].into_iter().any(listed) => None,
        _ if listed("chrony") => Some(TimeDaemon::Chrony),
        usual => Some(usual),
    }
}
