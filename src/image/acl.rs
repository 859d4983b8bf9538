//! POSIX ACLs, which travel as a list in the image; see `steps/acls.sh`.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use rustix::fs::lgetxattr;

use super::tree::{remove, walk};

/// The image's list of ACLs, as `setfacl --restore` takes it.
pub const LIST: &str = "/usr/lib/provision/acls";
/// The files in that list, each ended by a NUL.
const PATHS: &str = "/usr/lib/provision/acl-paths";
pub const DEFAULT: &str = "system.posix_acl_default";
pub const ACCESS: &str = "system.posix_acl_access";
/// The folders on which a node mounts other file systems.
const MOUNT_POINTS: [&str; 5] = ["/boot/efi", "/dev", "/proc", "/run", "/sys"];

/// Whether the distribution sets its ACLs at each boot. `path` may have folders above the root.
pub fn is_set_at_boot(path: &Path) -> bool {
    let tops = ["var/log/journal", "run/log/journal", "var/lib/tpm2-tss"];
    (path.ancestors()).any(|folder| tops.iter().any(|top| folder.ends_with(top)))
}

/// Removes a folder's default ACL, and returns it.
pub fn take_default(folder: &Path) -> Option<Vec<u8>> {
    let mut value = vec![0; lgetxattr(folder, DEFAULT, &mut [0u8; 0][..]).ok()?];
    lgetxattr(folder, DEFAULT, &mut value[..]).ok()?;
    rustix::fs::lremovexattr(folder, DEFAULT).ok()?;
    Some(value)
}

/// Writes [`PATHS`] anew, and says whether there are any. Call it inside the tree.
pub fn find() -> Result<bool> {
    let mut found = Vec::new();
    walk(Path::new("/"), |path, _| {
        let has = |name| lgetxattr(path, name, &mut [0u8; 0][..]).is_ok();
        let is_covered = || MOUNT_POINTS.iter().any(|top| path.starts_with(top));
        if (has(ACCESS) || has(DEFAULT)) && !is_set_at_boot(path) && !is_covered() {
            found.push([b".", path.as_os_str().as_bytes(), b"\0"].concat());
        }
        Ok(())
    })?;
    remove(LIST.as_ref())?;
    remove(PATHS.as_ref())?;
    if !found.is_empty() {
        found.sort();
        fs::write(PATHS, found.concat())?;
    }
    Ok(!found.is_empty())
}
