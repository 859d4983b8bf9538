//! A site's file server, for real, on the head of a lab.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Machine, Netns, eventually};

/// NFS-Ganesha, which needs nothing of the kernel. It exports `/home`, with alice's in it.
pub struct FileServer {
    _machine: Machine,
    homes: TempDir,
}

impl FileServer {
    pub fn start(network: &Netns) -> Self {
        let homes = tempfile::tempdir().unwrap();
        fs::set_permissions(&homes, Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(homes.path().join("alice")).unwrap();
        chown(homes.path().join("alice"), Some(2001), Some(2001)).unwrap();
        let config = format!(
            "NFS_CORE_PARAM {{ Protocols = 4; Enable_NLM = false; Enable_RQUOTA = false; }}
            NFSV4 {{ Graceless = true; RecoveryRoot = /var/lib; Only_Numeric_Owners = true; }}
            EXPORT {{
                Export_Id = 1; Path = {:?}; Pseudo = /home; Protocols = 4;
                Access_Type = RW; SecType = sys; FSAL {{ Name = VFS; }}
            }}\n",
            homes.path()
        );
        let _machine = Machine::start(network, &[("ganesha.conf", &config)]);
        _machine
            .run("ganesha.nfsd -f /etc/ganesha.conf -L /var/log/nfs -p /run/nfs >/dev/null 2>&1");
        eventually("the NFS server is up", || {
            (_machine.succeeds("grep 'SERVER INITIALIZED' /var/log/nfs")).then_some(())
        });
        Self { _machine, homes }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.homes.path().join(name)
    }
}
