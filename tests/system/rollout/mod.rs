//! Rollouts and periodic checks, with the real daemon. The machines are simulated.

mod bios;
mod health;
mod kexec;
mod lab;
mod on_call;
mod recordings;
mod slurm;
mod steering;
mod update;

#[track_caller]
fn has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
