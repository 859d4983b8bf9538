//! The input of each part of a configuration.

use crate::inventory::{Cluster, Controller, Family, ImageRecipe, Installer, Node};
use crate::render::Templates;
use crate::render::variables::Variables;

/// What each part of a configuration is made from.
pub struct Source<'a> {
    pub cluster: &'a Cluster,
    pub node: &'a Node,
    pub family: &'static Family,
    pub variables: Variables<'a>,
    pub controller: Option<&'a Controller>,
    pub templates: &'a Templates,
}

impl Source<'_> {
    /// The image that the node runs, if it has no installer.
    pub fn image(&self) -> Option<&ImageRecipe> {
        let Installer::Image(image) = &self.cluster.system_of(self.node)?.installer else {
            return None;
        };
        self.cluster.site.images.get(&image.name)
    }

    /// Whether its image has a tree that we did not build.
    pub fn is_imported(&self) -> bool {
        self.image().is_some_and(|image| image.import.is_some())
    }
}
