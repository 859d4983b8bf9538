//! The text of an inventory and of its templates, read once so that later edits cannot mix in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Copied;
use crate::text::without_bom;

/// The files of one inventory, as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources {
    pub(super) path: PathBuf,
    /// Where the files are, and relative paths start.
    pub(super) folder: PathBuf,
    /// File name to text.
    pub(super) files: BTreeMap<String, String>,
    /// The site's templates: the name below their folder, without `.tera`, to the text.
    pub templates: BTreeMap<String, String>,
    /// What each `copy` among nodes' `files` names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub copies: Arc<BTreeMap<PathBuf, Copied>>,
}

impl Sources {
    /// An inventory of one file that is not on disk.
    pub fn from_text(yaml: &str) -> Self {
        let yaml = unix_lines(without_bom(yaml));
        Self {
            path: "/inventory/cluster.yaml".into(),
            folder: "/inventory".into(),
            files: [("cluster.yaml".to_owned(), yaml)].into(),
            templates: BTreeMap::new(),
            copies: Arc::default(),
        }
    }

    /// The file or folder that was read, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Each file's name and text, in the order in which spans number them.
    pub(super) fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|(name, text)| (&**name, &**text))
    }
}

pub(super) fn unix_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
