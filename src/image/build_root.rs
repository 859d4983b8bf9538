//! The folder in which a tree becomes an image: the scripts in `steps/`, each in namespaces of its own.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::acl;
use super::audit::audit;
use super::emulation::Emulation;
use super::needs::{self, Kernel};
use super::recipe::{FILES, Recipe};
use super::store::Origin;
use super::tree::{inside, remove};
use super::{BuildRepos, Contents, Image, Images, NewImage, Part, Secrets, head, kernel};
use crate::inventory::Arch;
use crate::text::printable;

/// Where the tree's programs find the folder `share`.
pub const SHARE: &str = "/run/provision";
const LINES_IN_AN_ERROR: usize = 15;

/// Keeps the sources and downloads of the tree's own apt out of the image.
const APT_SETTINGS: &str = r#"Dir::Etc::sourcelist "/run/provision/sources.list";
Dir::Etc::sourceparts "/dev/null";
Dir::State::lists "/run/provision/lists";
Dir::Cache "/run/provision/cache";
"#;
/// Some packages write the host's name into their configuration.
const START: &str = "umask 022 && echo localhost >/proc/sys/kernel/hostname && exec \"$@\"";

pub fn require_root() -> Result<()> {
    ensure!(
        nix::unistd::geteuid().is_root(),
        "that needs root; use sudo"
    );
    Ok(())
}

/// The folder and log of one build. They are for root alone: apt's settings may hold passwords.
pub struct BuildRoot<'a> {
    images: &'a Images,
    folder: PathBuf,
    log_path: PathBuf,
    log: File,
    started: Instant,
    /// Whether the steps get the proxy variables.
    pub proxied: bool,
    emulation: Option<Emulation>,
    arch: Option<Arch>,
    _lock: File,
}

impl<'a> BuildRoot<'a> {
    /// Makes the folder. There is one at a time, so this may wait.
    pub fn new(images: &'a Images) -> Result<Self> {
        require_root()?;
        head::require(&[
            "setpriv",
            "unshare",
            "find",
            "cpio",
            "gzip",
            "xz",
            "zstd",
            "mksquashfs",
            "unsquashfs",
        ])?;
        let _lock = images.lock()?;
        let home = images.folder.canonicalize()?;
        let (folder, log_path) = (home.join(".build"), home.join("build.log"));
        DirBuilder::new().mode(0o700).create(&folder)?;
        // The tree's files would inherit one from the state folder.
        let _ = rustix::fs::removexattr(&folder, acl::DEFAULT);
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(0o600);
        let work = Self {
            images,
            log: options.open(&log_path)?,
            folder,
            log_path,
            started: Instant::now(),
            proxied: false,
            emulation: None,
            arch: None,
            _lock,
        };
        for (name, text) in FILES[0] {
            fs::write(work.path(name), text)?;
        }
        Ok(work)
    }

    /// Lets the steps run that processor's programs.
    pub fn set_arch(&mut self, arch: Arch) -> Result<()> {
        self.emulation = Emulation::start(arch)?;
        self.arch = Some(arch);
        Ok(())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Makes the folder `share` anew, since the tree's programs may have left links in it.
    pub fn new_share(&self) -> Result<PathBuf> {
        let share = self.path("share");
        remove(&share)?;
        fs::create_dir_all(share.join("node"))?;
        fs::set_permissions(&share, Permissions::from_mode(0o755))?;
        for (name, text) in FILES.concat() {
            fs::write(share.join(name), text)?;
        }
        Ok(share)
    }

    /// Tells the tree's own apt and dnf of the repos, for one `command`.
    pub fn offer_repos(
        &self,
        recipe: &Recipe,
        repos: &BuildRepos,
        command: &mut Command,
    ) -> Result<()> {
        let share = self.new_share()?;
        repos.write(
            &recipe.declared.release,
            recipe.arch,
            &share,
            Path::new(SHARE),
        )?;
        let of_repos = fs::read_to_string(share.join("repos.conf")).unwrap_or_default();
        fs::write(share.join("apt.conf"), APT_SETTINGS.to_owned() + &of_repos)?;
        for folder in ["lists/partial", "cache/archives/partial"] {
            fs::create_dir_all(share.join(folder))?;
        }
        command.env("APT_CONFIG", format!("{SHARE}/apt.conf"));
        Ok(())
    }

    /// Makes `tree` a copy of a build, with the ACLs that a boot would give it.
    pub fn unpack(&self, build: &Image) -> Result<()> {
        let root = self.images.path(&build.hash, Part::Root).canonicalize();
        let root = root.with_context(|| format!("cannot read {}@{}", build.name, build.hash))?;
        let unpack = ["unsquashfs", "-no-progress", "-dest", "tree"].map(OsStr::new);
        self.run(&[&unpack[..], &[root.as_os_str()]].concat())?;
        self.new_share()?;
        if inside(&self.path("tree"), || Ok(Path::new(acl::LIST).exists()))? {
            self.run_inside(&["setfacl", "--restore", acl::LIST])?;
        }
        Ok(())
    }

    /// Fails unless the tree would boot the kernel that the recipe holds, with the modules it needs.
    pub fn check_kernel(&self, recipe: &Recipe) -> Result<()> {
        inside(&self.path("tree"), || {
            let version = needs::check(recipe.for_disks)?.version;
            if let Some(held) = recipe.held_kernel() {
                ensure!(
                    version == held,
                    "it would boot the kernel {version}, and its `kernel` is {held}; remove the other"
                );
            }
            kernel::require_modules(&version, &recipe.declared.needs_modules)
        })
    }

    /// Makes `tree` an image. `digest` is that of the recipe which it counts as fitting.
    pub fn complete(
        &self,
        recipe: &Recipe,
        digest: &str,
        origin: Origin,
        secrets: Secrets,
    ) -> Result<Image> {
        self.check_kernel(recipe)?;
        let kernel = self.prepare(recipe, !recipe.declared.imported, secrets)?;
        self.pack(recipe, digest, &kernel, origin)
    }

    /// Adds our files to the tree, unless it lacks something or holds a secret.
    pub fn prepare(
        &self,
        recipe: &Recipe,
        just_installed: bool,
        secrets: Secrets,
    ) -> Result<Kernel> {
        let tree = self.path("tree");
        fs::set_permissions(&tree, Permissions::from_mode(0o755))?;
        std::os::unix::fs::chown(&tree, Some(0), Some(0))?;
        let kernel = inside(&tree, || needs::check(recipe.for_disks))?;
        let (share, sources) = (self.new_share()?, "node-sources.list");
        if self.path(sources).exists() {
            fs::copy(self.path(sources), share.join(sources))?;
        }
        let age = if just_installed { "new" } else { "" };
        let boot = if recipe.for_disks { "disk" } else { "memory" };
        self.run_step("finish.sh", &[age, boot, &kernel.version])?;
        for scrubbed in inside(&tree, || audit("/".as_ref(), secrets))? {
            eprintln!("scrubbed: {scrubbed}");
        }
        if inside(&tree, acl::find)? {
            self.run_step("acls.sh", &[])?;
        }
        Ok(kernel)
    }

    /// Whether the tree has just the files of `other`.
    pub fn equals(&self, other: &Contents) -> Result<bool> {
        let mut files = Contents::of(&self.path("tree"), "")?.files;
        // It varies with how the tree lies on the disk.
        let size = "/usr/lib/provision/unpacked-size";
        files.extend(
            other
                .files
                .get(size)
                .map(|state| (size.into(), state.clone())),
        );
        Ok(files == other.files)
    }

    /// Compresses the prepared tree, and stores it as a build.
    pub fn pack(
        &self,
        recipe: &Recipe,
        digest: &str,
        kernel: &Kernel,
        mut origin: Origin,
    ) -> Result<Image> {
        let share = self.new_share()?;
        self.run_step("pack.sh", &[&kernel.version, &kernel.file])?;
        self.run(&["sh", "compress.sh"])?;
        let made = |name: &str| -> Result<PathBuf> {
            let path = share.join(name);
            let is_file = fs::symlink_metadata(&path).is_ok_and(|found| found.is_file());
            ensure!(is_file, "its programs made no file `{name}`");
            Ok(path)
        };
        let mut packages = fs::read_to_string(made("packages")?)?;
        if packages.is_empty() {
            // The head's dnf lists those of a tree that has no rpm of its own.
            packages = fs::read_to_string(self.path("packages")).unwrap_or_default();
        }
        origin.contents = Contents {
            heritage: origin.contents.heritage,
            ..Contents::of(&self.path("tree"), &packages)?
        };
        let extras = Part::EXTRA.map(|part| (part, self.path(part.name())));
        origin.extras = Vec::from_iter(extras.into_iter().filter(|(_, path)| path.exists()));
        let new = NewImage {
            name: &recipe.declared.name,
            arch: recipe.arch,
            recipe: digest,
            unpacked_size: fs::read_to_string(made("unpacked-size")?)?.trim().parse()?,
            kernel: &made("kernel")?,
            initrd: &self.path("initrd"),
            root: &self.path("root"),
        };
        self.images.add_from(&new, origin)
    }

    /// A command that runs its further arguments in namespaces. Their mounts and processes end with
    /// it, and it ends with us. A script puts `$EMULATED` before whatever runs the tree's programs.
    pub fn command(&self, more_namespaces: &[&str]) -> Command {
        let mut command = Command::new("setpriv");
        command.env_clear().args(["--pdeathsig", "KILL"]);
        if self.arch == Some(Arch::Aarch64) {
            // qemu-user's usual processor has pointer authentication, which is slow to emulate.
            command.env("QEMU_CPU", "cortex-a72");
        }
        if let Some(emulation) = &self.emulation {
            // It is opened here, since its path means nothing in another process namespace.
            command.args(["sh", "-c", "exec \"$@\" 9<\"$0\"", &emulation.namespace()]);
            command.env(
                "EMULATED",
                "nsenter --user=/proc/self/fd/9 --preserve-credentials",
            );
        }
        command
            .args(["unshare", "--mount", "--uts", "--ipc"])
            .args(more_namespaces)
            .args(["--pid", "--fork", "--kill-child", "--mount-proc"])
            .args(["sh", "-c", START, "sh"])
            .current_dir(&self.folder)
            .env("PATH", head::PATH)
            .env("HOME", "/root")
            .env("LC_ALL", "C.UTF-8");
        command
    }

    /// Runs one of the head's programs.
    pub fn run(&self, words: &[impl AsRef<OsStr>]) -> Result<()> {
        let mut command = self.command(&[]);
        let proxies = ["http_proxy", "https_proxy", "no_proxy"];
        let is_proxy = |key: &OsStr| self.proxied && proxies.iter().any(|proxy| key == *proxy);
        command.envs(std::env::vars_os().filter(|(key, _)| is_proxy(key)));
        command.args(words);
        self.run_logged(command)
    }

    fn run_step(&self, script: &str, arguments: &[&str]) -> Result<()> {
        self.run_inside(&[&["sh", &format!("{SHARE}/{script}")], arguments].concat())
    }

    /// Runs one of the tree's programs, with no network.
    pub fn run_inside(&self, words: &[&str]) -> Result<()> {
        let mut command = self.command(&["--net"]);
        // In a session of their own, the tree's programs cannot type into the admin's terminal.
        command.args(["setsid", "--wait", "sh", "enter.sh"]);
        command.args(words);
        self.run_logged(command)
    }

    pub fn run_logged(&self, mut command: Command) -> Result<()> {
        let (output, writer) = std::io::pipe()?;
        command.stdin(Stdio::null());
        let child = command.stdout(writer.try_clone()?).stderr(writer).spawn();
        let mut child = child.context("cannot run setpriv, which is part of util-linux")?;
        // It holds the pipe open.
        drop(command);

        let mut last_lines = VecDeque::new();
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            let line = printable(String::from_utf8_lossy(&line).trim_end(), 500);
            // A full disk must show as the script's error, not as the log's.
            let _ = writeln!(&self.log, "{line}");
            if let Some(stage) = stage(&line) {
                eprintln!("  {:>4} s  {stage}", self.started.elapsed().as_secs());
            } else if let Some(note) = line.strip_prefix("I: note: ") {
                eprintln!("  note: {note}");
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

impl Drop for BuildRoot<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// The slow stage that `line` announces. mmdebstrap and our scripts start such lines with `I:`.
fn stage(line: &str) -> Option<&str> {
    let stage = line.strip_prefix("I: ")?.trim_end_matches('.');
    let slow = [
        "downloading",
        "extracting",
        "installing",
        "running the recipe",
        "making",
        "compressing",
    ];
    slow.iter()
        .any(|verb| stage.starts_with(verb))
        .then_some(stage)
}
