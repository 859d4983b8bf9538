//! Changing a copy of a build by hand.

use std::ffi::OsString;
use std::io::{IsTerminal, stdin, stdout};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};

use super::build_root::{BuildRoot, require_root};
use super::recipe::Recipe;
use super::stand_ins::StandIns;
use super::store::Origin;
use super::tree::inside;
use super::{BuildRepos, Image, Images, Secrets, head, needs};
use crate::inventory::Cluster;

/// Leaves this thread with only a loopback of its own, on which a [`BuildRepos`] can then be served.
pub fn leave_network() -> Result<()> {
    require_root()?;
    head::require(&["ip"])?;
    unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace")?;
    let up = Command::new("ip")
        .args(["link", "set", "lo", "up"])
        .env("PATH", head::PATH)
        .status();
    ensure!(
        up.context("cannot run ip")?.success(),
        "cannot bring up the loopback"
    );
    Ok(())
}

/// Runs `command`, or a shell, in a copy of `parent`. Returns the result, if it differs.
pub fn shell(
    cluster: &Cluster,
    parent: &Image,
    images: &Images,
    repos: &BuildRepos,
    command: &[OsString],
    secrets: Secrets,
) -> Result<Option<Image>> {
    let recipe = Recipe::new(cluster, &parent.name, parent.arch)?;
    let mut work = BuildRoot::new(images)?;
    work.set_arch(parent.arch)?;
    work.unpack(parent)?;
    // A build from before the recipe held its kernel or named its modules need not start to.
    let had_its_kernel = work.check_kernel(&recipe).is_ok();

    let mut origin = Origin {
        snapshots: parent.snapshots.clone(),
        parent: Some(parent.hash.clone()),
        ..Origin::default()
    };
    origin.snapshots.extend(repos.snapshots());
    loop {
        let mut stand_ins = StandIns::new(work.path("tree"));
        if let Ok(kernel) = inside(&work.path("tree"), || needs::check(false)) {
            stand_ins.name_kernel(&kernel.version)?;
        }
        run(&work, &recipe, repos, command)?;
        stand_ins.remove()?;
        let checked = if had_its_kernel {
            work.check_kernel(&recipe)
        } else {
            Ok(())
        };
        match checked.and_then(|()| work.prepare(&recipe, false, secrets)) {
            // What was typed must not be lost.
            Err(error) if command.is_empty() && stdin().is_terminal() => {
                eprintln!(
                    "error: {error:#}\nPut that right and exit again, or give up with `exit 1`."
                );
            }
            Err(error) => return Err(error),
            Ok(_) if work.equals(&images.contents(&parent.hash)?)? => return Ok(None),
            Ok(kernel) => {
                return work
                    .pack(&recipe, &parent.recipe, &kernel, origin)
                    .map(Some);
            }
        }
    }
}

fn run(work: &BuildRoot, recipe: &Recipe, repos: &BuildRepos, command: &[OsString]) -> Result<()> {
    let mut shell = work.command(&[]);
    work.offer_repos(recipe, repos, &mut shell)?;
    let mut words = Vec::from(["sh", "enter.sh"].map(OsString::from));
    words.extend_from_slice(command);
    if command.is_empty() {
        eprintln!("`exit 0` keeps your changes as a new build, and `exit 1` drops them.");
        words.extend(
            ["sh", "-c", "[ -x /bin/bash ] && exec bash --norc; exec sh"].map(OsString::from),
        );
    }
    // A program whose terminal is the admin's could type commands into it, for the head's shell.
    if stdin().is_terminal() && stdout().is_terminal() {
        head::require(&["script"])?;
        shell.args(["script", "--quiet", "--return", "--command"]);
        shell.arg(command_line(&words)).arg("/dev/null");
    } else {
        shell.args(["setsid", "--wait"]).args(words);
    }
    shell.envs(std::env::var_os("TERM").map(|term| ("TERM", term)));
    shell.env("PS1", format!("{}# ", recipe.declared.name));
    shell.env("HISTFILE", "/dev/null");
    let status = shell.status().context("cannot run setpriv")?;
    ensure!(
        status.success(),
        "it ended with {status}, so nothing was kept"
    );
    Ok(())
}

fn command_line(words: &[OsString]) -> OsString {
    let mut line = b"exec".to_vec();
    for word in words {
        let pieces: Vec<_> = word.as_bytes().split(|byte| *byte == b'\'').collect();
        line.extend([b" '", &*pieces.join(&br"'\''"[..]), b"'"].concat());
    }
    OsString::from_vec(line)
}
