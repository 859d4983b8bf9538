//! Finished images: `images/HASH/` in the state folder, which appears whole or not at all.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Contents;
use super::checksum::sha256;
use crate::atomic;
use crate::inventory::{Arch, ImageRef};
use crate::render::ImageVariables;
use crate::store::Owner;

const MANIFEST: &str = "manifest.json";
const CONTENTS: &str = "contents.json";
/// Holds the time at which a build was last made the newest again.
const REUSED: &str = "reused";
const MANIFEST_VERSION: u32 = 1;
const HASH_DIGITS: usize = 16;

/// One build of an image, as its manifest describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// Its name in the store: a hash of the other fields, and through them of its files.
    pub hash: String,
    pub name: String,
    pub arch: Arch,
    pub built: Timestamp,
    /// A digest of what the build was asked for.
    pub recipe: String,
    pub kernel_sha256: String,
    pub initrd_sha256: String,
    pub root_sha256: String,
    pub root_size: u64,
    /// The bytes that the root takes on a disk.
    pub unpacked_size: u64,
    /// Those of [`Part::EXTRA`] that it has, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extras: BTreeMap<String, Extra>,
    /// The snapshot of each repo that it was built from. Its nodes stay on these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub snapshots: BTreeMap<String, String>,
    /// The build that `image shell` made it from.
    pub parent: Option<String>,
    /// The build of an image that it extends, from whose tree it started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// When `image build` last went back to it. This is not in the manifest, which never changes.
    #[serde(skip)]
    pub reused: Option<Timestamp>,
}

/// A file that not every build has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extra {
    pub sha256: String,
    pub size: u64,
}

impl Image {
    pub fn extra(&self, part: Part) -> Option<&Extra> {
        self.extras.get(part.name())
    }

    /// When it became its image's newest build.
    fn newest_since(&self) -> Timestamp {
        self.reused.unwrap_or(self.built)
    }
}

/// What a build was made from, and what it holds.
#[derive(Default)]
pub(super) struct Origin {
    pub snapshots: BTreeMap<String, String>,
    pub parent: Option<String>,
    pub base: Option<String>,
    pub contents: Contents,
    /// Its files beyond those of [`NewImage`].
    pub extras: Vec<(Part, PathBuf)>,
}

impl From<&Image> for ImageVariables {
    fn from(image: &Image) -> Self {
        Self {
            name: image.name.clone(),
            hash: image.hash.clone(),
            root_sha256: image.root_sha256.clone(),
            root_size: image.root_size,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Manifest<T> {
    version: u32,
    image: T,
}

/// One of a build's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Kernel,
    /// The drivers that reach the head. In a build without `DiskDrivers`, it has those too.
    Initrd,
    Root,
    DiskDrivers,
    /// The root without its bulk, for a node whose memory cannot hold the root.
    Excerpt,
}

impl Part {
    /// Those that a build may lack.
    pub const EXTRA: [Self; 2] = [Self::DiskDrivers, Self::Excerpt];

    /// Its name on disk and in URLs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Initrd => "initrd",
            Self::Root => "root",
            Self::DiskDrivers => "disk-drivers",
            Self::Excerpt => "excerpt",
        }
    }
}

/// The files of a build that is about to be stored.
pub struct NewImage<'a> {
    pub name: &'a str,
    pub arch: Arch,
    pub recipe: &'a str,
    pub unpacked_size: u64,
    pub kernel: &'a Path,
    pub initrd: &'a Path,
    pub root: &'a Path,
}

/// The store of builds.
#[derive(Clone, Debug)]
pub struct Images {
    pub(super) folder: PathBuf,
    owner: Owner,
}

impl Images {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            folder: state_dir.join("images"),
            owner: Owner::of(state_dir),
        }
    }

    /// The path of one file of a build. `hash` must come from an [`Image`], never straight from a
    /// request.
    pub fn path(&self, hash: &str, part: Part) -> PathBuf {
        self.home(hash).join(part.name())
    }

    pub fn home(&self, hash: &str) -> PathBuf {
        self.folder.join(hash)
    }

    /// The builds, oldest first, without those that cannot be read.
    pub fn list(&self) -> Result<Vec<Image>> {
        Ok(self.scan()?.0)
    }

    /// The images, oldest first, and why each of the others cannot be read.
    pub fn scan(&self) -> Result<(Vec<Image>, Vec<String>)> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Default::default()),
            entries => entries.with_context(|| format!("cannot read {}", self.folder.display()))?,
        };
        let (mut images, mut damaged) = (Vec::new(), Vec::new());
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name();
            let name = name.as_encoded_bytes();
            if name.len() == HASH_DIGITS && name.iter().all(u8::is_ascii_hexdigit) {
                let path = entry.path().join(MANIFEST);
                match read_manifest(&path) {
                    Ok(mut image) => {
                        let reused = fs::read_to_string(entry.path().join(REUSED));
                        image.reused = reused.ok().and_then(|time| time.parse().ok());
                        images.push(image);
                    }
                    Err(error) => {
                        damaged.push(format!("cannot read {}: {error:#}", path.display()))
                    }
                }
            }
        }
        images.sort_by_key(Image::newest_since);
        Ok((images, damaged))
    }

    /// Stores a build, by copying its three files in.
    pub fn add(&self, new: &NewImage) -> Result<Image> {
        self.add_from(new, Origin::default())
    }

    pub(super) fn add_from(&self, new: &NewImage, origin: Origin) -> Result<Image> {
        let context = || format!("cannot store the image in {}", self.folder.display());
        self.store(new, origin).with_context(context)
    }

    /// Makes an earlier build its image's newest. It keeps its hash, so nodes that run it are up to
    /// date again. The caller holds the lock.
    pub(super) fn make_newest(&self, image: &Image) -> Result<Image> {
        let is_rival = |other: &Image| other.name == image.name && other.arch == image.arch;
        if self.list()?.into_iter().rfind(is_rival).as_ref() == Some(image) {
            return Ok(image.clone());
        }
        let (now, path) = (self.now()?, self.home(&image.hash).join(REUSED));
        let _owner = self.owner.act();
        let write = || -> Result<()> {
            let staging = tempfile::TempDir::with_prefix_in(".add-", &self.folder)?;
            let draft = staging.path().join(REUSED);
            fs::write(&draft, now.to_string())?;
            seal(&draft, 0o444)?;
            Ok(atomic::rename(&draft, &path)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Image {
            reused: Some(now),
            ..image.clone()
        })
    }

    /// A time that counts as the newest, even if the clock has gone back.
    fn now(&self) -> Result<Timestamp> {
        let last = self.list()?.last().map(Image::newest_since);
        let after = last.map(|last| last + SignedDuration::from_nanos(1));
        Ok(Timestamp::now().max(after.unwrap_or_default()))
    }

    pub fn contents(&self, hash: &str) -> Result<Contents> {
        let path = self.folder.join(hash).join(CONTENTS);
        let read = || -> Result<_> { Ok(serde_json::from_slice(&fs::read(&path)?)?) };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Takes the lock on making and removing builds, and clears away what a killed holder has left.
    pub fn lock(&self) -> Result<File> {
        let owner = self.owner.act();
        let file =
            fs::create_dir_all(&self.folder).and_then(|()| File::create(self.folder.join(".lock")));
        let file = file.with_context(|| format!("cannot write to {}", self.folder.display()))?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            eprintln!("waiting for another `provision image` to end");
        }
        file.lock()?;
        // A build's tree is root's.
        drop(owner);
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == ".build" || name == ".old" || name.as_encoded_bytes().starts_with(b".add-") {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(file)
    }

    /// Removes a build. The caller holds the lock.
    pub fn remove(&self, image: &Image) -> Result<()> {
        let _owner = self.owner.act();
        let (home, doomed) = (self.folder.join(&image.hash), self.folder.join(".old"));
        let removed = fs::rename(&home, &doomed).and_then(|()| fs::remove_dir_all(doomed));
        removed.with_context(|| format!("cannot remove {}", home.display()))
    }

    fn store(&self, new: &NewImage, origin: Origin) -> Result<Image> {
        let open = |path: &Path| {
            File::open(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let (kernel, initrd, root) = (open(new.kernel)?, open(new.initrd)?, open(new.root)?);
        let root_size = root.metadata()?.len();
        let extra_files = (origin.extras.iter()).map(|(part, path)| Ok((*part, open(path)?)));
        let extra_files = extra_files.collect::<Result<Vec<_>>>()?;
        let _owner = self.owner.act();
        fs::create_dir_all(&self.folder)?;
        // Whatever the builder's umask, every admin must be able to read images.
        seal(&self.folder, 0o755)?;
        let staging = tempfile::TempDir::with_prefix_in(".add-", &self.folder)?;
        let copy = |mut from: File, part: Part| -> Result<String> {
            let to = staging.path().join(part.name());
            std::io::copy(&mut from, &mut File::create(&to)?)?;
            seal(&to, 0o444)?;
            sha256(&to)
        };
        let mut extras = BTreeMap::new();
        for (part, file) in extra_files {
            let (size, sha256) = (file.metadata()?.len(), copy(file, part)?);
            extras.insert(part.name().to_owned(), Extra { sha256, size });
        }
        let mut image = Image {
            hash: String::new(),
            name: new.name.to_owned(),
            arch: new.arch,
            built: self.now()?,
            recipe: new.recipe.to_owned(),
            kernel_sha256: copy(kernel, Part::Kernel)?,
            initrd_sha256: copy(initrd, Part::Initrd)?,
            root_sha256: copy(root, Part::Root)?,
            root_size,
            unpacked_size: new.unpacked_size,
            extras,
            snapshots: origin.snapshots,
            parent: origin.parent,
            base: origin.base,
            reused: None,
        };
        image.hash = hex::encode(Sha256::digest(serde_json::to_vec(&image)?));
        image.hash.truncate(HASH_DIGITS);

        let contents = staging.path().join(CONTENTS);
        fs::write(&contents, serde_json::to_vec(&origin.contents)?)?;
        seal(&contents, 0o444)?;
        let manifest = Manifest {
            version: MANIFEST_VERSION,
            image: &image,
        };
        let path = staging.path().join(MANIFEST);
        fs::write(&path, serde_json::to_vec_pretty(&manifest)?)?;
        seal(&path, 0o444)?;
        seal(staging.path(), 0o755)?;
        atomic::rename(staging.path(), &self.folder.join(&image.hash))?;
        Ok(image)
    }
}

/// The newest build of the image for one processor, or the one that is pinned.
pub fn pick_for<'a>(images: &'a [Image], wanted: &ImageRef, arch: Arch) -> Result<&'a Image> {
    let name = &wanted.name;
    let Some(pin) = &wanted.pin else {
        let builds = images
            .iter()
            .filter(|it| it.name == *name && it.arch == arch);
        return builds.max_by_key(|it| it.newest_since()).with_context(|| {
            let is_built = images.iter().any(|it| it.name == *name);
            let for_arch = if is_built { format!(" for {arch}") } else { String::new() };
            format!("the image `{name}` has not been built{for_arch}; run `provision image build {name}`")
        });
    };
    let image = pinned(images, name, pin)?;
    ensure!(
        image.arch == arch,
        "`{name}@{pin}` was built for {}, and not for {arch}; pin another from `provision image list`",
        image.arch
    );
    Ok(image)
}

/// As [`pick_for`], where the pin or the image's builds leave only one processor.
pub fn pick<'a>(images: &'a [Image], wanted: &ImageRef) -> Result<&'a Image> {
    let name = &wanted.name;
    if let Some(pin) = &wanted.pin {
        return pinned(images, name, pin);
    }
    let is_built = |arch: &Arch| images.iter().any(|it| it.name == *name && it.arch == *arch);
    let arches = Vec::from_iter(Arch::ALL.into_iter().filter(is_built));
    ensure!(
        arches.len() <= 1,
        "`{name}` has builds for {}; choose with --arch, or write {name}@HASH",
        Vec::from_iter(arches.iter().map(|arch| arch.name())).join(" and ")
    );
    pick_for(
        images,
        wanted,
        arches.first().copied().unwrap_or(Arch::X86_64),
    )
}

fn pinned<'a>(images: &'a [Image], name: &str, pin: &str) -> Result<&'a Image> {
    let builds = images.iter().filter(|image| image.name == name);
    let prefix = pin.to_ascii_lowercase();
    let mut pinned = builds.filter(|image| image.hash.starts_with(&prefix));
    match (pinned.next(), pinned.next()) {
        (Some(image), None) => Ok(image),
        (Some(_), Some(_)) => {
            bail!(
                "`{name}@{pin}` fits several builds; take more digits from `provision image list`"
            )
        }
        (None, _) => bail!(
            "there is no build `{name}@{pin}`; pin one from `provision image list`, \
             or remove the pin and run `provision image build {name}`"
        ),
    }
}

fn read_manifest(path: &Path) -> Result<Image> {
    let manifest: Manifest<serde_json::Value> = serde_json::from_slice(&fs::read(path)?)?;
    ensure!(
        manifest.version == MANIFEST_VERSION,
        "a newer provision built this image; upgrade, or remove the image's folder"
    );
    Ok(serde_json::from_value(manifest.image)?)
}

fn seal(path: &Path, mode: u32) -> std::io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    atomic::sync(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(images: &Images, name: &str) -> Image {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "abc").unwrap();
        let new = NewImage {
            name,
            arch: Arch::X86_64,
            recipe: "",
            unpacked_size: 3,
            kernel: file.path(),
            initrd: file.path(),
            root: file.path(),
        };
        images.add(&new).unwrap()
    }

    fn base(pin: Option<&str>) -> ImageRef {
        ImageRef {
            name: "base".into(),
            pin: pin.map(Into::into),
        }
    }

    #[test]
    fn an_added_image_is_listed_and_an_unfinished_one_is_not() {
        let state = tempfile::tempdir().unwrap();
        let images = Images::new(state.path());
        assert_eq!(images.list().unwrap(), []);
        let image = add(&images, "base");
        fs::create_dir(images.folder.join(".add-123")).unwrap();
        assert!(image.root_sha256.starts_with("ba7816bf8f01cfea"));
        assert_eq!(
            fs::read(images.path(&image.hash, Part::Root)).unwrap(),
            b"abc"
        );
        assert_eq!(images.list().unwrap(), [image]);
    }

    #[test]
    fn the_newest_build_is_picked_unless_one_is_pinned() {
        let state = tempfile::tempdir().unwrap();
        let images = Images::new(state.path());
        let all = ["base", "base", "other"].map(|name| add(&images, name));
        let refusal = |images, pin| pick(images, &base(pin)).unwrap_err().to_string();
        assert_eq!(pick(&all, &base(None)).unwrap(), &all[1]);
        let pin = all[0].hash[..12].to_uppercase();
        assert_eq!(pick(&all, &base(Some(&pin))).unwrap(), &all[0]);
        assert!(refusal(&all, Some("")).contains("several builds"));
        assert!(refusal(&all, Some(&all[2].hash)).contains("no build"));
        assert!(refusal(&[], None).contains("provision image build base"));
    }

    #[test]
    fn a_build_made_after_the_clock_went_back_is_the_newest() {
        let state = tempfile::tempdir().unwrap();
        let images = Images::new(state.path());
        let mut image = add(&images, "base");
        image.built += SignedDuration::from_hours(24);
        let path = images.home(&image.hash).join(MANIFEST);
        fs::remove_file(&path).unwrap();
        let version = MANIFEST_VERSION;
        fs::write(
            path,
            serde_json::to_vec(&Manifest { version, image }).unwrap(),
        )
        .unwrap();
        let later = add(&images, "base");
        assert_eq!(pick(&images.list().unwrap(), &base(None)).unwrap(), &later);
    }

    #[test]
    fn a_manifest_from_a_newer_release_is_refused_by_name() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, r#"{"version": 2, "image": {}}"#).unwrap();
        let error = read_manifest(file.path()).unwrap_err();
        assert!(error.to_string().contains("a newer provision"));
    }
}
