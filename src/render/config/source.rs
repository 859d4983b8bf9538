//! The input of each part of a configuration.

use crate::inventory::{Cluster, Controller, Family, Node};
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
