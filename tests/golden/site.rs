//! Inventories in folders of their own, and the program run on them apart from this machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;

use serde_json::Value;
use tempfile::TempDir;

pub const EXAMPLES: [&str; 6] = ["small", "tiny", "four", "mixed", "campus", "modern"];

const ADMIN_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f admin\n";

const LDAP: &str = "
ldap: {upstream: ['ldaps://ldap.example.org'], base: 'dc=example,dc=org', clear_binds: true}
";
const USERS: &str = "
groups: {staff: {gid: 2000}}
users: {user1: {uid: 2001, groups: [staff], ssh_keys: [ADMIN_KEY]}}
";
const QUEUES: &str = "
  kill_delay: 30s
  queues:
    route: {default: true, routes: [short, long]}
    short: {max_walltime: 1h, default_walltime: 10m, priority: 5, max_nodes: 2}
    long: {min_walltime: 1h, max_walltime: 2d, groups: [staff]}";
const POLICY: &str = "
    fast: {needs: [fast, ib]}
    chosen: {nodes: '@profile:disk!rhel-32'}
  reservations:
    day: {nodes: image-20, queues: [short], days: weekdays, hours: '08:00-18:00'}
  fairshare: {half_life: 3d, shares: {staff: 30}}";

pub struct Site {
    pub name: String,
    folder: TempDir,
}

impl Site {
    /// With the files and folders that the inventories name.
    pub fn new(name: &str, inventory: &str) -> Self {
        let site = Self {
            name: name.into(),
            folder: TempDir::new().unwrap(),
        };
        for folder in ["debs", "rpms", "no-programs"] {
            fs::create_dir(site.path(folder)).unwrap();
        }
        for file in [
            "live.iso",
            "vmlinuz",
            "initrd",
            "el9/vmlinuz",
            "el9/initrd.img",
        ] {
            site.write(&format!("files/{file}"), file);
        }
        for file in ["overlays/nvidia.conf", "overlays/prolog.d/10-log-gpus"] {
            site.write(file, source(&format!("inventory/{file}")));
        }
        for file in ["secrets/bmc", "secrets/ldap"] {
            site.write(file, "not-a-secret");
        }
        site.write("keys/admin.pub", ADMIN_KEY);
        site.write("site.yaml", inventory);
        site
    }

    /// One of `inventory/`, with values for what would come from this machine: the controller's
    /// name, the munge key and the Debian archive. The longest ranges are cut, to save time.
    pub fn example(name: &str) -> Self {
        let edits = [
            ("\nbatch:\n", "\nbatch:\n  server: controller\n"),
            (
                "  type: slurm\n",
                "  type: slurm\n  munge_key: {env: SECRET}\n",
            ),
            ("from: host", "url: 'https://mirror.example.org/debian'"),
            ("c[1001-1600]", "c[1001-1004]"),
            ("c[2001-3032]", "c[2001-2004]"),
            ("c[4001-4528]", "c[4461-4468]"),
            ("c[4465-4528]", "c[4465-4468]"),
            ("c[001-540]", "c[001-004]"),
        ];
        let text = source(&format!("inventory/{name}.yaml"));
        let edit = |text: String, (old, new): &(&str, &str)| text.replace(old, new);
        Self::new(name, &edits.iter().fold(text, edit))
    }

    /// `sites/variants.yaml` under each batch system and `manage`, with each kind of directory.
    /// The first has Slurm with everything.
    pub fn variants() -> Vec<Self> {
        let batch = |keys: &str| format!("batch:\n  server: controller\n  {keys}\n");
        let slurm = |keys: &str| {
            batch(&format!(
                "type: slurm\n  munge_key: {{env: SECRET}}\n  {keys}"
            ))
        };
        let torque = |keys: &str| batch(&format!("type: torque\n  {keys}"));
        let all = format!("manage: all\n  login: own-job{QUEUES}{POLICY}");
        let pbs_sched = format!("manage: all\n  scheduler: pbs_sched{QUEUES}");
        let elsewhere = "manage: nodes\n  address: 10.1.0.2\n  port: 7000";
        let sections = [
            ("slurm-all", LDAP, slurm(&all)),
            ("slurm-nodes", USERS, slurm(elsewhere)),
            ("slurm-observe", "", slurm("manage: observe")),
            ("maui-all", USERS, torque(&all)),
            ("maui-nodes", LDAP, torque(elsewhere)),
            ("maui-observe", "", torque("manage: observe")),
            ("pbs-sched", LDAP, torque(&pbs_sched)),
            ("no-batch", "", String::new()),
        ];
        let common = source("tests/golden/sites/variants.yaml");
        let sites = sections.map(|(name, directory, batch)| {
            let directory = directory.replace("ADMIN_KEY", ADMIN_KEY.trim());
            let common = match directory.is_empty() {
                true => common.replace("    login_groups: [staff]\n", ""),
                false => common.clone(),
            };
            Self::new(name, &format!("{common}{directory}{batch}"))
        });
        sites.into()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// `line` is split at its spaces. The command can find no other program.
    pub fn command(&self, line: &str) -> Command {
        let mut command = program(line);
        command
            .current_dir(self.path(""))
            .env("PATH", self.path("no-programs"))
            .env("PROVISION_INVENTORY", self.path("site.yaml"))
            .env("PROVISION_STATE", self.path("state"))
            .env("ROOT_HASH", "$6$salt$hash")
            .envs(["SECRET", "MM_COMMUNITY", "BMC_PASSWORD"].map(|name| (name, "not-a-secret")));
        command
    }

    /// What a command that must succeed prints.
    pub fn run(&self, line: &str) -> String {
        self.without_folder(&stdout_of(self.command(line)))
    }

    /// The JSON that a command prints, whether or not it succeeds.
    pub fn json(&self, line: &str) -> Value {
        let output = self.command(line).output().unwrap();
        let text = self.without_folder(str::from_utf8(&output.stdout).unwrap());
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{line}: {error}: {output:?}"))
    }

    /// Both streams, and the exit code unless it is 0.
    pub fn transcript(&self, line: &str) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.command(line).output().unwrap();
        let mut text = String::from_utf8(stdout).unwrap();
        if !stderr.is_empty() {
            text += &format!("[stderr]\n{}", String::from_utf8(stderr).unwrap());
        }
        if !status.success() {
            text += &format!("[{status}]\n");
        }
        self.without_folder(&text)
    }

    fn without_folder(&self, text: &str) -> String {
        text.replace(self.path("").to_str().unwrap(), "SITE/")
    }
}

/// `provision` with an empty environment.
pub fn program(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_provision"));
    command.args(line.split_whitespace()).stdin(Stdio::null());
    command.env_clear().env("TZ", "UTC0").env("COLUMNS", "100");
    command
}

pub fn stdout_of(mut command: Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{:?}: {said}", command.get_args());
    String::from_utf8(output.stdout).unwrap()
}

/// A file of the repository.
pub fn source(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// `work` for each item on every core, with the results in order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let mut results = Vec::from_iter(items.iter().map(|_| None));
    let queue = Mutex::new(items.iter().zip(&mut results));
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some((item, result)) = next() {
                    *result = Some(work(item));
                }
            });
        }
    });
    results.into_iter().flatten().collect()
}
