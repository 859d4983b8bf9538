//! Namespaces for this thread and all that it starts. Nothing needs cleaning up: their first process
//! ends when its input does, however we end, and the kernel then ends the others.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

use super::HOME;
use super::program::program;
use crate::text::printable;

const LOG_TAIL: usize = 25;

/// The lab's process namespace, and the daemons in it.
pub struct Sandbox {
    first: Child,
    daemons: Vec<(String, Child)>,
    logs: PathBuf,
}

/// Leaves the machine's network, mounts and name behind, and hides its `/run`.
pub fn isolate(host_name: &str) -> Result<()> {
    let kinds = CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWUTS;
    unshare(kinds | CloneFlags::CLONE_NEWIPC)
        .context("cannot make namespaces; in a container, a rehearsal needs CAP_SYS_ADMIN")?;
    let none = None::<&str>;
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none)
        .context("cannot make the lab's mounts private")?;
    nix::unistd::sethostname(host_name).context("cannot name the lab's head")?;
    hide("/run")?;
    Ok(fs::create_dir(HOME)?)
}

/// Puts an empty file system over `folder`.
pub fn hide(folder: &str) -> Result<()> {
    let tmpfs = Some("tmpfs");
    mount(tmpfs, folder, tmpfs, MsFlags::empty(), Some("mode=755"))
        .with_context(|| format!("cannot give the lab its own {folder}"))
}

pub fn bind(from: &Path, to: &Path) -> Result<()> {
    mount(Some(from), to, None::<&str>, MsFlags::MS_BIND, None::<&str>)
        .with_context(|| format!("cannot give the lab its own {}", to.display()))
}

impl Sandbox {
    /// Makes the process namespace. Call it after the last mount: from here on, this thread cannot
    /// start threads.
    pub fn start(logs: &Path) -> Result<Self> {
        unshare(CloneFlags::CLONE_NEWPID).context("cannot make a process namespace")?;
        // The shell reaps orphans while it waits, and its own /proc serves those who enter the lab.
        let mut first = program("unshare");
        first.args(["--mount-proc", "sh", "-c", "cat; :"]);
        first.stdin(Stdio::piped()).stdout(Stdio::null());
        let first = first.process_group(0).spawn();
        Ok(Self {
            first: first.context("cannot run unshare")?,
            daemons: Vec::new(),
            logs: logs.to_owned(),
        })
    }

    /// The process whose namespaces are the lab.
    pub fn id(&self) -> u32 {
        self.first.id()
    }

    /// Starts a program that should run until the lab ends, with its output in `NAME.log`.
    pub fn spawn(&mut self, name: &str, command: &mut Command) -> Result<()> {
        let log = File::options()
            .append(true)
            .create(true)
            .open(self.log(name))?;
        command.stdin(Stdio::null()).process_group(0);
        let child = command.stdout(log.try_clone()?).stderr(log).spawn();
        let child = child.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        self.daemons.push((name.to_owned(), child));
        Ok(())
    }

    pub fn require_running(&mut self) -> Result<()> {
        for (name, child) in &mut self.daemons {
            if let Some(status) = child.try_wait()? {
                let name = name.clone();
                bail!("{name} has stopped ({status})\n{}", self.tail(&name));
            }
        }
        Ok(())
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.logs.join(format!("{name}.log"))
    }

    pub fn tail(&self, name: &str) -> String {
        let path = self.log(name);
        let bytes = fs::read(&path).unwrap_or_default();
        // Firmware and systemd draw on the console.
        let text = String::from_utf8_lossy(&bytes).replace("\x08 \x08", "");
        let text = console::strip_ansi_codes(&text);
        let lines: Vec<_> = text
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        let last = &lines[lines.len().saturating_sub(LOG_TAIL)..];
        let shown = |line: &&str| format!("\n  | {}", printable(line.trim_end(), 240));
        let last: String = last.iter().map(shown).collect();
        format!("The end of {}:{last}", path.display())
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        drop(self.first.stdin.take());
        // The first process cannot finish until its namespace's others have been waited for.
        for (_, child) in &mut self.daemons {
            let _ = child.wait();
        }
        let _ = self.first.wait();
    }
}
