//! Templates: embedded, overridable by a site, with a quoting filter for each format.

mod boot;
mod config;
mod directory;
mod document;
mod engine;
mod filters;
mod repos;
mod ssh;
mod variables;

pub use boot::Booting;
pub use config::{Configuration, Script, needed_packages, time_package};
pub use document::{Disclosure, Document, Subject};
pub use engine::Templates;
pub use filters::shell_word;
pub use ssh::Ssh;
pub use variables::{ImageVariables, this_host};
