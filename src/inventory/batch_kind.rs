//! The kinds of batch system, and all that the inventory, images and nodes must know of each.
//! What the head does with one is in its folder below `batch/`.

use std::net::Ipv4Addr;

use super::ByFormat;
use super::words::word_enum;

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
    /// The packages that an image gets for it. With none, the site lists its own.
    pub packages: ByFormat<&'static [&'static str]>,
    /// Whether jobs outlive its restart. If not, a change to its files waits for a reboot.
    pub restarts_safely: bool,
    /// Its package, if it is our configuration that turns the service on.
    pub service_package: Option<&'static str>,
    /// A variable that is set to `yes` for the node's configuration script.
    pub script_flag: Option<&'static str>,
    /// The files that make it join its server.
    pub files: fn(&JoiningNode) -> Vec<DaemonFile>,
}

/// A compute node, and the server that it is to join.
pub struct JoiningNode<'a> {
    pub name: &'a str,
    pub server: &'a str,
    pub address: Ipv4Addr,
    pub port: u16,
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
}

/// The commands that submit jobs.
pub struct SubmitClient {
    /// Their packages. Where none is known, a login node is set up only if it lists `munge`.
    pub packages: ByFormat<&'static [&'static str]>,
    /// The variable that gives them the controller's `ADDRESS:PORT`.
    pub server_variable: &'static str,
}

/// A PAM module that knows whose jobs run on a node.
pub struct PamModule {
    pub name: &'static str,
    pub package: ByFormat<&'static str>,
}

const SLURM: BatchFacts = BatchFacts {
    title: "Slurm",
    port: 6817,
    config: "/etc/slurm/provision-nodes.conf",
    whole_config: "/etc/slurm/slurm.conf",
    reload: "systemctl restart slurmctld",
    uses_munge: true,
    daemon: JobDaemon {
        name: "slurmd",
        packages: ByFormat {
            deb: &["slurmd", "slurm-client", "munge"],
            rpm: &["slurm-slurmd", "munge"],
        },
        restarts_safely: true,
        service_package: None,
        script_flag: None,
        files: slurmd_files,
    },
    client: Some(SubmitClient {
        packages: ByFormat {
            deb: &["slurm-client", "munge"],
            rpm: &[],
        },
        server_variable: "SLURM_CONF_SERVER",
    }),
    pam: Some(PamModule {
        name: "pam_slurm_adopt",
        package: ByFormat {
            deb: "libpam-slurm-adopt",
            rpm: "slurm-pam_slurm",
        },
    }),
};

/// slurmd fetches the rest of its configuration from the controller.
fn slurmd_files(node: &JoiningNode) -> Vec<DaemonFile> {
    let (address, port, name) = (node.address, node.port, node.name);
    vec![DaemonFile {
        path: format!("{}/slurmd", node.options_folder),
        text: format!("SLURMD_OPTIONS=\"--conf-server {address}:{port} -N {name}\"\n"),
        is_whole: true,
    }]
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
    daemon: JobDaemon {
        name: "pbs_mom",
        packages: ByFormat { deb: &[], rpm: &[] },
        restarts_safely: false,
        service_package: Some("torque-mom"),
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
        },
        DaemonFile {
            path: "/var/spool/torque/mom_priv/config".into(),
            text: settings,
            is_whole: false,
        },
    ]
}
