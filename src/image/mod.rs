//! Immutable, hash-named system images.

mod acl;
mod audit;
mod build;
mod contents;
mod import;
mod layer;
mod needs;
mod recipe;
mod shell;
mod sources;
mod store;
mod supply;
mod tree;
mod workshop;

pub use audit::Secrets;
pub use build::ensure_built;
pub use contents::{Change, Contents};
pub use import::import;
pub use recipe::{Recipe, declared};
pub use shell::{leave_network, shell};
pub use store::{Image, Images, NewImage, Part, pick};
pub use supply::{ServedRepo, Supply};
