//! The `images`, resolved.

use std::collections::BTreeMap;

/// One of the `images`: what to build.
#[derive(Clone, Debug, PartialEq)]
pub struct ImageRecipe {
    pub name: String,
    pub imported: bool,
    pub release: String,
    pub packages: Vec<String>,
    /// Keys of [`Site::repos`]. With none, the image is built from the head's own apt sources.
    pub repos: Vec<String>,
    /// Snapshot ids by repo, from `NAME@SNAPSHOT`.
    pub pins: BTreeMap<String, String>,
}
