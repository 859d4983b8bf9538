//! From what the managers said to what should be bound. No sockets and no disk.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::Ipv4Addr;

use crate::api::{Finding, Found, UndeclaredBlade};
use crate::daemon::state::{Rebinding, View};
use crate::hardware::Slot;
use crate::inventory::{Anchor, Binding, Cluster, HardwareAddress, Manager, Node};

/// The most MACs that a node is bound to. They all go on the kernel's command line, which some
/// loaders keep short.
pub const MOST_MACS: usize = 8;

/// A manager's address and port.
pub type ManagerId = (Ipv4Addr, Option<u16>);
/// Each manager's slots, or why it could not be asked.
pub type Answers = BTreeMap<ManagerId, Result<Vec<Slot>, String>>;
/// The result for one node, with any detail.
pub type Verdict = (Found, Option<String>);

pub fn id(manager: &Manager) -> ManagerId {
    manager.endpoint()
}

/// The bindings that a `discover` would change, and what it has to say of each node.
pub struct Plan<'a> {
    view: &'a View,
    consent: bool,
    pub findings: Vec<Finding>,
    pub rebindings: Vec<Rebinding<'a>>,
}

/// The slots that were reported, and how many of them name each MAC.
#[derive(Default)]
struct Reported<'a> {
    slots: BTreeMap<Anchor, &'a Slot>,
    mentions: HashMap<HardwareAddress, usize>,
}

impl<'a> Plan<'a> {
    pub fn empty(view: &'a View, consent: bool) -> Self {
        Self {
            view,
            consent,
            findings: Vec::new(),
            rebindings: Vec::new(),
        }
    }

    /// Plans for `nodes` from their managers' answers. Only with `consent` is a binding changed.
    pub fn new(view: &'a View, answers: &Answers, nodes: &[&'a Node], consent: bool) -> Self {
        let mut reported = Reported::default();
        for (&(manager, port), slots) in answers {
            for found in slots.iter().flatten() {
                let anchor = Anchor::Slot {
                    manager,
                    port,
                    slot: found.number,
                };
                reported.slots.insert(anchor, found);
                for mac in &found.macs {
                    *reported.mentions.entry(*mac).or_default() += 1;
                }
            }
        }
        let mut plan = Self::empty(view, consent);
        for node in nodes {
            let manager = view.cluster.manager_of(node);
            let answer = manager.and_then(|manager| answers.get(&id(manager)));
            let anchor = view.cluster.slot_of(node);
            let slot = anchor
                .as_ref()
                .and_then(|at| reported.slots.get(at).copied());
            let verdict = match (answer, anchor.zip(slot)) {
                (Some(Err(why)), _) => (Found::Unreachable, Some(why.clone())),
                (Some(_), None) => because(Found::Empty, "its manager knows no such slot"),
                (_, Some((_, slot))) if !slot.present => because(
                    Found::Empty,
                    "its slot is empty; fit a blade, or give it `absent: true`",
                ),
                (_, Some((anchor, slot))) if !slot.macs.is_empty() => {
                    plan.judge(node, anchor, slot, &reported)
                }
                (_, Some((_, slot))) if has_another_serial(view, node, slot) => because(
                    Found::Mismatch,
                    "its slot has another serial number now, and tells no MAC; power it on and ask again",
                ),
                _ if !node.macs.is_empty() => (Found::Unchanged, None),
                _ if !node.is_ours() => continue,
                _ if node.switch.is_some() => because(
                    Found::Unbound,
                    "it has not netbooted from its `switch` port yet; power it on",
                ),
                _ => because(
                    Found::Unbound,
                    "no manager tells its MAC; use `discover --in-order` or `discover --mac`",
                ),
            };
            plan.report(node, verdict, slot);
        }
        plan
    }

    /// Adds the finding for one node.
    pub fn report(&mut self, node: &Node, (result, detail): Verdict, slot: Option<&Slot>) {
        self.findings.push(Finding {
            name: node.name.clone(),
            result,
            detail,
            macs: node.macs.clone(),
            serial: slot.and_then(|slot| slot.serial.clone()),
            model: slot.and_then(|slot| slot.model.clone()),
        });
    }

    /// Decides for a node whose manager tells the MACs in its slot.
    fn judge(&mut self, node: &'a Node, at: Anchor, slot: &Slot, reported: &Reported) -> Verdict {
        let view = self.view;
        let binding = |macs| Binding {
            macs,
            serial: slot.serial.clone(),
        };
        if view.has_typed_macs(node) {
            if node.macs.iter().any(|mac| slot.macs.contains(mac)) {
                return (Found::Unchanged, None);
            }
            let detail = format!(
                "the inventory says {}, which stays in service, but its manager says {}; \
                 correct or remove its `mac`",
                node.macs[0],
                binding(slot.macs.clone())
            );
            return (Found::Mismatch, Some(detail));
        }

        // Some servers all have one MAC on the USB link to their BMC.
        let is_own = |mac: &HardwareAddress| {
            mac.is_unicast() && (reported.mentions[mac] == 1 || node.macs.contains(mac))
        };
        let macs = Vec::from_iter(slot.macs.iter().copied().filter(is_own).take(MOST_MACS));
        if macs.is_empty() {
            let detail = format!(
                "its manager says {}, which is not its own alone",
                slot.macs[0]
            );
            return (Found::Duplicate, Some(detail));
        }
        let mut moved_from = BTreeSet::new();
        for &mac in &macs {
            let holder = view.cluster.client_with_mac(mac);
            let Some(holder) = holder.filter(|holder| holder.name != node.name) else {
                continue;
            };
            let old_slot = view.cluster.slot_of(holder);
            let old_slot = old_slot.and_then(|anchor| reported.slots.get(&anchor));
            let has_left = old_slot.is_some_and(|old| !old.present || !old.macs.is_empty());
            // A protected machine must not lose its protection by moving.
            if !has_left
                || holder.settings.protected
                || view.declared.client_with_mac(mac).is_some()
            {
                return (Found::Duplicate, Some(taken(view, mac, holder)));
            }
            moved_from.insert(&*holder.name);
        }
        let moved_from = (!moved_from.is_empty()).then(|| crate::nodeset::fold(moved_from));
        self.bind(node, at, binding(macs), moved_from)
    }

    /// Plans to bind a node. The MACs must be free, or be those of the nodes in `moved_from`.
    pub fn bind(
        &mut self,
        node: &'a Node,
        anchor: Anchor,
        binding: Binding,
        moved_from: Option<String>,
    ) -> Verdict {
        let view = self.view;
        let old = view.cluster.binding_of(node, &view.bindings);
        let old = old.filter(|_| !node.macs.is_empty());
        let same = BTreeSet::from_iter(&node.macs) == BTreeSet::from_iter(&binding.macs);
        let change = match (old, moved_from) {
            (_, Some(from)) => Some(format!("the machine of {from} has moved here: {binding}")),
            (Some(old), None) if !same => Some(format!("was {old}, and is now {binding}")),
            _ => None,
        };
        let result = match &change {
            Some(_) if !self.consent => return (Found::Pending, change),
            Some(_) => Found::Changed,
            None if same => Found::Unchanged,
            None => Found::Bound,
        };
        if !same || view.bindings.get(&anchor) != Some(&binding) {
            let to = Some((anchor, binding));
            self.rebindings.push(Rebinding { node, to });
        }
        (result, change)
    }

    /// Plans to drop a node's learned MACs.
    pub fn forget(&mut self, node: &'a Node) -> Verdict {
        let Some(old) = self.view.cluster.binding_of(node, &self.view.bindings) else {
            return (Found::Unchanged, None);
        };
        if !self.consent {
            return (Found::Pending, Some(format!("would forget {old}")));
        }
        self.rebindings.push(Rebinding { node, to: None });
        (Found::Changed, Some(format!("forgot {old}")))
    }
}

/// Whether the slot's serial number differs from the one that was bound.
pub fn has_another_serial(view: &View, node: &Node, slot: &Slot) -> bool {
    let binding = view.cluster.binding_of(node, &view.bindings);
    let known = binding.and_then(|binding| binding.serial.as_ref());
    known
        .zip(slot.serial.as_ref())
        .is_some_and(|(known, told)| known != told)
}

fn because(result: Found, detail: &str) -> Verdict {
    (result, Some(detail.to_owned()))
}

/// Says that `holder` has `mac`, and what to do about it.
pub fn taken(view: &View, mac: HardwareAddress, holder: &Node) -> String {
    let name = &holder.name;
    match view.declared.client_with_mac(mac) {
        Some(_) => format!("{mac} is the `mac` of {name} in the inventory; correct that first"),
        None => format!(
            "{mac} is bound to {name}; if it has moved, run `provision discover {name} --forget`"
        ),
    }
}

/// The blades that managers report in slots which no node has.
pub fn undeclared(cluster: &Cluster, answers: &Answers) -> Vec<UndeclaredBlade> {
    let nodes = cluster.nodes().iter();
    let declared = BTreeSet::from_iter(nodes.filter_map(|n| Some((n.chassis.as_ref()?, n.slot?))));
    let mut blades = Vec::new();
    for chassis in &cluster.site.chassis {
        let answer = chassis
            .manager
            .as_ref()
            .and_then(|one| answers.get(&id(one)));
        for slot in answer.into_iter().flatten().flatten() {
            if slot.present && !declared.contains(&(&chassis.name, slot.number)) {
                blades.push(UndeclaredBlade {
                    chassis: chassis.name.clone(),
                    slot: slot.number,
                    macs: slot.macs.clone(),
                    serial: slot.serial.clone(),
                    model: slot.model.clone(),
                });
            }
        }
    }
    blades
}
