//! Node ranges in ClusterShell's syntax.

mod expand;
mod fold;
mod numbers;
#[cfg(test)]
mod tests;

pub use expand::{Range, evaluate, expand, expand_term, ranges, terms};
pub use fold::fold;
pub use numbers::{last_number, natural_key};
