//! The `images`, resolved.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// One of the `images`: what to build, merged with all that it extends.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImageRecipe {
    pub name: String,
    /// The images that it extends, directly or not, the nearest first.
    pub ancestors: Vec<String>,
    pub imported: bool,
    /// The imported image that its tree comes from: itself, or one of its ancestors.
    pub import: Option<String>,
    pub release: String,
    /// The names, globs and groups to install, less those that a later removal takes back.
    pub packages: Vec<String>,
    /// The names and globs that `packages` has after a `-`, less those that it lists again later.
    pub removals: Vec<String>,
    /// The stream of each of dnf's modules.
    pub streams: BTreeMap<String, String>,
    /// Keys of [`Site::repos`]. With none, the image is built from the head's own apt sources.
    pub repos: Vec<String>,
    /// Snapshot ids by repo, from `NAME@SNAPSHOT`.
    pub pins: BTreeMap<String, String>,
    /// The version at which the kernel is held.
    pub kernel: Option<String>,
    /// The files, by absolute path.
    pub files: BTreeMap<String, ImageFile>,
    /// Shell scripts, in order.
    pub run: Vec<String>,
    pub needs_modules: Vec<String>,
}

impl ImageRecipe {
    /// Whether one of its removals fits that package.
    pub fn removes(&self, package: &str) -> bool {
        self.removals.iter().any(|glob| fits_glob(glob, package))
    }
}

/// One of an image's `files`.
#[derive(Clone, Debug, PartialEq)]
pub struct ImageFile {
    pub source: ImageFileSource,
    pub owner: String,
    pub group: String,
    /// By default a copy has its source's.
    pub mode: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ImageFileSource {
    Text(String),
    /// A file or folder of the head's.
    Copy(PathBuf),
    /// The target of a symbolic link.
    Link(String),
}

/// Whether `name` fits `glob`, in which `*` stands for any text.
pub fn fits_glob(glob: &str, name: &str) -> bool {
    let mut pieces = glob.split('*');
    let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}
