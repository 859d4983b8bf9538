//! The public surface, pinned in the files below `expected/`: what is rendered, help, `--json`,
//! the schemas and the metrics. The tests run the program, and need no root and no other program.
//!
//! After a change that is meant, write the files again and read their diff:
//!
//! ```text
//! UPDATE_GOLDEN=1 cargo test --test golden
//! ```

mod daemon;
mod expected;
mod help;
mod offline;
mod render;
mod served;
mod site;
