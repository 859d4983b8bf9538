//! Reading an inventory's files and templates from disk, within limits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::sources::{Sources, unix_lines};
use super::{Copied, format};
use crate::stall;

/// The most that is read, for the YAML files, templates and copies together.
const MAX_BYTES: u64 = 64 << 20;
const MAX_TEMPLATE_DEPTH: usize = 8;

impl Sources {
    /// Reads a file, or the `*.yaml` and `*.yml` files of a folder.
    pub fn read(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).context("the inventory's path is not usable")?;
        let shown = path.display();
        let (folder, paths) = match fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(
                "there is no inventory at {shown}; name yours with --inventory, or write one with `provision init`"
            ),
            Ok(metadata) if metadata.is_dir() => (path.clone(), Self::files_in(&path)?),
            _ => (
                path.parent().unwrap_or(&path).to_owned(),
                vec![path.clone()],
            ),
        };
        ensure!(
            !paths.is_empty(),
            "there is no *.yaml file in {shown}; write one with `provision init`"
        );
        let mut allowance = MAX_BYTES;
        let mut files = BTreeMap::new();
        for path in paths {
            files.insert(file_name(&path), read_text(&path, &mut allowance)?);
        }
        let mut sources = Self {
            path,
            folder,
            files,
            templates: BTreeMap::new(),
            copies: Arc::default(),
        };
        if let Some(folder) = format::templates_folder(&sources).filter(|folder| folder.exists()) {
            sources.read_templates(&folder, "", &mut allowance)?;
        }
        sources.copies = Arc::new(read_copies(format::copied_paths(&sources), allowance));
        Ok(sources)
    }

    /// The files of a folder that belong to its inventory.
    pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = visible_entries(folder)?;
        paths.retain(|path| Self::is_yaml(path));
        Ok(paths)
    }

    pub fn is_yaml(path: &Path) -> bool {
        has_extension(path, "yaml") || has_extension(path, "yml")
    }

    /// Each file and template, by where it was read from.
    pub fn by_path(&self) -> Vec<(PathBuf, &str)> {
        let folder = format::templates_folder(self).unwrap_or_default();
        let templates = self.templates.iter();
        let templates =
            templates.map(|(name, text)| (folder.join(format!("{name}.tera")), &**text));
        let files = self
            .files()
            .map(|(name, text)| (self.folder.join(name), text));
        files.chain(templates).collect()
    }

    fn read_templates(&mut self, folder: &Path, prefix: &str, allowance: &mut u64) -> Result<()> {
        ensure!(
            prefix.matches('/').count() <= MAX_TEMPLATE_DEPTH,
            "{} is more than {MAX_TEMPLATE_DEPTH} folders below `templates`; is there a loop of links?",
            folder.display()
        );
        for path in visible_entries(folder)? {
            if path.is_dir() {
                self.read_templates(&path, &format!("{prefix}{}/", file_name(&path)), allowance)?;
            } else if has_extension(&path, "tera") {
                let name = format!("{prefix}{}", file_name(&path.with_extension("")));
                self.templates.insert(name, read_text(&path, allowance)?);
            }
        }
        Ok(())
    }
}

/// What cannot be read is noted, so that `check` can report it at its line.
fn read_copies(paths: BTreeSet<PathBuf>, mut allowance: u64) -> BTreeMap<PathBuf, Copied> {
    let read = |path: PathBuf| {
        let copied = stall::attempt(&path, Copied::read);
        let mut copied = copied.unwrap_or_else(|stall| Copied::Refused(stall.to_string()));
        match allowance.checked_sub(copied.size() as u64) {
            Some(rest) => allowance = rest,
            None => {
                let limit = MAX_BYTES >> 20;
                copied = Copied::Refused(format!(
                    "it takes the inventory past its limit of {limit} MiB"
                ));
            }
        }
        (path, copied)
    };
    paths.into_iter().map(read).collect()
}

/// A folder's entries in order, without hidden ones. Editors and version control keep their own
/// files under names that start with a dot.
fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .with_context(|| format!("cannot read the folder {}", folder.display()))?;
    paths.retain(|path| !file_name(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

fn read_text(path: &Path, allowance: &mut u64) -> Result<String> {
    let shown = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(*allowance + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {shown}"))?;
    *allowance = allowance.checked_sub(bytes.len() as u64).with_context(|| {
        format!(
            "{shown} takes the inventory past its limit of {} MiB",
            MAX_BYTES >> 20
        )
    })?;
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    if damaged {
        let line = text
            .lines()
            .take_while(|line| !line.contains('\u{fffd}'))
            .count()
            + 1;
        bail!("line {line} of {shown} is not UTF-8; save the file as UTF-8");
    }
    Ok(unix_lines(&text))
}
