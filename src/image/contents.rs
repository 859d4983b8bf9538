//! What a build holds, kept beside it so that comparing two needs neither root nor unpacking.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::checksum::sha256;
use super::tree::{inside, walk};

/// The packages and files of one build.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    /// Each package's version, by name.
    pub packages: BTreeMap<String, String>,
    /// By path: the mode, the owner, and a checksum or a link's target.
    pub files: BTreeMap<String, String>,
    pub heritage: Heritage,
}

/// What another build must know to start from this one. It is empty unless a recipe alone made it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Heritage {
    /// The digest of the recipe, without what its nodes need.
    pub recipe: String,
    /// The packages that its nodes asked for.
    pub wanted_by_nodes: BTreeSet<String>,
    /// The packages that it has only for that reason.
    pub added_for_nodes: BTreeSet<String>,
}

/// A package or file that differs between two builds.
#[derive(Debug, Serialize)]
pub struct Change<'a> {
    pub name: &'a str,
    pub from: Option<&'a String>,
    pub to: Option<&'a String>,
}

impl Contents {
    /// Reads a tree. `packages` has a name and a version on each line.
    pub(super) fn of(tree: &Path, packages: &str) -> Result<Self> {
        let mut contents = Self::default();
        let lines: BTreeSet<_> = packages.lines().collect();
        for (name, version) in lines.iter().filter_map(|line| line.split_once(' ')) {
            // Several kernels can be installed at once.
            (contents.packages.entry(name.to_owned()))
                .and_modify(|versions| *versions += &format!(", {version}"))
                .or_insert_with(|| version.to_owned());
        }
        // rpm lists the keys that it knows as if they were packages.
        (contents.packages).retain(|name, _| !name.starts_with("gpg-pubkey."));
        inside(tree, || {
            walk(Path::new("/"), |path, found| {
                let mut state = format!("{:o} {}:{}", found.mode(), found.uid(), found.gid());
                if found.is_file() {
                    state += &format!(" {}", &sha256(path)?[..16]);
                } else if found.is_symlink() {
                    state += &format!(" {}", fs::read_link(path)?.display());
                }
                contents.files.insert(path.display().to_string(), state);
                Ok(())
            })
        })?;
        Ok(contents)
    }
}

impl<'a> Change<'a> {
    pub fn between(
        old: &'a BTreeMap<String, String>,
        new: &'a BTreeMap<String, String>,
    ) -> Vec<Self> {
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let changes = names.into_iter().map(|name| Self {
            name,
            from: old.get(name),
            to: new.get(name),
        });
        changes.filter(|change| change.from != change.to).collect()
    }
}
