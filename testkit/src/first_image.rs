//! The build of `base` that every test's head starts with, in version 1 of the stored format.

use std::fs;
use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};

/// Each of an image's three files: a few bytes that no machine could run.
pub const IMAGE_PART: &str = "not a real system";

pub(crate) fn write(state: &Path) {
    let sha256 = |text: &str| hex::encode(Sha256::digest(text));
    let built = jiff::Timestamp::now().to_string();
    let (hash, part) = (&sha256(&built)[..16], sha256(IMAGE_PART));
    let manifest = json!({"version": 1, "image": {
        "hash": hash, "name": "base", "arch": "x86_64", "built": built, "recipe": "",
        "kernel_sha256": part, "initrd_sha256": part, "root_sha256": part,
        "root_size": IMAGE_PART.len(), "unpacked_size": 1, "parent": null,
    }});
    write_netboot_tools(state);
    let folder = state.join("images").join(hash);
    fs::create_dir_all(&folder).unwrap();
    for (name, text) in [
        ("kernel", IMAGE_PART),
        ("initrd", IMAGE_PART),
        ("root", IMAGE_PART),
        ("contents.json", "{}"),
        ("manifest.json", &format!("{manifest:#}")),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
}

/// Stands in for the netboot's tools, which a head in a namespace cannot assemble.
pub fn write_netboot_tools(state: &Path) {
    for arch in ["x86_64", "aarch64", "ppc64", "ppc64le"] {
        let folder = state.join("netboot/tools-3").join(arch);
        fs::create_dir_all(&folder).unwrap();
        for name in ["start", "start.xz", "disk", "swarm"] {
            fs::write(folder.join(name), "").unwrap();
        }
    }
}
