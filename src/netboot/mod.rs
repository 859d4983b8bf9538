//! Our netboot: the first process, and the tools that it brings whatever the image.

mod initrds;
mod tools;

pub use initrds::{BootFiles, Initrds};
pub use tools::Tools;
