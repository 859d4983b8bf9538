//! Changing a copy of a build by hand.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{IsTerminal, stdin, stdout};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};

use super::build_root::{BuildRoot, SHARE, require_root};
use super::recipe::Recipe;
use super::store::Origin;
use super::{BuildRepos, Image, Images, Part, Secrets};
use crate::inventory::Cluster;

/// Keeps the shell's sources and downloads out of the image.
const APT_SETTINGS: &str = r#"Dir::Etc::sourcelist "/run/provision/sources.list";
Dir::Etc::sourceparts "/dev/null";
Dir::State::lists "/run/provision/lists";
Dir::Cache "/run/provision/cache";
"#;

/// Leaves this thread with only a loopback of its own, on which a [`BuildRepos`] can then be served.
pub fn leave_network() -> Result<()> {
    require_root()?;
    unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace")?;
    let up = Command::new("ip")
        .args(["link", "set", "lo", "up"])
        .status();
    ensure!(
        up.context("cannot run ip, which is part of iproute2")?
            .success(),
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
    let recipe = Recipe::new(cluster, &parent.name)?;
    let work = BuildRoot::new(images)?;
    let root = images.path(&parent.hash, Part::Root).canonicalize()?;
    let unpack = ["unsquashfs", "-quiet", "-no-progress", "-dest", "tree"].map(OsStr::new);
    work.run(&[&unpack[..], &[root.as_os_str()]].concat())?;
    work.set_acls()?;

    let mut origin = Origin {
        snapshots: parent.snapshots.clone(),
        parent: Some(parent.hash.clone()),
        ..Origin::default()
    };
    origin.snapshots.extend(repos.snapshots());
    loop {
        run(&work, &recipe, repos, command)?;
        match work.prepare(&recipe, false, secrets) {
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
    let share = work.new_share()?;
    repos.write(&recipe.release, Recipe::ARCH, &share, Path::new(SHARE))?;
    fs::write(share.join("apt.conf"), APT_SETTINGS)?;
    for folder in ["lists/partial", "cache/archives/partial"] {
        fs::create_dir_all(share.join(folder))?;
    }
    let mut shell = work.command(&[]);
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
        shell.args(["script", "--quiet", "--return", "--command"]);
        shell.arg(command_line(&words)).arg("/dev/null");
    } else {
        shell.args(["setsid", "--wait"]).args(words);
    }
    shell.envs(std::env::var_os("TERM").map(|term| ("TERM", term)));
    shell.env("APT_CONFIG", format!("{SHARE}/apt.conf"));
    shell.env("PS1", format!("{}# ", recipe.name));
    shell.envs([("HOME", "/root"), ("HISTFILE", "/dev/null")]);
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
