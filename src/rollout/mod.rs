//! Rollouts, as a state machine that is given the time and the batch system's view. All its state
//! is stored: here what the admin asked for, and in each node's record how far that node has come.

mod node;
mod pass;
mod plan;
mod progress;
mod steer;
#[cfg(test)]
mod tests;
mod world;

pub use node::unfit;
pub use pass::{on_call, pass};
pub use plan::{Change, Method, Plan, Step};
pub use progress::{Progress, Rollout, RolloutState};
pub use steer::{Steering, add, busy_nodes};
pub use world::{Load, Nodes, World};
