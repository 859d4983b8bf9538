//! How commands name a build.

use crate::image::Image;

pub fn label(image: &Image) -> String {
    format!("{}@{}", image.name, image.hash)
}
