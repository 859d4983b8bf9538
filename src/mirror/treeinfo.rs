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

    /// Each variant's id and its `repository`, as written.
    pub fn variants(&self) -> impl Iterator<Item = (&str, &str)> {
        let repositories = self.0.iter().filter(|((_, key), _)| key == "repository");
        repositories.filter_map(|((section, _), folder)| Some((variant_of(section)?, &**folder)))
    }
}

fn variant_of(section: &str) -> Option<&str> {
    (section.strip_prefix("variant-")).or_else(|| section.strip_prefix("addon-"))
}

/// The file with each variant among `changes` moved to another folder, or with `None`, removed.
pub fn edited(bytes: &[u8], changes: &BTreeMap<String, Option<String>>) -> Vec<u8> {
    if changes.is_empty() {
        return bytes.to_vec();
    }
    let (tree, text) = (Treeinfo::parse(bytes), String::from_utf8_lossy(bytes));
    let is_kept = |id: &&str| changes.get(*id) != Some(&None);
    let folder_of = |id: &str| match changes.get(id) {
        Some(folder) => folder.clone(),
        None => clean(tree.variants().find(|(one, _)| *one == id)?.1),
    };
    // `[general]` repeats what one variant says.
    let general = tree
        .0
        .get(&("general".into(), "variant".into()))
        .map(String::as_str);
    let stand_in = tree.variants().map(|(id, _)| id).find(is_kept);
    let shown = general.map(|id| Some(id).filter(is_kept).or(stand_in).unwrap_or(id));
    let (mut out, mut section) = (String::new(), "");
    for line in without_bom(&text).lines() {
        if let Some(name) = line.trim().strip_prefix('[') {
            section = name.trim_end_matches(']');
        }
        let (variant, changed) = match section {
            "general" => (shown, general),
            _ => (variant_of(section), variant_of(section)),
        };
        if section != "general" && variant.is_some_and(|id| !is_kept(&id)) {
            continue;
        }
        let moved = variant.filter(|_| changed.is_some_and(|id| changes.contains_key(id)));
        let (key, value) = line.split_once('=').unwrap_or_default();
        let value = match (key.trim(), moved.and_then(folder_of)) {
            ("variants" | "addons", _) => {
                let ids = value.split(',').map(str::trim).filter(is_kept);
                Some(Vec::from_iter(ids).join(","))
            }
            ("variant", _) if section == "general" => shown.map(String::from),
            ("repository", Some(folder)) if folder.is_empty() => Some(".".to_owned()),
            ("repository", folder) => folder,
            ("packages" | "packagedir", Some(folder)) => clean(&format!("{folder}/Packages")),
            _ => None,
        };
        match value {
            Some(value) if value.is_empty() && section != "tree" => {}
            Some(value) => out += &format!("{} = {value}\n", key.trim()),
            None => out.extend([line, "\n"]),
        }
    }
    out.into_bytes()
}

/// The file without the variants that lie outside the tree, which a snapshot may have been stored
/// with. An outside `BaseOS` can only be the tree itself.
pub fn confined(bytes: &[u8]) -> Vec<u8> {
    let tree = Treeinfo::parse(bytes);
    let outside = tree
        .variants()
        .filter(|(_, folder)| clean(folder).is_none());
    let change = |id: &str| {
        (
            id.to_owned(),
            id.eq_ignore_ascii_case("BaseOS").then(String::new),
        )
    };
    edited(bytes, &outside.map(|(id, _)| change(id)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TREE: &str = "[general]\npackagedir = ../App/Packages\nrepository = ../App/\nvariant = App\n\
        [tree]\nvariants = App,BaseOS\n[variant-App]\nrepository = ../App/\n[variant-BaseOS]\nrepository = .\n";

    #[test]
    fn a_variant_is_moved_or_removed_wherever_it_is_named() {
        let moved = edited(
            TREE.as_bytes(),
            &[("App".into(), Some("App".into()))].into(),
        );
        let expected = TREE.replace("../App/\n", "App\n").replace("../", "");
        assert_eq!(String::from_utf8(moved).unwrap(), expected);
        assert_eq!(
            String::from_utf8(confined(TREE.as_bytes())).unwrap(),
            "[general]\npackagedir = Packages\nrepository = .\nvariant = BaseOS\n\
             [tree]\nvariants = BaseOS\n[variant-BaseOS]\nrepository = .\n"
        );
    }
}
