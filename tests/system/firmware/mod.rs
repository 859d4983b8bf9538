//! How each kind of firmware is brought to a kernel, or to its disk.

mod blades;
mod boot_order;
mod bootp_crowd;
mod counterpart;
mod loaders;
mod open_firmware;
mod ppc64;
mod slof;
mod yaboot_limits;

use std::process::Command;

use testkit::head::Head;
use testkit::succeed;

/// Makes `tree/` an installer's tree with no packages.
fn write_tree(head: &Head, treeinfo: &str) {
    head.write("tree/.treeinfo", treeinfo);
    succeed(Command::new("createrepo_c").arg(head.path("tree")));
}

#[track_caller]
fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
