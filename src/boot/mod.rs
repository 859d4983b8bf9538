//! Which loader and which file a node gets.

mod files;
mod loader;

pub use files::site_file;
pub use loader::{Config, boot_file, find_loader, missing_loaders};
