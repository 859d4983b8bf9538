//! POSIX ACLs, which squashfs cannot hold. They travel as a list that systemd sets at boot.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{lgetxattr, lremovexattr};
use rustix::io::Errno;

use super::tree::walk;

pub const LIST: &str = "/etc/tmpfiles.d/provision-acls.conf";
const ACCESS: &str = "system.posix_acl_access";
pub const DEFAULT: &str = "system.posix_acl_default";
/// The kernel's limit on an extended attribute.
const LARGEST: usize = 64 << 10;

/// Whether the distribution sets its ACLs at each boot. `path` may have folders above the root.
pub fn is_set_at_boot(path: &Path) -> bool {
    let tops = ["var/log/journal", "var/lib/tpm2-tss"];
    (path.ancestors()).any(|folder| tops.iter().any(|top| folder.ends_with(top)))
}

/// Moves every ACL into [`LIST`]. Call it inside the tree.
pub fn move_to_list() -> Result<()> {
    let (mut lines, mut buffer) = (Vec::new(), vec![0; LARGEST]);
    walk(Path::new("/"), |path, found| {
        if found.is_symlink() || is_set_at_boot(path) {
            return Ok(());
        }
        let mut words = Vec::new();
        for (name, prefix) in [(ACCESS, ""), (DEFAULT, "default:")] {
            let length = match lgetxattr(path, name, &mut buffer[..]) {
                Err(Errno::NODATA | Errno::OPNOTSUPP) => continue,
                length => length?,
            };
            lremovexattr(path, name)?;
            for (who, bits) in entries(&buffer[..length]) {
                // The mode's group bits are the mask, which may be more than the group has.
                if name == ACCESS && who == "group:" {
                    let mode = found.mode() & (!0o70 | u32::from(bits) << 3);
                    fs::set_permissions(path, Permissions::from_mode(mode))?;
                }
                let letter = |bit, letter| if bits & bit == 0 { '-' } else { letter };
                let [r, w, x] = [letter(4, 'r'), letter(2, 'w'), letter(1, 'x')];
                words.push(format!("{prefix}{who}:{r}{w}{x}"));
            }
        }
        if !words.is_empty() {
            lines.push(format!(
                "a {} - - - - {}\n",
                literal(path)?,
                words.join(",")
            ));
        }
        Ok(())
    })?;
    if lines.is_empty() {
        return Ok(());
    }
    lines.sort();
    // It removes itself, so that what an admin later sets on a node's disk stays.
    let list = fs::read_to_string(LIST).unwrap_or_else(|_| format!("r! {LIST}\n"));
    fs::create_dir_all(Path::new(LIST).with_file_name(""))?;
    fs::write(LIST, list + &lines.concat()).with_context(|| format!("cannot write {LIST}"))
}

/// From the kernel's form: a version, and then each entry's tag, permissions and id.
fn entries(value: &[u8]) -> impl Iterator<Item = (String, u8)> {
    let (entries, _) = value.get(4..).unwrap_or_default().as_chunks();
    entries.iter().map(|&[tag, _, bits, _, id @ ..]: &[u8; 8]| {
        let who = match tag {
            0x01 => "user:".into(),
            0x02 => format!("user:{}", u32::from_le_bytes(id)),
            0x04 => "group:".into(),
            0x08 => format!("group:{}", u32::from_le_bytes(id)),
            0x10 => "mask:".into(),
            _ => "other:".into(),
        };
        (who, bits)
    })
}

/// systemd unquotes a path, expands its specifiers, and then takes it as a pattern. Not all of its
/// versions know C's escapes.
fn literal(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|it| !it.contains(char::is_control));
    let text = text.context("it has an ACL, and a name that cannot be listed; rename it")?;
    let spell = |c| match c {
        '%' => "%%".to_owned(),
        '"' => r#"\""#.to_owned(),
        '\\' => r"\\\\".to_owned(),
        '*' | '?' | '[' | ']' | '{' | '}' => format!(r"\\{c}"),
        _ => c.into(),
    };
    Ok(format!(
        "\"{}\"",
        String::from_iter(text.chars().map(spell))
    ))
}
