//! One rehearsal's servers and machines, from an empty folder to nodes that are powered on.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::program::{ENVIRONMENT, program, run};
use super::repos::Relay;
use super::sandbox::{self, Sandbox};
use super::{HOME, Rehearsal, accounts, blade, home, ports};
use crate::api::{self, Status, call};
use crate::netboot::Tools;
use crate::render::shell_word;

const START_LIMIT: Duration = Duration::from_secs(180);
const SERVER: &str = "provision-serve";

/// `rehearsal/` in the state folder: the logs and the way in. One rehearsal has it at a time.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn claim(state: &Path) -> Result<Self> {
        let path = state.join("rehearsal");
        let context = || format!("cannot use {}", path.display());
        fs::create_dir_all(&path).with_context(context)?;
        let lock = File::open(&path).with_context(context)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(
                "another rehearsal is using {}; end it, or choose another --state",
                state.display()
            ),
            result => result.with_context(context)?,
        }
        let path = path.canonicalize()?;
        ensure!(
            !path.starts_with("/run"),
            "the lab has its own /run, so choose a --state outside it"
        );
        let folder = Self { path, _lock: lock };
        if folder.logs().exists() {
            fs::remove_dir_all(folder.logs())?;
        }
        fs::create_dir(folder.logs())?;
        Ok(folder)
    }

    pub fn logs(&self) -> PathBuf {
        self.path.join("logs")
    }
}

/// A running rehearsal: its namespaces, servers and machines.
pub struct Lab<'a> {
    plan: &'a Rehearsal<'a>,
    sandbox: Sandbox,
    folder: Folder,
    _relay: Option<Relay>,
}

impl<'a> Lab<'a> {
    /// Moves this thread into the lab for good, and starts its servers. `files` is its inventory.
    pub fn open(plan: &'a Rehearsal, folder: Folder, files: &[(PathBuf, String)]) -> Result<Self> {
        let this_program = std::env::current_exe()?;
        let tools = Tools::new(&folder.path.with_file_name(""));
        (plan.systems()).try_for_each(|system| tools.require(system.arch))?;
        Relay::start_threads();
        sandbox::isolate(&plan.head_name())?;
        for name in ["bin", "logs", "state"] {
            fs::create_dir(home(name))?;
        }
        // A mount, so that the program may be rebuilt or upgraded while the lab is up.
        File::create(home("bin/provision"))?;
        sandbox::bind(&this_program, &home("bin/provision"))?;
        sandbox::bind(&folder.logs(), &home("logs"))?;
        symlink(folder.path.with_file_name("images"), home("state/images"))?;
        let own_tools = Tools::new(&home("state"));
        fs::create_dir_all(own_tools.folder().with_file_name(""))?;
        symlink(tools.folder(), own_tools.folder())?;
        for (name, text) in files {
            let path = home("inventory").join(name);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(path, text)?;
        }
        write_hosts(plan)?;
        if let Some(text) = accounts::inventory(&plan.cluster.site, &make_ssh_key()?) {
            fs::write(home("inventory/users.yaml"), text)?;
        }
        for folder in plan.scheduler.iter().flat_map(|it| it.hidden_folders) {
            sandbox::hide(folder)?;
        }
        ports::wire(&plan.networks, &plan.nodes)?;
        let _relay = Relay::open(plan, &folder.path.with_file_name(""))?;

        let sandbox = Sandbox::start(&folder.logs())?;
        let mut lab = Self {
            plan,
            sandbox,
            folder,
            _relay,
        };
        lab.write_entrance()?;
        lab.prepare_scheduler()?;
        lab.sandbox
            .spawn(SERVER, program("provision").arg("serve"))?;
        lab.wait_for_servers()?;
        let known_hosts = run(program("provision").args(["export", "known-hosts"]))?;
        fs::write(home("known_hosts"), known_hosts)?;
        Ok(lab)
    }

    /// Arms the nodes as an admin would, and powers them on.
    pub fn install(&mut self, kvm: bool) -> Result<()> {
        let names = self.plan.names();
        run(program("provision").args(["install", &names, "--yes", "--no-power"]))?;
        for (port, node) in self.plan.nodes.iter().enumerate() {
            let (mut machine, _disks) =
                blade::command(self.plan, node, port, &self.folder.path, kvm)?;
            self.sandbox.spawn(&console(&node.name), &mut machine)?;
        }
        Ok(())
    }

    /// The state folder of the lab's server.
    pub fn state(&self) -> PathBuf {
        home("state")
    }

    /// Fails if the server or a machine has stopped.
    pub fn require_running(&mut self) -> Result<()> {
        self.sandbox.require_running()
    }

    pub fn console_tail(&self, node: &str) -> String {
        self.sandbox.tail(&console(node))
    }

    /// The command that runs `hostname` as a job on so many `nodes`, if the lab has a batch system.
    pub fn job(&self, nodes: usize) -> Option<Vec<String>> {
        self.plan.scheduler.map(|scheduler| (scheduler.job)(nodes))
    }

    /// Runs a command from [`Self::job`], and returns what it printed.
    pub fn run_job(&self, job: &[String]) -> Result<String> {
        let printed = run(program("timeout").arg("300").args(job));
        printed.with_context(|| format!("the job failed{}\n", self.controller_tail()))
    }

    /// The end of the controller's log, after a line break. Empty if the lab has no batch system.
    fn controller_tail(&self) -> String {
        let tail = self.plan.scheduler.map(|it| self.sandbox.tail(it.log_name));
        tail.map(|tail| format!("\n{tail}")).unwrap_or_default()
    }

    /// A program that runs its arguments, or a shell, in the lab.
    pub fn entrance(&self) -> PathBuf {
        self.folder.path.join("enter")
    }

    pub fn shell(&self) -> Result<()> {
        Command::new(self.entrance()).status()?;
        Ok(())
    }

    fn write_entrance(&self) -> Result<()> {
        let id = self.sandbox.id();
        let variables = ENVIRONMENT.map(|(name, value)| format!("{name}={}", shell_word(value)));
        let logs = shell_word(&self.folder.logs().to_string_lossy());
        let script = format!(
            r#"#!/bin/sh
[ /proc/{id}/root{HOME}/logs -ef {logs} ] ||
	{{ echo "error: this rehearsal has ended, or you are not root" >&2; exit 1; }}
[ $# -gt 0 ] || set -- env PS1='rehearsal# ' bash --norc
[ {HOME}/logs -ef {logs} ] || set -- nsenter --target {id} --mount --uts --ipc --net --pid "$@"
cd / && exec env -i TERM="$TERM" {variables} "$@"
"#,
            variables = variables.join(" ")
        );
        write_program(&self.entrance(), &script)
    }

    fn prepare_scheduler(&self) -> Result<()> {
        let scheduler = self.plan.scheduler.iter();
        for words in scheduler.flat_map(|it| (it.preparation)(HOME.as_ref())) {
            run(program(&words[0]).args(&words[1..]))?;
        }
        Ok(())
    }

    fn wait_for_servers(&mut self) -> Result<()> {
        let deadline = Instant::now() + START_LIMIT;
        let workers = self.plan.workers().len();
        let known = |status: &Status| status.nodes.iter().flat_map(|n| &n.batch).count();
        loop {
            self.sandbox.require_running()?;
            let log = match api::ask(&self.state(), call::Status { nodes: None }) {
                Ok(status) if known(&status) >= workers => return Ok(()),
                Ok(_) => self.controller_tail(),
                Err(_) => String::new(),
            };
            ensure!(
                Instant::now() < deadline,
                "the lab's servers did not come up\n{}{log}",
                self.sandbox.tail(SERVER)
            );
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}

fn console(node: &str) -> String {
    format!("qemu-{node}")
}

fn write_hosts(plan: &Rehearsal) -> Result<()> {
    let domain = &plan.cluster.site.domain;
    let heads = plan.networks.iter().filter_map(|network| network.head);
    let heads = heads.map(|address| (address, plan.head_name()));
    let nodes = (plan.nodes.iter()).map(|node| (node.address, node.name.clone()));
    let line = |(address, name)| format!("{address} {name}.{domain} {name}\n");
    let lines: String = heads.chain(nodes).map(line).collect();
    fs::write(home("hosts"), format!("127.0.0.1 localhost\n{lines}"))?;
    sandbox::bind(&home("hosts"), Path::new("/etc/hosts"))
}

/// Makes the lab's SSH key, and returns the public half. The lab's `ssh` uses it, and neither reads
/// nor changes the user's own files.
fn make_ssh_key() -> Result<String> {
    let mut keygen = program("ssh-keygen");
    keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]);
    run(keygen.arg(home("ssh-key")))?;
    let ssh = format!(
        "#!/bin/sh\nexec /usr/bin/ssh -F none -i {HOME}/ssh-key -o IdentitiesOnly=yes -o LogLevel=error \
         -o UserKnownHostsFile={HOME}/known_hosts -o GlobalKnownHostsFile=/dev/null \
         -o StrictHostKeyChecking=yes \"$@\"\n"
    );
    write_program(&home("bin/ssh"), &ssh)?;
    Ok(fs::read_to_string(home("ssh-key.pub"))?.trim().to_owned())
}

fn write_program(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)))
        .with_context(|| format!("cannot write {}", path.display()))
}
