//! Whether a node's loader is there and can start what it will be given. `check` and `install`
//! both ask.

use std::path::PathBuf;

use super::loader::{LoaderFile, YABOOT};
use super::obstacle::Obstacle;
use super::{BootPlatform, TreeLoaders, yaboot};
use crate::inventory::{Cluster, Loader, Node};
use crate::lifecycle::{Delivery, OneOff};
use crate::render::{Disclosure, Document, Subject, Templates};

/// A stand-in for a window's token. It is as long as a real one, since length is what is checked.
const TOKEN: &str = "00000000000000000000000000000000";

/// The loaders of one [`BootPlatform`], as they are now.
pub struct LoaderSet {
    pub missing: Vec<(&'static LoaderFile, Obstacle)>,
    yaboot: Option<yaboot::Limits>,
}

impl LoaderSet {
    pub fn gather(platform: BootPlatform, tree: &TreeLoaders) -> Self {
        let needed = platform.needed().iter();
        let missing = needed.filter(|file| platform.find(file, tree).is_none());
        let limits = || yaboot::Limits::of(platform.find(&YABOOT, tree).as_deref());
        Self {
            missing: missing.map(|file| (file, platform.lack_of(file))).collect(),
            yaboot: (platform.loader() == Loader::Yaboot).then(limits),
        }
    }

    /// Checks that the loader can start the kernel and initrd. `path` has `None` for a file that is
    /// not at hand.
    pub fn check_files(&self, path: impl Fn(Delivery) -> Option<PathBuf>) -> Result<(), Obstacle> {
        let Some(limits) = &self.yaboot else {
            return Ok(());
        };
        let [kernel, initrd] = [Delivery::Kernel, Delivery::Initrd].map(path);
        limits.check_files(kernel.as_deref(), initrd.as_deref())
    }

    /// Checks that the loader can read the config that `node` would be served.
    pub fn check_config(
        &self,
        cluster: &Cluster,
        node: &Node,
        templates: &Templates,
        one_off: Option<&OneOff>,
    ) -> Result<(), Obstacle> {
        let Some(limits) = &self.yaboot else {
            return Ok(());
        };
        let mut subject = Subject::preview(cluster, node, None);
        if let Some(window) = &mut subject.window {
            (window.token, window.one_off) = (TOKEN, one_off);
        }
        // A template that does not render is reported with all the others.
        let config = subject.render(templates, Document::Yaboot, Disclosure::Placeholders);
        limits.check_config(&config.unwrap_or_default())
    }
}
