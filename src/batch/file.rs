//! The files we own: a header that tells our text from anyone else's, and safe replacement.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::atomic;

const NOTICE: &str = "# Written by provision from its inventory. Edits here are replaced.";

/// A file that the batch system is given.
pub struct BatchFile {
    pub name: String,
    /// Where it is written. `None` for commands, which are run and not stored.
    pub path: Option<PathBuf>,
    pub text: String,
}

impl BatchFile {
    pub(super) fn at(path: PathBuf, text: String) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (name, path) = (name.into_owned(), Some(path.clone()));
        Self { name, path, text }
    }
}

/// The text of the one of `files` that belongs at `path`.
pub fn text_for<'a>(files: &'a [BatchFile], path: &Path) -> Option<&'a str> {
    let file = files.iter().find(|file| file.path.as_deref() == Some(path));
    file.map(|file| file.text.as_str())
}

pub fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

/// Puts the header on `body`. Its first digest names the text, also where the header stands alone,
/// and the second shows whether what follows was edited.
pub fn seal(body: &str) -> String {
    let digest = digest(body.as_bytes());
    format!("{NOTICE}\n# layout {digest} content {digest}\n{body}")
}

/// [`seal`] for Lua, whose comments start otherwise.
pub fn seal_lua(body: &str) -> String {
    format!("--{}", seal(body).replacen('\n', "\n--", 1))
}

/// The line of digests and what follows it.
fn unsealed(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches("--").strip_prefix(NOTICE)?;
    let text = text.strip_prefix('\n')?.trim_start_matches("--");
    text.strip_prefix("# layout ")?.split_once('\n')
}

/// Whether we wrote it, though it may have been edited since.
pub fn was_ours(text: &str) -> bool {
    unsealed(text).is_some()
}

/// Whether someone else wrote `text`, and it is more than white space.
pub fn is_foreign(text: &str) -> bool {
    !text.trim().is_empty() && !was_ours(text)
}

/// `text` without our header.
pub fn body(text: &str) -> &str {
    unsealed(text).map_or(text, |(_, body)| body)
}

/// The digest that names the text, if this is our text and has not been edited.
pub fn layout(text: &[u8]) -> Option<&str> {
    let (digests, body) = unsealed(str::from_utf8(text).ok()?)?;
    let (layout, content) = digests.split_once(" content ")?;
    (content == digest(body.as_bytes())).then_some(layout)
}

/// What is known of a controller that has restarted with `text`, but has yet to pass it on.
pub fn layout_only(text: &str) -> String {
    let layout = layout(text.as_bytes()).unwrap_or_default();
    format!("{NOTICE}\n# layout {layout} content {}\n", digest(b""))
}

pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => (result.map(Some)).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn read_text(path: &Path) -> Result<Option<String>> {
    Ok(read(path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// The text at `path`, or an empty one if there is no such file.
pub fn text_at(path: &Path) -> Result<String> {
    Ok(read_text(path)?.unwrap_or_default())
}

pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Makes `path` hold `text`, after saving what someone else wrote there.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    match read(path)? {
        Some(old) if old == text.as_bytes() => return Ok(()),
        Some(old) if layout(&old).is_none() => {
            let copy = path.with_added_extension(format!("saved-{}", digest(&old)));
            write(&copy, &old, fs::metadata(path)?.permissions().mode())?;
            tracing::warn!("{} was not ours; see {}", path.display(), copy.display());
        }
        _ => {}
    }
    write(path, text.as_bytes(), 0o644)
}

/// The path of the copy that the controller is known to have loaded. By it, a reload that failed
/// is still owed after we restart.
pub fn loaded_path(path: &Path) -> PathBuf {
    path.with_added_extension("loaded")
}

pub fn record_loaded(path: &Path, text: &str) -> Result<()> {
    write(&loaded_path(path), text.as_bytes(), 0o644)
}

/// The text that the scheduler is known to run with.
pub fn last_good(path: &Path) -> Result<Option<String>> {
    let loaded = read_text(&loaded_path(path))?.filter(|text| !text.is_empty());
    match loaded {
        Some(loaded) if body(&loaded).is_empty() => {
            Ok(read_text(path)?.filter(|text| layout_only(text) == loaded))
        }
        loaded => Ok(loaded),
    }
}

pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    write(path, bytes, 0o600)
}

fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    atomic::write(path, bytes, mode).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_others_wrote_is_saved_and_what_we_wrote_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("slurm.conf");
        fs::write(&path, "theirs").unwrap();
        replace(&path, &seal("one")).unwrap();
        replace(&path, &seal("two")).unwrap();
        let edited = seal("two") + " and an edit";
        fs::write(&path, &edited).unwrap();
        replace(&path, &seal("three")).unwrap();

        let files = fs::read_dir(folder.path()).unwrap();
        let mut texts: Vec<_> = files
            .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
            .collect();
        texts.sort_by_key(String::len);
        assert_eq!(texts, ["theirs".into(), seal("three"), edited]);
    }
}
