//! The inventory's `files` folder.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::inventory::Site;
use crate::stall;

/// The regular file at `path` below `files`. A link that leads out of the folder is not followed,
/// since every user on every node can read what we serve. A file that does not answer counts as
/// missing, unless the caller is inside [`stall::or_nothing`].
pub fn site_file(site: &Site, path: &str) -> Option<PathBuf> {
    let folder = site.files.clone()?;
    let asked = folder.join(path);
    stall::attempt(&asked, move |asked| find(&folder, asked)).ok()?
}

fn find(folder: &Path, asked: &Path) -> Option<PathBuf> {
    let (folder, file) = (folder.canonicalize().ok()?, asked.canonicalize().ok()?);
    let file = (file.starts_with(&folder) && file.is_file()).then_some(file)?;
    // NFS answers look-ups from its cache, but asks the server to open a file.
    drop(File::open(&file));
    Some(file)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn nothing_outside_the_folder_is_found() {
        let top = tempfile::tempdir().unwrap();
        let (files, outside) = (top.path().join("files"), top.path().join("outside"));
        fs::create_dir(&files).unwrap();
        fs::write(files.join("kernel"), "").unwrap();
        fs::write(&outside, "").unwrap();
        symlink("kernel", files.join("alias")).unwrap();
        symlink(&outside, files.join("leak")).unwrap();
        let site = Site {
            files: Some(files.clone()),
            ..Site::default()
        };
        let kernel = files.join("kernel").canonicalize().ok();
        assert_eq!(site_file(&site, "alias"), kernel);
        for path in ["../outside", "leak", outside.to_str().unwrap(), "", "a\0"] {
            assert_eq!(site_file(&site, path), None, "{path:?}");
        }
    }
}
