//! Further builds of a head's image, stored by the product's own code.

use provision::image::{Image, Images, NewImage};
use provision::inventory::Arch;
use testkit::head::{Head, IMAGE_PART};

/// Adds a build of `base`, with the same files as the first.
pub fn build_image(head: &Head) -> Image {
    head.write("part", IMAGE_PART);
    let part = &head.path("part");
    let image = Images::new(&head.path("state")).add(&NewImage {
        name: "base",
        arch: Arch::X86_64,
        recipe: "",
        unpacked_size: 1,
        kernel: part,
        initrd: part,
        root: part,
    });
    image.unwrap()
}
