//! How commands name a build.

use anyhow::Result;

use crate::image::{self, Image};
use crate::inventory::{Arch, ImageRef};

/// The build that `NAME[@HASH]` and `--arch` mean.
pub fn named<'a>(builds: &'a [Image], wanted: &ImageRef, arch: Option<Arch>) -> Result<&'a Image> {
    match arch {
        Some(arch) => image::pick_for(builds, wanted, arch),
        None => image::pick(builds, wanted),
    }
}

pub fn label(image: &Image) -> String {
    format!("{}@{}", image.name, image.hash)
}
