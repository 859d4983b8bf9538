//! Copies of the kernel and initrd of an installer or a boot entry, named by their content. A node
//! starts the pair that it was armed with, whatever becomes of the originals.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::site_file;
use crate::atomic;
use crate::inventory::{Installer, Site, System};
use crate::lifecycle::Delivery;

/// The start of an installer's id, which tells it from the hash of an image.
const PREFIX: &str = "installer-";
/// How long an unused copy is kept, since an admin may take a while to answer `install`'s question.
const GRACE: Duration = Duration::from_secs(24 * 3600);

pub fn is_installer(id: &str) -> bool {
    let hash = id.strip_prefix(PREFIX);
    hash.is_some_and(|hash| hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// Each thing that the system's installer needs and does not have, with the fix.
pub fn installer_lacks(site: &Site, system: &System) -> Vec<(String, String)> {
    let name = &system.name;
    let files = [
        ("kernel", &system.kernel),
        ("initrd", &system.initrd),
        ("iso", &system.iso),
    ];
    let absent = files.iter().filter_map(|(key, path)| {
        let path = path
            .as_ref()
            .filter(|path| site_file(site, path).is_none())?;
        Some((
            format!("the `{key}` of the system `{name}`, {path}, is not a file below `files`"),
            "put it there".into(),
        ))
    });
    let mut lacks: Vec<_> = absent.collect();
    let is_iso = |path: &String| path.ends_with(".iso");
    match system.installer {
        Installer::Autoinstall if !system.iso.as_ref().is_some_and(is_iso) || system.kernel.is_none() || system.initrd.is_none() => lacks.push((
            format!("the system `{name}` needs `iso`, `kernel` and `initrd`"),
            "put the live server's .iso below `files`, with its casper/vmlinuz and casper/initrd".into(),
        )),
        Installer::Kickstart | Installer::Preseed if system.repos.is_empty() && system.answers.is_none() => lacks.push((
            format!("the system `{name}` has no `repos`, so its installer would ask where to install from"),
            "name the distribution's own tree first in `repos`".into(),
        )),
        _ => {}
    }
    lacks
}

/// The kept copies, in `installers/` of the state folder.
pub struct Installers(PathBuf);

impl Installers {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("installers"))
    }

    pub fn path(&self, id: &str, file: Delivery) -> Option<PathBuf> {
        let path = is_installer(id).then(|| self.0.join(id).join(file.name()));
        path.filter(|path| path.exists())
    }

    /// Copies a kernel and its initrd in, and returns the pair's id. This blocks.
    pub fn keep(&self, kernel: &Path, initrd: Option<&Path>) -> Result<String> {
        fs::create_dir_all(&self.0)?;
        let draft = tempfile::tempdir_in(&self.0)?;
        let mut hash = Sha256::new();
        let initrd = initrd.map(|path| (Delivery::Initrd, path));
        for (file, source) in [(Delivery::Kernel, kernel)].into_iter().chain(initrd) {
            let copy = draft.path().join(file.name());
            let size = fs::copy(source, &copy).with_context(|| {
                format!("cannot copy {} to {}", source.display(), self.0.display())
            })?;
            hash.update(size.to_be_bytes());
            let (mut copy, mut buffer) = (File::open(copy)?, vec![0; 1 << 16]);
            while let count @ 1.. = copy.read(&mut buffer)? {
                hash.update(&buffer[..count]);
            }
            copy.sync_all()?;
        }
        atomic::sync(draft.path())?;
        let id = format!("{PREFIX}{}", hex::encode(&hash.finalize()[..8]));
        let folder = self.0.join(&id);
        if let Err(error) = fs::rename(draft.path(), &folder)
            && !folder.is_dir()
        {
            return Err(error).with_context(|| format!("cannot make {}", folder.display()));
        }
        // An arming that names it must not outlive it in a power cut.
        atomic::sync(&self.0)?;
        File::open(&folder)?.set_modified(SystemTime::now())?;
        Ok(id)
    }

    /// Removes the old copies that are not `in_use`. One that cannot be removed is tried again next
    /// time.
    pub fn prune(&self, in_use: &HashSet<String>) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let changed = entry.metadata().and_then(|about| about.modified());
            let old = changed.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > GRACE));
            if old && !in_use.contains(&*entry.file_name().to_string_lossy()) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_old_copies_that_no_node_needs_are_pruned() {
        let state = tempfile::tempdir().unwrap();
        let (installers, file) = (Installers::new(state.path()), state.path().join("file"));
        let [armed, unused, recent] = ["a", "b", "c"].map(|text| {
            fs::write(&file, text).unwrap();
            installers.keep(&file, Some(&file)).unwrap()
        });
        assert_eq!(installers.keep(&file, Some(&file)).unwrap(), recent);
        for id in [&armed, &unused] {
            let folder = File::open(installers.0.join(id)).unwrap();
            folder.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        installers.prune(&HashSet::from([armed.clone()]));
        let kernel = |id: &str| fs::read_to_string(installers.path(id, Delivery::Kernel)?).ok();
        assert_eq!(kernel(&armed).as_deref(), Some("a"));
        assert_eq!(kernel(&unused), None);
        assert_eq!(kernel(&recent).as_deref(), Some("c"));
        assert_eq!(installers.path("installer-/../..", Delivery::Kernel), None);
    }
}
