//! The keys of `images`.

use super::scalars::*;
use super::shape::Shape::{self, *};
use super::shape::{optional, record, required};

#[rustfmt::skip]
pub const IMAGE: Shape = record("an image", &[&[
    required("release", Text(NAME), "The distribution's release, such as bookworm or 9"),
    optional("imported", Flag, "Its builds come from `provision image import`"),
    optional("packages", List(&Text(PACKAGE)), "Packages beyond what the profiles need"),
    optional("repos", List(&Text(REPO_REFERENCE)), "Where packages come from; by default the head's apt sources"),
]]);
