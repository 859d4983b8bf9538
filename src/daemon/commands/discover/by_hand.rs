//! What a binding that an admin types must satisfy.

use anyhow::{Result, bail, ensure};

use super::plan::{MOST_MACS, taken};
use crate::daemon::state::View;
use crate::inventory::{Anchor, HardwareAddress, Node};

/// What a typed binding is tied to: the node's slot if it has one, and else its name.
pub fn anchor_by_hand(view: &View, node: &Node) -> Anchor {
    (view.cluster.slot_of(node)).unwrap_or_else(|| Anchor::Node(node.name.clone()))
}

/// Fails unless `macs` are valid and free, and the node has none in the inventory.
pub fn require_bindable(view: &View, node: &Node, macs: &[HardwareAddress]) -> Result<()> {
    ensure!(
        !view.has_typed_macs(node),
        "{} has a `mac` in the inventory; change it there",
        node.name
    );
    ensure!(
        (1..=MOST_MACS).contains(&macs.len()),
        "a node can be bound to at most {MOST_MACS} MACs"
    );
    for (position, &mac) in macs.iter().enumerate() {
        ensure!(mac.is_unicast(), "no machine can have the address {mac}");
        ensure!(!macs[..position].contains(&mac), "{mac} is given twice");
        match view.cluster.client_with_mac(mac) {
            Some(holder) if holder.name != node.name => bail!(taken(view, mac, holder)),
            _ => {}
        }
    }
    Ok(())
}
