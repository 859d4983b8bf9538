mod netns;
mod process;

pub use netns::Netns;
pub use process::{Background, eventually, succeed};
