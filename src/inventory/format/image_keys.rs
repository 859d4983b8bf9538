//! The keys of `images`.

use super::config_keys::{FILE_PATH, LINK_TARGET, MODE, OWNER};
use super::scalars::*;
use super::shape::Shape::{self, *};
use super::shape::{layer, optional, record};

#[rustfmt::skip]
pub const IMAGE: Shape = layer("an image", &[&[
    optional("extends", List(&Reference("images")), "The images that it builds on; the later wins"),
    optional("release", Text(NAME), "The distribution's release, such as bookworm or 9"),
    optional("imported", Flag, "Its builds come from `provision image import`"),
    optional("packages", List(&Text(SELECTION)), "Packages beyond what the profiles need: names, globs, @GROUP, and -NAME to remove one"),
    optional("streams", Named(NAME, &Text(NAME)), "The stream to enable of each of dnf's modules"),
    optional("repos", List(&Text(REPO_REFERENCE)), "Where packages come from; by default the head's apt sources"),
    optional("kernel", Text(KERNEL), "The version at which its kernel is held"),
    optional("files", Named(FILE_PATH, &Either(&Text(FREE_TEXT), &A_FILE)), "Files to put into it, by absolute path"),
    optional("run", List(&Text(SCRIPT)), "Shell to run in it as it is built, with its kernel's version in $KERNEL"),
    optional("needs_modules", List(&Text(NAME)), "Kernel modules without which a build fails"),
]]);

#[rustfmt::skip]
const A_FILE: Shape = record("a file of an image", &[&[
    optional("text", Text(FREE_TEXT), "Its contents"),
    optional("copy", Published, "A file or folder to copy, byte for byte and with its modes"),
    optional("link", Text(LINK_TARGET), "Makes it a symbolic link to this"),
    optional("owner", Text(OWNER), "By default root"),
    optional("group", Text(OWNER), "By default root"),
    optional("mode", Text(MODE), "In octal; by default 644, or that of each file which is copied"),
]]);

const SELECTION: Scalar = Scalar {
    what: "a package, a glob, a group or a removal",
    fix: "write NAME, a glob with `*`, \"@GROUP\" or -NAME; several go in a list: [a, b]",
    read: |text| {
        let plain = match text.split_at_checked(1)? {
            ("@", group) => group
                .trim_start_matches('^')
                .replace([' ', '&', '(', ')', ','], "_"),
            ("-", name) if !name.starts_with('@') => name.replace('*', "x"),
            _ => text.replace('*', "x"),
        };
        (PACKAGE.read)(&plain).map(|_| text.to_owned())
    },
};

const KERNEL: Scalar = Scalar {
    what: "a kernel's version",
    fix: "write it as `uname -r` prints it, such as 5.14.0-570.17.1.el9_6 or 6.1.0-18",
    read: |text| {
        let is_name = (NAME.read)(&text.replace(['+', '~'], "_")).is_some();
        (is_name && text.starts_with(|c: char| c.is_ascii_digit())).then(|| text.to_owned())
    },
};
