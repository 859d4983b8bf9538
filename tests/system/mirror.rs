//! The package mirror, with real clients on one side and an upstream that misbehaves on the other.

mod apt;
mod dnf;
mod fairness;
mod losses;
mod nodes;
pub mod packages;
mod signatures;
mod site;
mod transfers;
mod upstream;
