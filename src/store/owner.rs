//! The state folder's owner, in whose name root writes there. A file is the owner's from the moment
//! that it exists, however the command ends, and a link in the folder leads root nowhere that the
//! owner could not go.

use std::marker::PhantomData;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::unistd::{Gid, Uid, geteuid, setfsgid, setfsuid};

/// The user and group that own the state folder, if root must write in their name.
#[derive(Clone, Copy, Debug)]
pub struct Owner(Option<(Uid, Gid)>);

/// A guard from [`Owner::act`]. Until this is dropped, the thread has the owner's access to files.
/// It must start no other thread meanwhile, which would have that access for good.
#[must_use]
pub struct Acting {
    before: Option<(Uid, Gid)>,
    _this_thread: PhantomData<*const ()>,
}

impl Owner {
    pub fn of(state_dir: &Path) -> Self {
        let folder = state_dir.metadata().ok();
        let folder = folder.filter(|folder| geteuid().is_root() && folder.uid() != 0);
        Self(folder.map(|folder| (folder.uid().into(), folder.gid().into())))
    }

    /// The owner's ids, if we are root and the owner is someone else.
    pub fn other(self) -> Option<(Uid, Gid)> {
        self.0
    }

    pub fn act(self) -> Acting {
        Acting {
            before: self.0.map(switch),
            _this_thread: PhantomData,
        }
    }

    /// A command that runs as the owner, for a program that writes in the folder.
    pub fn command(self, program: &str) -> Command {
        let mut command = Command::new(program);
        if let Some((user, group)) = self.0 {
            command.uid(user.as_raw()).gid(group.as_raw());
        }
        command
    }
}

impl Drop for Acting {
    fn drop(&mut self) {
        self.before.map(switch);
    }
}

/// Sets this thread's ids for access to files, and returns those that it replaces.
fn switch((user, group): (Uid, Gid)) -> (Uid, Gid) {
    (setfsuid(user), setfsgid(group))
}
