//! The package mirror, with real clients on one side and an upstream that misbehaves on the other.

mod apt;
mod dnf;
mod fairness;
mod nodes;
pub mod packages;
mod site;
mod transfers;
mod upstream;
