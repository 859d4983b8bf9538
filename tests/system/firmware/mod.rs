//! How each kind of firmware is brought to a kernel, or to its disk.

mod boot_order;
mod loaders;
mod open_firmware;

#[track_caller]
fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
