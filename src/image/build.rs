//! Building an image: the scripts in `steps/`, each in namespaces of its own.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::recipe::{FILES, Recipe};
use super::sources::{Sources, apt_settings};
use super::{Image, Images, NewImage, audit::audit, pick};
use crate::inventory::{Arch, Cluster, ImageRef};
use crate::text::printable;

/// For NICs and storage controllers. Debian keeps it in a component that not every head has.
const FIRMWARE: [&str; 5] = [
    "firmware-bnx2",
    "firmware-bnx2x",
    "firmware-misc-nonfree",
    "firmware-qlogic",
    "firmware-realtek",
];
const LINES_IN_AN_ERROR: usize = 15;

/// The newest build of the image if the inventory still asks for the same, and otherwise a new one.
pub fn ensure_built(cluster: &Cluster, name: &str, images: &Images, force: bool) -> Result<Image> {
    let context = || format!("cannot build the image `{}`", printable(name, 80));
    let recipe = Recipe::new(cluster, name).with_context(context)?;
    let newest = ImageRef {
        name: name.to_owned(),
        pin: None,
    };
    let reusable = || -> Result<Option<Image>> {
        let image = pick(&images.list()?, &newest).ok().cloned();
        Ok(image.filter(|image| !force && image.recipe == recipe.digest()))
    };
    if let Some(image) = reusable()? {
        return Ok(image);
    }
    check_machine().with_context(context)?;
    let _lock = lock(&images.folder).with_context(context)?;
    // The build that we waited for may have been this one.
    match reusable()? {
        Some(image) => Ok(image),
        None => build(name, &recipe, images).with_context(context),
    }
}

fn check_machine() -> Result<()> {
    ensure!(
        cfg!(target_arch = "x86_64"),
        "this version builds images only on an x86_64 machine"
    );
    ensure!(
        nix::unistd::geteuid().is_root(),
        "that needs root; use sudo"
    );
    let found = Command::new("mmdebstrap").arg("--version").output();
    found.context("cannot run mmdebstrap; run `apt-get install mmdebstrap`")?;
    Ok(())
}

fn lock(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let file = File::create(folder.join(".lock"))?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        eprintln!("waiting for another image build to end");
    }
    file.lock()?;
    Ok(file)
}

fn build(name: &str, recipe: &Recipe, images: &Images) -> Result<Image> {
    let sources = Sources::of_head(&recipe.release)?;
    let mut packages: Vec<_> = recipe.packages.iter().map(String::as_str).collect();
    eprintln!("building the image {name}, which takes a few minutes");
    if sources.have_firmware() {
        packages.extend(FIRMWARE);
    } else {
        eprintln!(
            "  note: apt's sources lack non-free-firmware, which some Broadcom and QLogic cards need"
        );
    }

    let work = Workshop::new(&images.folder)?;
    for (path, text) in FILES.concat() {
        work.write(path, text)?;
    }
    work.write("sources.list", &sources.for_build())?;
    work.write("node-sources.list", &sources.for_nodes())?;
    work.write("apt.conf", &apt_settings()?)?;

    work.run(&["bootstrap.sh", &recipe.release, &packages.join(",")])?;
    work.run(&["finish.sh"])?;
    let tree = work.folder.join("tree");
    audit(&tree)?;
    work.run(&["pack.sh"])?;
    let unpacked_size = fs::read_to_string(tree.join("usr/lib/provision/unpacked-size"))?;
    images.add(&NewImage {
        name,
        arch: Arch::X86_64,
        recipe: &recipe.digest(),
        unpacked_size: unpacked_size.trim().parse()?,
        kernel: &work.folder.join("kernel"),
        initrd: &work.folder.join("initrd"),
        root: &work.folder.join("root"),
    })
}

/// The folder and the log of one build. Both are for root alone: apt's settings may hold passwords.
struct Workshop {
    folder: PathBuf,
    log_path: PathBuf,
    log: File,
    started: Instant,
}

impl Workshop {
    /// The caller holds the lock, so what we find was left by a build that was killed.
    fn new(images: &Path) -> Result<Self> {
        let images = images.canonicalize()?;
        for entry in fs::read_dir(&images)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == ".build" || name.as_encoded_bytes().starts_with(b".add-") {
                fs::remove_dir_all(entry.path())?;
            }
        }
        let (folder, log_path) = (images.join(".build"), images.join("build.log"));
        DirBuilder::new().mode(0o700).create(&folder)?;
        fs::create_dir(folder.join("node"))?;
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(0o600);
        Ok(Self {
            log: options.open(&log_path)?,
            folder,
            log_path,
            started: Instant::now(),
        })
    }

    fn write(&self, path: &str, text: &str) -> std::io::Result<()> {
        fs::write(self.folder.join(path), text)
    }

    /// The script's mounts and processes end with it, and it ends with us.
    fn run(&self, script: &[&str]) -> Result<()> {
        let (output, writer) = std::io::pipe()?;
        let proxies = ["http_proxy", "https_proxy", "no_proxy"];
        let mut child = Command::new("setpriv")
            .args([
                "--pdeathsig",
                "KILL",
                "unshare",
                "--mount",
                "--uts",
                "--pid",
            ])
            .args(["--fork", "--kill-child", "--mount-proc"])
            .args(["sh", "-c", "umask 022 && exec sh \"$@\"", "sh"])
            .args(script)
            .current_dir(&self.folder)
            .env_clear()
            .envs(std::env::vars_os().filter(|(key, _)| proxies.iter().any(|proxy| key == proxy)))
            .envs([
                ("PATH", "/usr/sbin:/usr/bin:/sbin:/bin"),
                ("LC_ALL", "C.UTF-8"),
            ])
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()
            .context("cannot run setpriv, which is part of util-linux")?;

        let mut last_lines = VecDeque::new();
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            let line = printable(String::from_utf8_lossy(&line).trim_end(), 500);
            // A full disk must show as the script's error, not as the log's.
            let _ = writeln!(&self.log, "{line}");
            if let Some(stage) = stage(&line) {
                eprintln!("  {:>4} s  {stage}", self.started.elapsed().as_secs());
            }
            if last_lines.len() == LINES_IN_AN_ERROR {
                last_lines.pop_front();
            }
            last_lines.push_back(line);
        }
        ensure!(
            child.wait()?.success(),
            "the build stopped. The whole log is {}, and it ends with:\n  {}",
            self.log_path.display(),
            Vec::from(last_lines).join("\n  ")
        );
        Ok(())
    }
}

impl Drop for Workshop {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// mmdebstrap and our scripts announce their stages with `I:`.
fn stage(line: &str) -> Option<&str> {
    let stage = line.strip_prefix("I: ")?.trim_end_matches('.');
    let slow = [
        "downloading",
        "extracting",
        "installing",
        "making",
        "compressing",
    ];
    slow.iter()
        .any(|verb| stage.starts_with(verb))
        .then_some(stage)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::recipe::tests::cluster;

    #[test]
    fn a_build_is_reused_until_the_inventory_needs_other_packages() {
        let state = tempfile::tempdir().unwrap();
        let (images, file) = (Images::new(state.path()), state.path().join("file"));
        fs::write(&file, "").unwrap();
        let digest = |settings| {
            Recipe::new(&cluster(settings, ""), "base")
                .unwrap()
                .digest()
        };
        let new = NewImage {
            name: "base",
            arch: Arch::X86_64,
            recipe: &digest("cpus: 2"),
            unpacked_size: 0,
            kernel: &file,
            initrd: &file,
            root: &file,
        };
        let built = images.add(&new).unwrap();
        assert_eq!(digest("cpus: 4"), built.recipe);
        assert_ne!(digest("packages: [htop]"), built.recipe);
        let reused = ensure_built(&cluster("cpus: 4", ""), "base", &images, false);
        assert_eq!(reused.unwrap(), built);
    }
}
