//! Immutable, hash-named system images.

mod audit;
mod build;
mod recipe;
mod sources;
mod store;

pub use build::ensure_built;
pub use store::{Image, Images, NewImage, Part, pick};
