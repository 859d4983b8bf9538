//! POSIX ACLs, which travel as a list in the image; see `steps/acls.sh`.

use std::path::Path;

use anyhow::{Result, bail};
use rustix::fs::lgetxattr;

use super::tree::walk;

pub const LIST: &str = "/usr/lib/provision/acls";
pub const DEFAULT: &str = "system.posix_acl_default";
const ACCESS: &str = "system.posix_acl_access";

/// Whether the distribution sets its ACLs at each boot. `path` may have folders above the root.
pub fn is_set_at_boot(path: &Path) -> bool {
    let tops = ["var/log/journal", "run/log/journal", "var/lib/tpm2-tss"];
    (path.ancestors()).any(|folder| tops.iter().any(|top| folder.ends_with(top)))
}

/// Call it inside the tree.
pub fn refuse_unlisted() -> Result<()> {
    if Path::new(LIST).exists() {
        return Ok(());
    }
    let mut first = None;
    walk(Path::new("/"), |path, _| {
        let has = |name| lgetxattr(path, name, &mut [0u8; 0][..]).is_ok();
        if first.is_none() && (has(ACCESS) || has(DEFAULT)) && !is_set_at_boot(path) {
            first = Some(path.to_owned());
        }
        Ok(())
    })?;
    match first {
        Some(path) => bail!("{path:?} has an ACL, which would be lost; add the package `acl`"),
        None => Ok(()),
    }
}
