//! Which loader and which file a node gets.

mod files;
mod installers;
mod loader;
mod loader_set;
mod offer;
mod wanted;
pub mod yaboot;

pub use files::site_file;
pub use installers::{Installers, installer_lacks, is_installer};
pub use loader::{LoaderFile, Platform, TreeLoaders};
pub use loader_set::{LoaderSet, Obstacle};
pub use offer::boot_file;
pub use wanted::{Config, Wanted};
