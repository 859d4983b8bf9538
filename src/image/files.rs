//! A recipe's `files`: what they come to, and putting them into a tree.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::accounts::Account;
use super::audit::secret_in;
use super::checksum::sha256;
use super::tree::{inside, walk};
use crate::inventory::{ImageFile, ImageFileSource};

/// Each file, folder and link by its path in the tree, so a folder comes before what is in it.
#[derive(Default)]
pub struct Files(BTreeMap<PathBuf, Item>);

struct Item {
    state: State,
    /// The head's file that has its bytes, if it is a copy.
    source: Option<PathBuf>,
}

/// All that an item is in the tree.
#[derive(PartialEq)]
struct State {
    kind: Kind,
    mode: u32,
    owner: String,
    group: String,
}

#[derive(PartialEq)]
enum Kind {
    Folder,
    Text(String),
    /// With the SHA-256 of its bytes.
    Copy(String),
    Link(PathBuf),
}

/// By path, the inode of what is there and when that last changed.
pub type Stamps = BTreeMap<PathBuf, (u64, i64, i64)>;

impl Files {
    /// Reads what is to be copied. An entry for a path inside a copied folder beats the folder's.
    pub fn read(declared: &BTreeMap<String, ImageFile>) -> Result<Self> {
        let mut files = Self::default();
        for (path, file) in declared {
            let added = files.add(Path::new(path), file);
            added.with_context(|| format!("cannot read what `files` has for {path}"))?;
        }
        Ok(files)
    }

    fn add(&mut self, path: &Path, file: &ImageFile) -> Result<()> {
        let mut insert = |path: PathBuf, kind: Kind, mode: u32, source| {
            let is_file = matches!(kind, Kind::Text(_) | Kind::Copy(_));
            let state = State {
                kind,
                mode: file.mode.filter(|_| is_file).unwrap_or(mode & 0o7777),
                owner: file.owner.clone(),
                group: file.group.clone(),
            };
            self.0.insert(path, Item { state, source });
        };
        let top = match &file.source {
            ImageFileSource::Text(text) => {
                insert(path.into(), Kind::Text(text.clone()), 0o644, None);
                return Ok(());
            }
            ImageFileSource::Link(target) => {
                insert(path.into(), Kind::Link(target.into()), 0o777, None);
                return Ok(());
            }
            ImageFileSource::Copy(top) => top,
        };
        let mut copy = |source: &Path, found: &fs::Metadata| {
            let kind = match found {
                _ if found.is_dir() => Kind::Folder,
                _ if found.is_file() => Kind::Copy(sha256(source)?),
                _ if found.is_symlink() => Kind::Link(fs::read_link(source)?),
                _ => bail!("it is not a file, a folder or a link"),
            };
            let path = path.join(source.strip_prefix(top)?).components().collect();
            let source = found.is_file().then(|| source.to_owned());
            insert(path, kind, found.mode(), source);
            Ok(())
        };
        let found = fs::metadata(top).with_context(|| top.display().to_string())?;
        copy(top, &found)?;
        if found.is_dir() {
            walk(top, copy)?;
        }
        Ok(())
    }

    pub fn digest(&self) -> String {
        let mut digest = Sha256::new();
        for (path, Item { state, .. }) in &self.0 {
            let (kind, content) = match &state.kind {
                Kind::Folder => ("folder", &[][..]),
                Kind::Text(text) => ("text", text.as_bytes()),
                Kind::Copy(sum) => ("copy", sum.as_bytes()),
                Kind::Link(target) => ("link", target.as_os_str().as_encoded_bytes()),
            };
            let rest = format!("{kind} {:o} {}:{}", state.mode, state.owner, state.group);
            for part in [
                path.as_os_str().as_encoded_bytes(),
                rest.as_bytes(),
                content,
            ] {
                digest.update(part);
                digest.update([0]);
            }
        }
        hex::encode(digest.finalize())
    }

    /// Whether writing these over `other`'s leaves nothing of those behind.
    pub fn cover(&self, other: &Self) -> bool {
        let is_folder = |item: &Item| item.state.kind == Kind::Folder;
        other.0.iter().all(|(path, theirs)| match self.0.get(path) {
            Some(ours) if is_folder(ours) || is_folder(theirs) => ours.state == theirs.state,
            ours => ours.is_some(),
        })
    }

    /// Whether all of `other` is among these, unchanged.
    pub fn include(&self, other: &Self) -> bool {
        other.0.keys().all(|path| self.agree(other, path))
    }

    fn agree(&self, other: &Self, path: &Path) -> bool {
        self.0.get(path).map(|it| &it.state) == other.0.get(path).map(|it| &it.state)
    }

    pub fn stamps(&self, tree: &Path) -> Result<Stamps> {
        let stamp = |path: &PathBuf| {
            let found = fs::symlink_metadata(path).ok()?;
            let stamp = (found.ino(), found.ctime(), found.ctime_nsec());
            Some((path.clone(), stamp))
        };
        inside(tree, || Ok(self.0.keys().filter_map(stamp).collect()))
    }

    /// Puts them into the tree. One that it has `inherited` stays as its parent's `run` left it,
    /// unless a package has touched it since `before`.
    pub fn write(&self, tree: &Path, inherited: &Self, before: &Stamps) -> Result<()> {
        let now = self.stamps(tree)?;
        for (path, item) in &self.0 {
            if self.agree(inherited, path) && now.get(path) == before.get(path) {
                continue;
            }
            let write = || {
                let source = item.source.as_ref().map(File::open).transpose()?;
                inside(tree, || item.state.place(path, source))
            };
            write().with_context(|| format!("cannot write {path:?} of its `files`"))?;
        }
        Ok(())
    }
}

impl State {
    /// Call it inside the tree.
    fn place(&self, path: &Path, source: Option<File>) -> Result<()> {
        // The system's own folders keep their modes, and `/lib` stays a link.
        if self.kind == Kind::Folder && path.is_dir() {
            return Ok(());
        }
        let (owner, group) = (
            Account::User.id(&self.owner)?,
            Account::Group.id(&self.group)?,
        );
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        match fs::symlink_metadata(path) {
            Ok(found) if found.is_dir() => fs::remove_dir(path).context("a folder is there")?,
            Ok(_) => fs::remove_file(path)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        match &self.kind {
            Kind::Folder => fs::create_dir(path)?,
            Kind::Text(text) => fs::write(path, text)?,
            Kind::Copy(sum) => {
                io::copy(
                    &mut source.context("it has no source")?,
                    &mut File::create(path)?,
                )?;
                ensure!(
                    sha256(path)? == *sum,
                    "its source has changed during the build"
                );
            }
            Kind::Link(target) => {
                symlink(target, path)?;
                return Ok(lchown(path, Some(owner), Some(group))?);
            }
        }
        lchown(path, Some(owner), Some(group))?;
        fs::set_permissions(path, Permissions::from_mode(self.mode))?;
        if let Some(what) = secret_in(path)? {
            bail!(
                "it is {what}, and anyone on the boot network can fetch an image; \
                 put it in a profile's `files`"
            );
        }
        Ok(())
    }
}
