//! `.treeinfo`, which describes an Anaconda installer tree.

use std::collections::BTreeMap;

use super::path::clean;
use crate::text::without_bom;

pub const NAMES: [&str; 2] = [".treeinfo", "treeinfo"];

/// The values of a `.treeinfo`, by section and key.
pub struct Treeinfo(BTreeMap<(String, String), String>);

impl Treeinfo {
    pub fn parse(bytes: &[u8]) -> Self {
        let (mut values, mut section) = (BTreeMap::new(), "");
        let text = String::from_utf8_lossy(bytes);
        for line in without_bom(&text).lines().map(str::trim) {
            if let Some(name) = line.strip_prefix('[') {
                section = name.trim_end_matches(']');
            } else if let Some((key, value)) = line
                .split_once('=')
                .filter(|_| !line.starts_with(['#', ';']))
            {
                values.insert(
                    (section.to_owned(), key.trim().to_owned()),
                    value.trim().to_owned(),
                );
            }
        }
        Self(values)
    }

    /// The value as a path inside the tree.
    pub fn path(&self, section: &str, key: &str) -> Option<String> {
        clean(self.0.get(&(section.to_owned(), key.to_owned()))?)
    }

    /// Keys and values of the sections whose names start so.
    pub fn under(&self, prefix: &'static str) -> impl Iterator<Item = (&str, &str)> {
        let values = self
            .0
            .iter()
            .filter(move |((section, _), _)| section.starts_with(prefix));
        values.map(|((_, key), value)| (&**key, &**value))
    }

    /// The installer's second stage, which must come from the same build as the initrd.
    pub fn stage2(&self) -> impl Iterator<Item = String> {
        self.under("stage2").filter_map(|(_, path)| clean(path))
    }

    /// The folders of its repos, such as `BaseOS` and `AppStream`.
    pub fn repos(&self) -> impl Iterator<Item = String> {
        let repositories = self
            .under("variant-")
            .filter(|(key, _)| *key == "repository");
        repositories.filter_map(|(_, folder)| clean(folder))
    }
}
