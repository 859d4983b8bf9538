//! An admin's consent to a one-off boot. A stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Hint;
use crate::inventory::HardwareAddress;

/// A one-off boot that was asked for, and how far it has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Once {
    pub entry: OneOff,
    pub(super) macs: Vec<HardwareAddress>,
    pub(super) expires: Timestamp,
    pub(super) attempts: u32,
    /// How it went. The node's next boot request then ends it.
    pub(super) outcome: Option<Result<(), String>>,
    /// The failure that the node had, and has again afterwards.
    pub(super) failure: Option<Hint>,
}

/// What a one-off boot starts, as it was when the admin asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OneOff {
    pub name: String,
    /// The hash of an image, or the id of a kept kernel.
    pub image: String,
    /// The site's own kernel, or `None` for a rescue.
    pub program: Option<Program>,
}

/// A kernel of the site's, which will not call home.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub has_initrd: bool,
    pub args: Vec<String>,
}
