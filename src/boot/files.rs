//! The inventory's `files` folder.

use std::path::PathBuf;

use crate::inventory::Site;

/// The regular file at `path` below `files`. A link that leads out of the folder is not followed,
/// since every user on every node can read what we serve.
pub fn site_file(site: &Site, path: &str) -> Option<PathBuf> {
    let folder = site.files.as_ref()?.canonicalize().ok()?;
    let file = folder.join(path).canonicalize().ok()?;
    (file.starts_with(&folder) && file.is_file()).then_some(file)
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
