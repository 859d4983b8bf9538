//! An image from a container archive, a tarball or a folder.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::build_root::BuildRoot;
use super::checksum::sha256;
use super::layer::Unpacker;
use super::recipe::{Recipe, declared};
use super::store::Origin;
use super::tree::inside;
use super::{Image, Images, Secrets};
use crate::inventory::Cluster;

const LARGEST_INDEX: u64 = 4 << 20;
const MOST_LAYERS: usize = 500;
const MOST_NESTED_INDEXES: usize = 4;

/// Makes a build of the image `name` from `source`.
pub fn import(
    cluster: &Cluster,
    name: &str,
    images: &Images,
    source: &Path,
    secrets: Secrets,
) -> Result<Image> {
    ensure!(
        declared(&cluster.site, name)?.imported,
        "the next build would replace it; give the image `imported: true` in the inventory"
    );
    let recipe = Recipe::new(cluster, name)?;
    let source = source.canonicalize()?;
    let work = BuildRoot::new(images)?;
    ensure!(
        !work.path("").starts_with(&source),
        "the state folder is inside it"
    );
    let mut unpacker = Unpacker::default();
    let unpacked = work.path("unpacked");
    let folder = if source.is_dir() {
        &source
    } else {
        fs::create_dir(&unpacked)?;
        ensure!(
            unpacker.unpack(File::open(&source)?, &unpacked)?,
            "it lacks the end of a tar archive, so it was cut short; make or copy it again"
        );
        &unpacked
    };
    let tree = work.path("tree");
    if let Some(layers) = inside(folder, layers)? {
        fs::create_dir(&tree)?;
        for (number, layer) in (1..).zip(layers) {
            let applied = unpacker.unpack(layer, &tree);
            applied.with_context(|| format!("layer {number}"))?;
        }
    } else if source.is_dir() {
        let root = root_of(folder)?.join(".");
        let copy = ["cp", "--archive", "--one-file-system"].map(Path::new);
        work.run(&[&copy[..], &[&root, &tree]].concat())?;
    } else {
        fs::rename(root_of(folder)?, &tree)?;
    }
    work.complete(&recipe, &recipe.digest(), Origin::default(), secrets)
}

/// The system's root in `folder`. Warewulf keeps it in `rootfs`, and a tarball often has one folder
/// at its top.
fn root_of(folder: &Path) -> Result<std::path::PathBuf> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            folders.push(entry.path());
        }
    }
    Ok(match &folders[..] {
        [only] if only.join("usr").symlink_metadata().is_ok() => only.clone(),
        _ => folder.to_owned(),
    })
}

/// The layers of the container image that is unpacked at `/`, lowest first, if it is one.
fn layers() -> Result<Option<Vec<File>>> {
    let paths = if Path::new("/oci-layout").exists() {
        oci_layers()?
    } else if Path::new("/manifest.json").exists() && !Path::new("/usr").exists() {
        let manifest = json("manifest.json")?;
        let layers = items(&only(items(&manifest).iter().collect())?["Layers"]);
        let path = |layer: &Value| layer.as_str().unwrap_or_default().to_owned();
        layers.iter().map(path).collect()
    } else {
        return Ok(None);
    };
    ensure!(
        (1..=MOST_LAYERS).contains(&paths.len()),
        "it has {} layers, and an image has 1 to {MOST_LAYERS}",
        paths.len()
    );
    let files: Result<_> = paths.iter().map(|path| open(path)).collect();
    files.map(Some)
}

fn oci_layers() -> Result<Vec<String>> {
    let blob = |descriptor: &Value| {
        let digest = descriptor["digest"].as_str().unwrap_or_default();
        format!("blobs/{}", digest.replace(':', "/"))
    };
    // OCI spells amd64 and arm64 as Debian does. Attestations have the platform `unknown`.
    let fits = |descriptor: &&Value| {
        let arch = descriptor["platform"]["architecture"].as_str();
        arch.is_none_or(|arch| arch == Recipe::ARCH.debian_name())
    };
    let mut document = json("index.json")?;
    for _ in 0..=MOST_NESTED_INDEXES {
        if let Some(layers) = document["layers"].as_array() {
            return Ok(layers.iter().map(blob).collect());
        }
        let mut manifests: Vec<_> = items(&document["manifests"]).iter().filter(fits).collect();
        // One image is listed once for each of its tags.
        manifests.dedup_by_key(|descriptor| blob(descriptor));
        document = json(&blob(only(manifests)?))?;
    }
    bail!("its indexes are nested more than {MOST_NESTED_INDEXES} deep")
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn only(images: Vec<&Value>) -> Result<&Value> {
    match images[..] {
        [image] => Ok(image),
        _ => bail!(
            "it holds {} {} images; save exactly one",
            images.len(),
            Recipe::ARCH
        ),
    }
}

fn json(path: &str) -> Result<Value> {
    let mut bytes = Vec::new();
    open(path)?.take(LARGEST_INDEX).read_to_end(&mut bytes)?;
    serde_json::from_slice(&bytes).with_context(|| format!("{path:?} is not JSON of up to 4 MiB"))
}

fn open(path: &str) -> Result<File> {
    ensure!(Path::new(path).is_file(), "it lacks the file {path:?}");
    if let Some(digest) = path.strip_prefix("blobs/sha256/") {
        ensure!(
            sha256(Path::new(path))? == digest,
            "{path:?} does not have that checksum; the archive is damaged"
        );
    }
    Ok(File::open(path)?)
}
