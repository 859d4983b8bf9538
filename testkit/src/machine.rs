//! A private view of this machine in which slapd, sssd and nslcd are installed. Nothing done in it
//! reaches the real `/etc`, and its processes end with it.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::{Background, Netns, succeed};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/ldap-programs");

const INIT: &str = r#"set -e
mkdir -p "$2/etc" "$2/work" "$2/log"
mount -t overlay -o "lowerdir=$1/usr:/usr" none /usr
mount -t overlay -o "lowerdir=$1/etc:/etc,upperdir=$2/etc,workdir=$2/work" none /etc
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs -o mode=755 none /var/lib
mount --bind "$2/log" /var/log
echo ready
read -r _"#;

pub struct Machine {
    init: Background,
    folder: TempDir,
}

impl Machine {
    /// `files` go below its `/etc`, for root alone.
    pub fn start(network: &Netns, files: &[(&str, &str)]) -> Self {
        let unpacked = Path::new(PROGRAMS).join("packages").exists();
        assert!(unpacked, "run scripts/setup --tests first");
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join("etc").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            fs::set_permissions(path, Permissions::from_mode(0o600)).unwrap();
        }
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "--pid", "--kill-child", "--mount-proc"]);
        unshare.args(["sh", "-c", INIT, "sh", PROGRAMS]);
        unshare.arg(folder.path());
        unshare.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut init = network.run(|| Background::start(&mut unshare));
        let mut said = BufReader::new(init.0.stdout.take().unwrap()).lines();
        assert_eq!(said.next().expect("the mounts failed").unwrap(), "ready");
        Self { init, folder }
    }

    /// Runs shell that must succeed, and returns what it printed.
    pub fn run(&self, script: &str) -> String {
        succeed(&mut self.shell(script)).trim_end().to_owned()
    }

    pub fn succeeds(&self, script: &str) -> bool {
        self.shell(script).output().unwrap().status.success()
    }

    /// Where its `/var/log` is.
    pub fn logs(&self) -> PathBuf {
        self.folder.path().join("log")
    }

    fn shell(&self, script: &str) -> Command {
        let (mut command, id) = (Command::new("nsenter"), self.init.0.id());
        command.args(["-t", &id.to_string(), "-m", "-n"]);
        command.arg(format!("--pid=/proc/{id}/ns/pid_for_children"));
        command.args(["sh", "-ec", script]);
        command.env("PATH", "/usr/sbin:/usr/bin");
        command
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = self
                .shell("find /var/log -type f | xargs tail -n 30")
                .output();
            let logs = logs.map(|output| output.stdout).unwrap_or_default();
            eprintln!("{}", String::from_utf8_lossy(&logs));
        }
    }
}
