//! The netboot's programs for each processor, which `assemble.sh` takes from Debian's packages.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::atomic;
use crate::inventory::Arch;
use crate::store::Owner;

/// Where they are, below the state folder or [`SHIPPED`].
const FOLDER: &str = "netboot/tools-3";
/// Our deb and rpm bring them here.
const SHIPPED: &str = "/usr/share/provision";
const ASSEMBLE: &str = include_str!("assemble.sh");
/// The limit on one assembly, since an archive may stop answering.
const PATIENCE: &str = "20m";

/// The tools of all processors.
pub struct Tools {
    folder: PathBuf,
    owner: Owner,
}

impl Tools {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            folder: state_dir.join(FOLDER),
            owner: Owner::of(state_dir),
        }
    }

    /// The folder of those that were assembled here.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folder that has one processor's `start` and `disk`, if any does.
    pub fn find(&self, arch: Arch) -> Option<PathBuf> {
        let places = [self.folder.clone(), Path::new(SHIPPED).join(FOLDER)];
        let mut places = places.into_iter().map(|it| it.join(arch.name()));
        places.find(|it| it.is_dir())
    }

    /// Assembles one processor's tools, unless they are there. This blocks.
    pub fn require(&self, arch: Arch) -> Result<()> {
        if self.find(arch).is_some() {
            return Ok(());
        }
        self.assemble(arch).with_context(|| {
            format!(
                "the netboot has no tools for {arch}; install provision from its deb or rpm, \
                 which has them, or let this head's apt reach Debian's archive"
            )
        })
    }

    fn assemble(&self, arch: Arch) -> Result<()> {
        let _owner = self.owner.act();
        fs::create_dir_all(&self.folder)?;
        let lock = File::open(&self.folder)?;
        lock.lock()?;
        if self.find(arch).is_some() {
            return Ok(());
        }
        let draft = self.folder.join(".new");
        if draft.exists() {
            fs::remove_dir_all(&draft)?;
        }
        fs::create_dir(&draft)?;
        let mut script = self.owner.command("timeout");
        script.args([PATIENCE, "sh", "-c", ASSEMBLE, "sh", arch.debian_name()]);
        script.arg(draft.canonicalize()?).current_dir("/");
        let output = script.stdin(Stdio::null()).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.lines().next().unwrap_or("it took too long");
        ensure!(output.status.success(), "cannot assemble them: {said}");
        for file in fs::read_dir(&draft)? {
            atomic::sync(&file?.path())?;
        }
        fs::set_permissions(&draft, Permissions::from_mode(0o755))?;
        Ok(atomic::rename(&draft, &self.folder.join(arch.name()))?)
    }
}
