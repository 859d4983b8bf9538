//! Immutable, hash-named system images.

mod acl;
mod apt_sources;
mod audit;
mod build;
mod build_repos;
mod build_root;
mod checksum;
mod contents;
mod import;
mod layer;
mod needs;
mod recipe;
mod shell;
mod store;
mod tree;

pub use audit::Secrets;
pub use build::ensure_built;
pub use build_repos::{BuildRepos, ServedRepo};
pub use contents::{Change, Contents};
pub use import::import;
pub use recipe::{Recipe, declared};
pub use shell::{leave_network, shell};
pub use store::{Image, Images, NewImage, Part, pick, pick_for};
