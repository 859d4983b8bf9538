//! The images in an OCI or Docker archive that is unpacked at `/`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::checksum::sha256;
use crate::inventory::Arch;

const LARGEST_INDEX: u64 = 4 << 20;
const MOST_LAYERS: usize = 500;
const MOST_MANIFESTS: usize = 200;
const MOST_NESTED_INDEXES: usize = 4;

/// One image of an archive.
#[derive(PartialEq)]
struct Container {
    /// Its processor as OCI spells it, if the archive says.
    platform: Option<String>,
    /// The paths of its layers, lowest first.
    layers: Vec<String>,
}

/// The layers of the archive's only image, or else of its image for each of `wanted` that it has.
/// `None` if it is no such archive.
pub fn layers(wanted: &[Arch]) -> Result<Option<Vec<Vec<File>>>> {
    let mut all = Vec::new();
    if Path::new("/oci-layout").exists() {
        oci(&json("index.json")?, None, 0, &mut 0, &mut all)?;
    } else if Path::new("/manifest.json").exists() && !Path::new("/usr").exists() {
        let path = |path: &Value| path.as_str().unwrap_or_default().to_owned();
        let manifest = json("manifest.json")?;
        for image in items(&manifest).iter().take(MOST_MANIFESTS) {
            all.push(Container {
                platform: platform_in(&path(&image["Config"])),
                layers: items(&image["Layers"]).iter().map(path).collect(),
            });
        }
    } else {
        return Ok(None);
    }
    let mut chosen = Vec::new();
    for &arch in wanted {
        let name = if arch.is_power() {
            arch.name()
        } else {
            arch.debian_name()
        };
        let fitting = all.iter().filter(|it| it.platform.as_deref() == Some(name));
        match Vec::from_iter(fitting)[..] {
            [] => {}
            [image] => chosen.push(image),
            ref several => bail!("it holds {} {arch} images; save exactly one", several.len()),
        }
    }
    if all.len() == 1 {
        chosen = Vec::from_iter(&all);
    }
    ensure!(
        !chosen.is_empty(),
        "it holds {} images, and none says that it is for {}; save exactly one, or choose with --arch",
        all.len(),
        Vec::from_iter(wanted.iter().map(|arch| arch.name())).join(" or ")
    );
    let opened = chosen.into_iter().map(|Container { layers, .. }| {
        ensure!(
            (1..=MOST_LAYERS).contains(&layers.len()),
            "it has {} layers, and an image has 1 to {MOST_LAYERS}",
            layers.len()
        );
        layers.iter().map(|path| open(path)).collect()
    });
    opened.collect::<Result<_>>().map(Some)
}

/// Adds the images that an OCI index or manifest leads to. `read` counts the documents.
fn oci(
    document: &Value,
    platform: Option<&str>,
    depth: usize,
    read: &mut usize,
    all: &mut Vec<Container>,
) -> Result<()> {
    let blob = |descriptor: &Value| {
        let digest = descriptor["digest"].as_str().unwrap_or_default();
        format!("blobs/{}", digest.replace(':', "/"))
    };
    if let Some(layers) = document["layers"].as_array() {
        let image = Container {
            platform: (platform.map(String::from))
                .or_else(|| platform_in(&blob(&document["config"]))),
            layers: layers.iter().map(blob).collect(),
        };
        // One image is listed once for each of its tags.
        if !all.contains(&image) {
            all.push(image);
        }
        return Ok(());
    }
    ensure!(
        depth < MOST_NESTED_INDEXES,
        "its indexes are nested more than {MOST_NESTED_INDEXES} deep"
    );
    for descriptor in items(&document["manifests"]) {
        let platform = descriptor["platform"]["architecture"].as_str();
        let path = blob(descriptor);
        // Attestations have the platform `unknown`, and Docker lists platforms that it did not save.
        if platform.is_some_and(|it| it == "unknown" || !Path::new(&path).is_file()) {
            continue;
        }
        *read += 1;
        ensure!(
            *read <= MOST_MANIFESTS,
            "it has more than {MOST_MANIFESTS} manifests"
        );
        oci(&json(&path)?, platform, depth + 1, read, all)?;
    }
    Ok(())
}

/// The processor that an image's configuration names.
fn platform_in(configuration: &str) -> Option<String> {
    Some(
        json(configuration).ok()?["architecture"]
            .as_str()?
            .to_owned(),
    )
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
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
