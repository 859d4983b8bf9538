//! The package mirror, with real clients on one side and an upstream that misbehaves on the other.

mod access;
mod apt;
mod choices;
mod dnf;
mod fairness;
mod losses;
mod nodes;
mod oddities;
pub mod packages;
mod release;
mod signatures;
mod site;
mod transfers;
mod trees;
pub mod upstream;
