//! The `images`.

use super::repos;
use crate::inventory::ImageRecipe;
use crate::inventory::format::{Entry, Value};
use crate::inventory::report::Reporter;

pub fn image(entry: &Entry, root: &Value, report: &mut Reporter) -> Option<ImageRecipe> {
    let (repos, pins) = repos::references(&entry.value, root, report);
    Some(ImageRecipe {
        name: entry.key.to_string(),
        imported: entry.value.parsed("imported") == Some(true),
        release: entry.value.parsed("release")?,
        packages: entry.value.list("packages"),
        repos,
        pins,
    })
}
