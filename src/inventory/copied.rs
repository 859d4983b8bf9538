//! What a `copy` under `files` names. It is read and stored with the inventory, so nodes get what
//! was applied.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text::printable;

/// The limit on a node's `files`, all of which its shell holds in memory.
pub const MAX_FILE_BYTES: usize = 16 << 20;
/// The most files, folders and links of one copy. A node compares each at every run.
const MAX_ITEMS: usize = 4096;

/// What was at a path when the inventory was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Copied {
    Absent,
    /// Why it cannot be copied.
    Refused(String),
    /// Each item by its path below the top, which is itself the empty path. Parents come first.
    Found(BTreeMap<String, CopiedItem>),
}

/// One file, folder or link of a copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CopiedItem {
    File { mode: u32, contents: Contents },
    Folder { mode: u32 },
    Link(String),
}

/// A file's bytes, which all nodes share, and their SHA-256.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Contents {
    pub sha256: String,
    pub bytes: Arc<[u8]>,
}

impl Contents {
    fn new(bytes: Vec<u8>) -> Self {
        Self {
            sha256: hex::encode(Sha256::digest(&bytes)),
            bytes: bytes.into(),
        }
    }
}

impl From<Contents> for String {
    fn from(contents: Contents) -> Self {
        BASE64_STANDARD.encode(contents.bytes)
    }
}

impl TryFrom<String> for Contents {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self::new)
    }
}

impl Copied {
    /// Reads a file or a folder. Only `top` itself is followed if it is a link. This blocks.
    pub fn read(top: &Path) -> Self {
        match fs::metadata(top) {
            Err(error) if error.kind() == ErrorKind::NotFound => Self::Absent,
            _ => read_items(top)
                .map_or_else(|error| Self::Refused(format!("{error:#}")), Self::Found),
        }
    }

    pub fn items(&self) -> impl Iterator<Item = (&str, &CopiedItem)> {
        let items = match self {
            Self::Found(items) => Some(items),
            Self::Absent | Self::Refused(_) => None,
        };
        (items.into_iter().flatten()).map(|(name, item)| (&**name, item))
    }

    /// The item at this path below the top.
    pub fn item(&self, below: &Path) -> Option<&CopiedItem> {
        match self {
            Self::Found(items) => items.get(below.to_str()?),
            Self::Absent | Self::Refused(_) => None,
        }
    }

    /// The bytes of all its files.
    pub fn size(&self) -> usize {
        let size = |(_, item): (_, &CopiedItem)| match item {
            CopiedItem::File { contents, .. } => contents.bytes.len(),
            CopiedItem::Folder { .. } | CopiedItem::Link(_) => 0,
        };
        self.items().map(size).sum()
    }
}

fn read_items(top: &Path) -> Result<BTreeMap<String, CopiedItem>> {
    let (mut items, mut allowance) = (BTreeMap::new(), MAX_FILE_BYTES);
    let mut waiting = vec![(String::new(), top.to_owned())];
    while let Some((name, path)) = waiting.pop() {
        let cannot_read = || format!("cannot read {}", path.display());
        let about = match name.is_empty() {
            true => fs::metadata(&path),
            false => fs::symlink_metadata(&path),
        };
        let about = about.with_context(cannot_read)?;
        let mode = about.permissions().mode() & 0o7777;
        let item = if about.is_symlink() {
            let target = fs::read_link(&path).with_context(cannot_read)?;
            CopiedItem::Link(plain_name(&target, &path)?)
        } else if about.is_dir() {
            for entry in fs::read_dir(&path).with_context(cannot_read)? {
                let inner = entry.with_context(cannot_read)?.path();
                waiting.push((plain_name(inner.strip_prefix(top)?, &inner)?, inner));
                if items.len() + waiting.len() > MAX_ITEMS {
                    bail!("it has more than {MAX_ITEMS} files; put them in a package or an image");
                }
            }
            CopiedItem::Folder { mode }
        } else if about.is_file() {
            let mut bytes = Vec::new();
            File::open(&path)
                .and_then(|file| file.take(allowance as u64 + 1).read_to_end(&mut bytes))
                .with_context(cannot_read)?;
            allowance = allowance.checked_sub(bytes.len()).with_context(|| {
                let limit = MAX_FILE_BYTES >> 20;
                format!("it has more than {limit} MiB; put large files in a package or an image")
            })?;
            let contents = Contents::new(bytes);
            CopiedItem::File { mode, contents }
        } else {
            bail!("{} is not a file, a folder or a link", path.display());
        };
        items.insert(name, item);
    }
    Ok(items)
}

/// A name that fits on one line of a node's notes and reports.
fn plain_name(name: &Path, of: &Path) -> Result<String> {
    let name = name
        .to_str()
        .filter(|name| !name.contains(char::is_control));
    name.map(String::from).with_context(|| {
        let shown = printable(&of.to_string_lossy(), 300);
        format!("the name or the target of {shown} has a control character, or is not UTF-8")
    })
}
