//! A real slurmctld, munged and slurmd that see none of this machine's Slurm and end with the test.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::{Background, Netns, eventually, succeed};

/// The first process of the controller's namespaces. It ends, and they with it, when its input does.
const HEAD: &str = r#"set -e
hostname head
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs -o mode=755 none /var/lib/slurm
mkdir /run/munge
install -d -o slurm /var/lib/slurm/slurmctld
munged --force --origin=127.0.0.1 --key-file="$1/munge.key" \
    --log-file=/run/munge/log --seed-file=/run/munge/seed
echo ready
read -r _"#;

/// Ends slurmctld, and starts it with the log `$1`. 24.11 loses track of one that was reconfigured.
const RESTART: &str = r#"old=$(cat /run/slurmctld.pid 2>/dev/null)
if [ -n "$old" ] && kill "$old" 2>/dev/null; then
    while [ -e "/proc/$old/exe" ]; do sleep 0.05; done
fi
exec slurmctld -L "$1""#;

/// Restarts a failed slurmd, as a node's unit does: 22.05 can crash on a reconfigure while it starts.
const NODE: &str = r#"set -e
hostname "$1"
mkdir -p /run/slurm
for folder in /run/slurm /var/lib/slurm /sys/fs/cgroup; do mount -t tmpfs none $folder; done
if [ -n "$4" ]; then
    sed -E "s/^(slurm:[^:]*):[0-9]+/\1:$4/" /etc/passwd >/run/slurm/passwd
    mount --bind /run/slurm/passwd /etc/passwd
fi
until slurmd -D --conf-server "$2" -L "$3"; do sleep 1; done &
read -r _"#;

/// slurmdbd and its database, with their files in memory. MariaDB names temporary tables after its
/// process id, which is the same in another test's namespace, so they must stay out of `/tmp`.
const ACCOUNTING: &str = r#"set -e
options="--no-defaults --user=root --datadir=/run/db --tmpdir=/run --innodb-log-file-size=8M"
mariadb-install-db $options --skip-test-db --skip-name-resolve >"$1/mariadb.log" 2>&1
mariadbd $options --socket=/run/db/socket --bind-address=127.0.0.1 --skip-grant-tables >>"$1/mariadb.log" 2>&1 &
printf '%s\n' DbdHost=localhost SlurmUser=slurm PidFile=/run/slurmdbd.pid StorageHost=127.0.0.1 \
    StorageType=accounting_storage/mysql StorageUser=root >/run/slurmdbd.conf
install -o slurm -m 600 /run/slurmdbd.conf "$1"
(until mariadb --no-defaults -h 127.0.0.1 -e '' 2>/dev/null; do sleep 0.1; done; exec slurmdbd -D) >"$1/slurmdbd.log" 2>&1 &"#;

/// A node's uptime when its slurmd starts. Slurm derives the boot time from whole seconds, and with
/// no uptime to spare (`slurmd -b`) it can take a second registration for a reboot.
const SECONDS_UP: i64 = 2;

/// The machine's own Slurm, or one in a folder that `scripts/unpack-slurm` made.
#[derive(Clone, Debug, PartialEq)]
pub struct SlurmVersion(Option<PathBuf>);

impl SlurmVersion {
    pub const INSTALLED: Self = Self(None);

    pub fn of_suite(suite: &str) -> Self {
        Self::in_folder(&Path::new("target/slurm").join(suite))
    }

    /// The one in the folder that `PROVISION_SLURM` names, or else the machine's own.
    pub fn chosen() -> Self {
        let folder = std::env::var_os("PROVISION_SLURM");
        folder.map_or(Self::INSTALLED, |it| Self::in_folder(it.as_ref()))
    }

    fn in_folder(folder: &Path) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("..")
            .join(folder);
        assert!(
            folder.join("version").exists(),
            "{folder:?} holds no Slurm; run scripts/unpack-slurm"
        );
        Self(Some(folder.canonicalize().unwrap()))
    }

    /// As its packages give it, such as `24.11.5`.
    pub fn number(&self) -> String {
        let text = match &self.0 {
            Some(folder) => fs::read_to_string(folder.join("version")).unwrap(),
            None => succeed(Command::new("dpkg-query").args(["-Wf${Version}", "slurmctld"])),
        };
        text.trim().split('-').next().unwrap().into()
    }

    /// Such as `(24, 11)`.
    pub fn release(&self) -> (u8, u8) {
        let number = self.number();
        let mut parts = number.split('.').map(|part| part.parse().unwrap());
        (parts.next().unwrap(), parts.next().unwrap())
    }

    /// Words before a command that is to find this Slurm in the usual places.
    pub fn prefix(&self) -> Vec<PathBuf> {
        Vec::from_iter(self.0.as_ref().map(|folder| folder.join("with-slurm")))
    }
}

/// How a node differs from the controller's machine.
#[derive(Default)]
pub struct Unlike {
    pub version: Option<SlurmVersion>,
    /// The uid of its user `slurm`.
    pub uid: Option<u32>,
}

/// `scripts/test` runs the system tests again on other versions, and picks them by this word.
fn assert_test_is_named_for_slurm() {
    let program = std::env::current_exe().unwrap();
    let program = program.file_name().unwrap().to_string_lossy();
    let thread = std::thread::current();
    let test = thread.name().unwrap_or_default();
    assert!(
        !program.starts_with("system-") || test.contains("slurm"),
        "`{test}` starts Slurm, so put `slurm` in its name or its module's"
    );
}

pub struct Slurm {
    pub version: SlurmVersion,
    head: Background,
    folder: TempDir,
}

impl Slurm {
    /// Starts munged in `network`. The controller starts with the first reload, as a host `head`.
    pub fn new(network: &Netns) -> Self {
        Self::of_version(network, SlurmVersion::chosen())
    }

    pub fn of_version(network: &Netns, version: SlurmVersion) -> Self {
        assert_test_is_named_for_slurm();
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let key = folder.path().join("munge.key");
        succeed(Command::new("mungekey").arg("--keyfile").arg(key));
        fs::write(folder.path().join("restart.sh"), RESTART).unwrap();
        // Version 2 would ask the machine's systemd for a scope.
        let cgroups = match version.release() < (23, 11) {
            true => "CgroupPlugin=cgroup/v1\n",
            false => "CgroupPlugin=disabled\n",
        };
        fs::write(folder.path().join("cgroup.conf"), cgroups).unwrap();

        let mut unshare = Command::new("env");
        unshare.args(version.prefix()).arg("unshare");
        unshare.args(["--uts", "--pid", "--kill-child", "--mount-proc"]);
        unshare.args(["sh", "-c", HEAD, "sh"]).arg(folder.path());
        unshare.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut head = network.run(|| Background::start(&mut unshare));
        let mut said = BufReader::new(head.0.stdout.take().unwrap()).lines();
        assert_eq!(said.next().expect("munged did not start").unwrap(), "ready");
        let slurm = Self {
            version,
            head,
            folder,
        };
        let running = slurm.run(&["slurmctld", "-V"]);
        assert_eq!(
            running.split_whitespace().last(),
            Some(&*slurm.version.number())
        );
        slurm
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The inventory's `batch.reload`.
    pub fn reload(&self) -> String {
        let log = self.path("slurmctld.log");
        let (prefix, script) = (self.prefix().join(" "), self.path("restart.sh"));
        format!("{prefix} sh {} {}", script.display(), log.display())
    }

    /// The `batch:` line of an inventory, with `manage: all`.
    pub fn yaml(&self) -> String {
        let section = serde_json::json!({
            "type": "slurm", "manage": "all", "server": "head", "config": self.path("slurm.conf"),
            "reload": self.reload(), "prefix": self.prefix(),
            // These nodes have no cgroups.
            "confine": false,
            // A node that missed a message is asked again after a third of this.
            "settings": ["SlurmdTimeout=45"],
            "munge_key": {"file": self.path("munge.key")},
        });
        format!("batch: {section}\n")
    }

    /// Starts the controller with a `slurm.conf` that is not ours, and has this line for its nodes.
    pub fn start_as_the_sites_own(&self, nodes: &str) {
        let conf = format!(
            "ClusterName=theirs\nSlurmctldHost=head(192.0.2.1)\nSlurmUser=slurm\n\
             StateSaveLocation=/var/lib/slurm/slurmctld\nSlurmdSpoolDir=/var/lib/slurm/slurmd\n\
             SlurmctldPidFile=/run/slurmctld.pid\nSlurmdPidFile=/run/slurmd.pid\n\
             ProctrackType=proctrack/linuxproc\nSlurmctldParameters=enable_configless\n\
             {nodes}\nPartitionName=all Nodes=ALL Default=YES\n"
        );
        fs::write(self.path("slurm.conf"), conf).unwrap();
        self.run(&[
            "slurmctld",
            "-L",
            self.path("slurmctld.log").to_str().unwrap(),
        ]);
    }

    /// The `batch:` line that goes with that.
    pub fn yaml_for_the_sites_own(&self) -> String {
        let section = serde_json::json!({
            "type": "slurm", "server": "head", "config": self.path("provision-nodes.conf"),
            "reload": "false", "prefix": self.prefix(), "munge_key": {"file": self.path("munge.key")},
        });
        format!("batch: {section}\n")
    }

    /// Runs one of Slurm's commands as an admin would.
    pub fn run(&self, words: &[&str]) -> String {
        succeed(self.inside().args(words))
    }

    pub fn start_accounting(&self) {
        let folder = self.folder.path().to_str().unwrap();
        self.run(&["sh", "-c", ACCOUNTING, "sh", folder]);
        eventually("slurmdbd listens", || {
            self.run(&["ss", "-ltn"]).contains(":6819 ").then_some(())
        });
    }

    /// Starts a configless slurmd that says its machine has just booted. `network` must have the
    /// node's address and reach `controller`. Dropping the result is a power cut.
    pub fn boot(&self, name: &str, network: &Netns, controller: &str) -> Background {
        self.boot_unlike(name, network, controller, &Unlike::default())
    }

    pub fn boot_unlike(
        &self,
        name: &str,
        network: &Netns,
        controller: &str,
        unlike: &Unlike,
    ) -> Background {
        let uptime = fs::read_to_string("/proc/uptime").unwrap();
        let uptime: i64 = uptime.split('.').next().unwrap().parse().unwrap();
        let mut command = Command::new("unshare");
        command.args(["--time", &format!("--boottime={}", SECONDS_UP - uptime)]);
        command.arg("nsenter");
        command.arg(format!("--mount=/proc/{}/ns/mnt", self.head.0.id()));
        command.args(["unshare", "--uts", "--pid", "--kill-child", "--mount-proc"]);
        if let Some(version) = &unlike.version {
            if self.version != SlurmVersion::INSTALLED {
                let uncover = r#"umount --lazy /usr && exec "$@""#;
                command.args(["sh", "-c", uncover, "sh"]);
            }
            command.args(version.prefix());
        }
        command.args(["sh", "-c", NODE, "sh", name, controller]);
        command.arg(self.path(&format!("{name}.log")));
        command.arg(unlike.uid.map(|uid| uid.to_string()).unwrap_or_default());
        command.stdin(Stdio::piped());
        command.stdout(Stdio::null()).stderr(Stdio::null());
        network.run(|| Background::start(&mut command))
    }

    /// Ends a slurmd, and waits until Slurm would take the next one for a reboot: its boot time,
    /// which rounding can put three seconds early, must be after the last answer.
    pub fn cut_power(slurmd: Background) {
        drop(slurmd);
        std::thread::sleep(Duration::from_secs(SECONDS_UP as u64 + 3));
    }

    /// Words before a command that is to see this munged, and stay in its own process namespace.
    pub fn beside(&self) -> String {
        format!("nsenter -t {} -m -u unshare --mount-proc", self.head.0.id())
    }

    fn inside(&self) -> Command {
        let mut command = Command::new("env");
        command.args(self.prefix());
        command.env("SLURM_CONF", self.path("slurm.conf"));
        command
    }

    /// The inventory's `batch.prefix`, which works from any namespace.
    pub fn prefix(&self) -> Vec<String> {
        let id = self.head.0.id();
        let words = format!("nsenter -t {id} -m -n -u --pid=/proc/{id}/ns/pid_for_children");
        words.split(' ').map(String::from).collect()
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
            for log in files.filter(|file| file.path().extension() == Some("log".as_ref())) {
                let text = fs::read_to_string(log.path()).unwrap_or_default();
                eprintln!("--- {:?}\n{text}", log.file_name());
            }
        }
    }
}
