//! Bindings that the admin makes and removes.

use anyhow::{Result, bail, ensure};

use super::plan::{MOST_MACS, Plan, taken};
use crate::api::Discovery;
use crate::daemon::Daemon;
use crate::daemon::view::View;
use crate::inventory::{Anchor, Binding, HardwareAddress, Node};
use crate::text::counted;

impl Daemon {
    pub(super) async fn bind_by_hand(
        &self,
        name: &str,
        macs: Vec<HardwareAddress>,
        consent: bool,
    ) -> Result<Discovery> {
        let _one_at_a_time = self.listeners.lock().await;
        let view = self.fleet.view();
        let node = match self.select_some(&view, name)?[..] {
            [node] => node,
            ref several => bail!("`{name}` is {}; name one", counted(several.len(), "node")),
        };
        require_bindable(&view, node, &macs)?;
        let mut plan = Plan::empty(&view, consent);
        let binding = Binding { macs, serial: None };
        let verdict = plan.bind(node, anchor_by_hand(&view, node), binding, None);
        plan.report(node, verdict, None);
        self.carry_out(&view, plan).await
    }

    pub(super) async fn forget(&self, nodes: &str, consent: bool) -> Result<Discovery> {
        let _one_at_a_time = self.listeners.lock().await;
        let view = self.fleet.view();
        let mut plan = Plan::empty(&view, consent);
        for node in self.select_some(&view, nodes)? {
            let verdict = plan.forget(node);
            plan.report(node, verdict, None);
        }
        self.carry_out(&view, plan).await
    }

    /// Each with the name of its network.
    pub(super) fn unbound(&self, nodes: &str) -> Result<Vec<(String, String)>> {
        let view = self.fleet.view();
        let nodes = self.select_some(&view, nodes)?.into_iter();
        let unbound = nodes
            .filter(|node| node.macs.is_empty())
            .filter_map(|node| {
                let network = view.cluster.network_of(node.address)?;
                Some((node.name.clone(), network.name.clone()))
            });
        Ok(unbound.collect())
    }
}

pub(super) fn anchor_by_hand(view: &View, node: &Node) -> Anchor {
    (view.cluster.slot_of(node)).unwrap_or_else(|| Anchor::Node(node.name.clone()))
}

pub(super) fn require_bindable(view: &View, node: &Node, macs: &[HardwareAddress]) -> Result<()> {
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
