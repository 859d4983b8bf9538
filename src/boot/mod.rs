//! Which loader and which file a node gets.

mod files;
mod installers;
mod loader;
mod loader_set;
mod obstacle;
mod offer;
mod requested;
pub mod yaboot;

pub use files::site_file;
pub use installers::{Installers, installer_lacks, is_installer};
pub use loader::{BootPlatform, LoaderFile, TreeLoaders};
pub use loader_set::LoaderSet;
pub use obstacle::Obstacle;
pub use offer::boot_file;
pub use requested::{Config, RequestedFile};
