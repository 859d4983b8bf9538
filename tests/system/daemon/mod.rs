//! The real daemon and CLI, with simulated blades.

mod apply;
mod boot;
mod initrds;
mod install;
mod netboot;
mod plan;
mod secrets;
mod slurm;
mod status;
mod storage;
mod templates;

#[track_caller]
fn has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
