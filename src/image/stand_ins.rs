//! Files that are in a tree only while its packages' scripts and its `run` are at work. They keep
//! those from taking the head for the node.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::tree::inside;

/// apt and rpm give scripts a PATH in which this comes before the real one.
const UNAME: &str = "/usr/sbin/uname";
/// A plugin of `kernel-install` in /etc replaces the package's own.
const INITRD_MAKERS: [&str; 2] = ["50-dracut.install", "51-dracut-rescue.install"];

pub struct StandIns {
    tree: PathBuf,
    /// Each one's path and text.
    made: Vec<(PathBuf, String)>,
}

impl StandIns {
    pub fn new(tree: PathBuf) -> Self {
        Self {
            tree,
            made: Vec::new(),
        }
    }

    /// Keeps Debian's packages from starting their daemons.
    pub fn start_no_daemon(&mut self) -> Result<()> {
        self.add("/usr/sbin/policy-rc.d".into(), "exit 101")
    }

    /// Keeps a kernel's rpm from making an initrd, which would lack the drivers to come.
    pub fn make_no_initrd(&mut self) -> Result<()> {
        let folder = Path::new("/etc/kernel/install.d");
        (INITRD_MAKERS.iter()).try_for_each(|name| self.add(folder.join(name), "exit 0"))
    }

    /// Makes `uname -r` name the tree's kernel, since drivers are built for the one that it names.
    pub fn name_kernel(&mut self, version: &str) -> Result<()> {
        let version = version.replace(|c: char| !c.is_ascii_graphic() || "'/\\&".contains(c), "_");
        let script = format!(
            "out=$(/bin/uname \"$@\") || exit\n\
             printf '%s\\n' \"$out\" | sed \"s/$(/bin/uname -r)/\"'{version}/'"
        );
        self.remove_if(|path| path == Path::new(UNAME))?;
        self.add(UNAME.into(), &script)
    }

    /// Adds a script, unless the tree has a file of its own there.
    fn add(&mut self, path: PathBuf, script: &str) -> Result<()> {
        let text = format!("#!/bin/sh\n{script}\n");
        let made = &mut self.made;
        inside(&self.tree, || {
            if fs::symlink_metadata(&path).is_err() {
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(&path, &text)?;
                fs::set_permissions(&path, Permissions::from_mode(0o755))?;
                made.push((path, text));
            }
            Ok(())
        })
    }

    pub fn remove(mut self) -> Result<()> {
        self.remove_if(|_| true)
    }

    fn remove_if(&mut self, wanted: fn(&Path) -> bool) -> Result<()> {
        let going = Vec::from_iter(self.made.extract_if(.., |(path, _)| wanted(path)));
        inside(&self.tree, || {
            for (path, text) in going {
                // The recipe may have put a file of its own there.
                if fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
                    fs::remove_file(path)?;
                }
            }
            Ok(())
        })
    }
}
