//! Immutable, hash-named system images.

mod accounts;
mod acl;
mod apt_sources;
mod audit;
mod build;
mod build_repos;
mod build_root;
mod checksum;
mod container;
mod contents;
mod emulation;
mod files;
mod head;
mod import;
mod install;
mod kernel;
mod layer;
mod needs;
mod packages;
pub mod pax;
mod recipe;
mod shell;
mod stand_ins;
mod store;
mod tree;

pub use audit::Secrets;
pub use build::Builder;
pub use build_repos::{BuildRepos, ServedRepo};
pub use contents::{Change, Contents};
pub use head::format as head_format;
pub use import::import;
pub use recipe::{Recipe, arches, declared};
pub use shell::{leave_network, shell};
pub use store::{Image, Images, NewImage, Part, pick, pick_for};
