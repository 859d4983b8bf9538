//! The kernel and initrd that a node starts, from an image or from its distribution's installer.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Daemon;
use crate::boot::site_file;
use crate::image::Part;
use crate::inventory::{Cluster, System};
use crate::lifecycle::Delivery;

impl Daemon {
    /// `image` is a window's. Tell [`crate::lifecycle::Record::delivered`] when it has been sent.
    pub(super) fn boot_path(&self, image: &str, file: Delivery) -> Option<PathBuf> {
        let part = match file {
            Delivery::Kernel => Part::Kernel,
            Delivery::Initrd => Part::Initrd,
        };
        let built = || Some(self.images.path(&self.build(image)?.hash, part));
        self.installers.path(image, file).or_else(built)
    }

    /// Sets aside the system's installer as it is now, and returns its id. This blocks.
    pub(super) fn keep_installer(&self, cluster: &Cluster, system: &System) -> Result<String> {
        let own = |key: &str, path: &Option<String>| {
            let path = path
                .as_ref()
                .with_context(|| format!("its system has no `{key}`"))?;
            site_file(&cluster.site, path).with_context(|| {
                format!("its system's `{key}`, {path}, is not a file below `files`")
            })
        };
        let (kernel, initrd) = (
            own("kernel", &system.kernel)?,
            own("initrd", &system.initrd)?,
        );
        self.installers.prune(&self.fleet.armed_images());
        self.installers.keep(&kernel, &initrd)
    }
}
