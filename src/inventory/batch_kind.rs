//! The kinds of batch system, and all that the inventory, images and nodes must know of each.
//! What the head does with one is in its folder below `batch/`.

use super::words::word_enum;
use super::{ByFormat, Controller, Mismatch, slurm_version};

word_enum! {
    /// `batch.type`: which batch system the site runs.
    pub enum BatchKind {
        Slurm = "slurm",
        Torque = "torque",
    }
}

impl BatchKind {
    pub fn facts(self) -> &'static BatchFacts {
        match self {
            Self::Slurm => &SLURM,
            Self::Torque => &TORQUE,
        }
    }
}

/// One kind of batch system: its defaults in the inventory, and what it needs on nodes.
pub struct BatchFacts {
    /// Its name in messages.
    pub title: &'static str,
    /// The default of `batch.port`.
    pub port: u16,
    /// The default of `batch.config`.
    pub config: &'static str,
    /// The default of `batch.config` with `manage: all`.
    pub whole_config: &'static str,
    /// The default of `batch.reload`.
    pub reload: &'static str,
    /// Whether its nodes get `batch.munge_key`.
    pub uses_munge: bool,
    /// The account that its nodes get until the controller has named its own, if they need one.
    pub user: Option<&'static str>,
    /// Where a package may leave a sample configuration, which its commands would prefer.
    pub sample_config: Option<&'static str>,
    /// Why a node of one version cannot talk to a controller of another, if that is known.
    pub mismatch: fn(node: &str, controller: &str) -> Option<Mismatch>,
    pub daemon: JobDaemon,
    /// What a login node needs to submit jobs, if we set that up.
    pub client: Option<SubmitClient>,
    /// The PAM module behind `login: own-job`.
    pub pam: Option<PamModule>,
}

/// The daemon that runs jobs on a compute node.
pub struct JobDaemon {
    /// The name of its program and its service.
    pub name: &'static str,
    /// The distribution's packages for it. With none, the site lists its own.
    pub packages: ByFormat<&'static [&'static str]>,
    /// What it needs beside those, whoever packaged it.
    pub helpers: &'static [&'static str],
    /// Whether a package of this name holds it, in any packaging.
    pub is_package: fn(&str) -> bool,
    /// The packages that hold nothing, and depend on one that does.
    pub metapackages: &'static [&'static str],
    /// The folders that it gets until the controller has named its own.
    pub folders: &'static [&'static str],
    /// Shell that prints the launch fields of a report.
    pub launch_test: Option<&'static str>,
    /// Whether jobs outlive its restart. If not, a change to its files waits for a reboot.
    pub restarts_safely: bool,
    /// The package without which our configuration does not turn the service on.
    pub service_package: &'static str,
    /// A variable that is set to `yes` for the node's configuration script.
    pub script_flag: Option<&'static str>,
    /// The files that make it join its server.
    pub files: fn(&JoiningNode) -> Vec<DaemonFile>,
}

/// A compute node, and the server that it is to join.
pub struct JoiningNode<'a> {
    pub name: &'a str,
    pub server: &'a str,
    pub port: u16,
    /// Each controller's `ADDRESS:PORT`, with commas between them.
    pub controllers: &'a str,
    /// What the controller said of itself, if it has ever answered.
    pub controller: Option<&'a Controller>,
    /// The folders that its daemon needs.
    pub folders: &'a [String],
    /// Where its distribution keeps the options of daemons.
    pub options_folder: &'a str,
    /// The mount points of the file systems that it has from other machines.
    pub shared_mounts: Vec<&'a str>,
}

/// A file of a [`JobDaemon`].
pub struct DaemonFile {
    pub path: String,
    pub text: String,
    /// Whether the text is the whole file. If not, it goes before the lines that others wrote.
    pub is_whole: bool,
    /// Whether the daemon must be restarted after a change.
    pub needs_restart: bool,
}

/// The commands that submit jobs.
pub struct SubmitClient {
    /// Their packages. Where none is known, a login node is set up only if it lists `munge`.
    pub packages: ByFormat<&'static [&'static str]>,
    /// Whether a package of this name holds them, in any packaging.
    pub is_package: fn(&str) -> bool,
    /// The variable that gives them each controller's `ADDRESS:PORT`.
    pub server_variable: &'static str,
}

/// A PAM module that knows whose jobs run on a node.
pub struct PamModule {
    pub name: &'static str,
    pub package: ByFormat<&'static str>,
    /// Whether a distribution's SELinux policy is known to get in its way.
    pub selinux_blocks_it: bool,
}

const SLURM: BatchFacts = BatchFacts {
    title: "Slurm",
    port: 6817,
    config: "/etc/slurm/provision-nodes.conf",
    whole_config: "/etc/slurm/slurm.conf",
    reload: "systemctl restart slurmctld",
    uses_munge: true,
    user: Some("slurm"),
    sample_config: Some("/etc/slurm/slurm.conf"),
    mismatch: slurm_version::mismatch,
    daemon: JobDaemon {
        name: "slurmd",
        packages: ByFormat {
            deb: &["slurmd", "slurm-client"],
            rpm: &["slurm-slurmd"],
        },
        // With cgroup v2, slurmd asks systemd for a scope over D-Bus.
        helpers: &["munge", "dbus"],
        is_package: slurm_version::is_daemon_package,
        metapackages: &["ohpc-slurm-client"],
        folders: &["/var/lib/slurm/slurmd"],
        launch_test: Some(include_str!("../../templates/node/slurm-launch.sh")),
        restarts_safely: true,
        service_package: "slurmd",
        script_flag: None,
        files: slurmd_files,
    },
    client: Some(SubmitClient {
        packages: ByFormat {
            deb: &["slurm-client"],
            rpm: &[],
        },
        is_package: slurm_version::is_client_package,
        server_variable: "SLURM_CONF_SERVER",
    }),
    pam: Some(PamModule {
        name: "pam_slurm_adopt",
        package: ByFormat {
            deb: "libpam-slurm-adopt",
            rpm: "slurm-pam_slurm",
        },
        selinux_blocks_it: true,
    }),
};

/// slurmd fetches the rest of its configuration from the controller.
fn slurmd_files(node: &JoiningNode) -> Vec<DaemonFile> {
    let (controllers, name) = (node.controllers, node.name);
    let path = format!("{}/slurmd", node.options_folder);
    let mut options = format!("SLURMD_OPTIONS=\"--conf-server {controllers} -N {name}\"\n");
    if let Some(controller) = node.controller {
        // Before 23.11, a reconfigure does not make slurmd load other plugins.
        options += &format!(
            "# slurmd is restarted when these change: {}\n",
            controller.plugins
        );
    }
    // Units differ in which options file they read, and a folder below /run is gone after a boot.
    let mut unit = format!("[Service]\nEnvironmentFile=-{path}\n");
    if !node.folders.is_empty() {
        unit += &format!("ExecStartPre=-/bin/mkdir -p {}\n", node.folders.join(" "));
    }
    vec![
        DaemonFile {
            path,
            text: options,
            is_whole: true,
            needs_restart: true,
        },
        DaemonFile {
            path: "/etc/systemd/system/slurmd.service.d/10-provision.conf".into(),
            text: unit,
            is_whole: true,
            needs_restart: false,
        },
    ]
}

/// The port that Torque's programs use unless they are told another.
pub const TORQUE_PORT: u16 = 15001;

const TORQUE: BatchFacts = BatchFacts {
    title: "Torque",
    port: TORQUE_PORT,
    config: "/var/spool/maui/maui.cfg",
    whole_config: "/var/spool/maui/maui.cfg",
    reload: "service maui restart",
    uses_munge: false,
    user: None,
    sample_config: None,
    mismatch: |_, _| None,
    daemon: JobDaemon {
        name: "pbs_mom",
        packages: ByFormat { deb: &[], rpm: &[] },
        helpers: &[],
        is_package: |_| false,
        metapackages: &[],
        folders: &[],
        launch_test: None,
        restarts_safely: false,
        service_package: "torque-mom",
        script_flag: Some("NEEDS_MOM"),
        files: mom_files,
    },
    client: None,
    pam: Some(PamModule {
        name: "pam_pbssimpleauth",
        package: ByFormat {
            deb: "torque-pam",
            rpm: "torque-pam",
        },
        selinux_blocks_it: false,
    }),
};

/// `templates/node/config/torque.sh` moves these to where the node's package has its home.
fn mom_files(node: &JoiningNode) -> Vec<DaemonFile> {
    let server = match node.port {
        TORQUE_PORT => node.server.to_owned(),
        port => format!("{}:{port}", node.server),
    };
    let mut settings = format!("$pbsserver {server}\n");
    if node.port != TORQUE_PORT {
        // 2.5 looks the server up with its port, and would then refuse its jobs.
        settings += &format!("$pbsclient {}\n", node.server);
    }
    for point in &node.shared_mounts {
        // Without this, the MOM returns a job's output by scp, for which the user needs a key.
        settings += &format!("$usecp *:{point} {point}\n");
    }
    vec![
        DaemonFile {
            path: "/var/spool/torque/server_name".into(),
            text: format!("{server}\n"),
            is_whole: true,
            needs_restart: true,
        },
        DaemonFile {
            path: "/var/spool/torque/mom_priv/config".into(),
            text: settings,
            is_whole: false,
            needs_restart: true,
        },
    ]
}
