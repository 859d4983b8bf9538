//! Immutable, hash-named system images.

mod store;

pub use store::{Image, Images, NewImage, Part, pick};
