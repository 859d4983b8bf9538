//! Templates: embedded, overridable by a site, with a quoting filter for each format.

mod engine;
mod filters;

pub use engine::Templates;
pub use filters::shell_word;
