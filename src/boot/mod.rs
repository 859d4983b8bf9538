//! Which loader and which file a node gets.

mod files;
mod installers;
mod loader;

pub use files::site_file;
pub use installers::{Installers, is_installer};
pub use loader::{Config, boot_file, find_loader, missing_loaders};
