//! Writing back what the inventory's `copy` entries named. The state database has it.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};

use crate::inventory::{Copied, CopiedItem};
use crate::store::Owner;

pub(super) const OTHERS_READ: u32 = 0o004;

/// Makes `top`, whole or not at all, in a folder that exists. What others may not read goes to the
/// state folder's owner, so that the daemon can.
pub fn write_copy(copied: &Copied, top: &Path, owner: Owner) -> Result<()> {
    let write = || {
        // Beside `top`, since a folder that is not writable cannot move to another parent.
        let mut draft = top.as_os_str().to_owned();
        draft.push(".restoring");
        let draft = Path::new(&draft);
        let _ = fs::remove_dir_all(draft).or_else(|_| fs::remove_file(draft));
        let (mut folders, mut modes) = (HashSet::new(), Vec::new());
        for (name, item) in copied.items() {
            let name = Path::new(name);
            let is_plain = (name.components()).all(|part| matches!(part, Component::Normal(_)));
            ensure!(
                is_plain && name.parent().is_none_or(|above| folders.contains(above)),
                "it has {name:?}, which no backup of provision has"
            );
            let path = draft.iter().chain(name).collect::<std::path::PathBuf>();
            match item {
                CopiedItem::Link(target) => symlink(target, &path)?,
                CopiedItem::Folder { mode } => {
                    fs::create_dir(&path)?;
                    folders.insert(name);
                    modes.push((path, *mode));
                }
                CopiedItem::File { mode, contents } => {
                    let mut options = File::options();
                    let mut file =
                        (options.write(true).create_new(true).mode(0o600)).open(&path)?;
                    file.write_all(&contents.bytes)?;
                    file.sync_all()?;
                    modes.push((path, *mode));
                }
            }
        }
        for (path, mode) in modes.into_iter().rev() {
            if let Some((user, group)) = owner.other().filter(|_| mode & OTHERS_READ == 0) {
                lchown(&path, Some(user.as_raw()), Some(group.as_raw()))?;
            }
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        Ok(fs::rename(draft, top)?)
    };
    write().with_context(|| format!("cannot write {}", top.display()))
}
