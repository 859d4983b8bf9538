//! Writes the inventory as a person would: ranges and formulas wherever the nodes are regular.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;

use super::parsed::{ParsedManager, ParsedNode};
use super::settle::SettledSite;
use super::yaml::{flow, list, text};
use crate::inventory::{Boot, CredentialsKind, HardwareAddress, SnmpVersion};
use crate::nodeset::{fold, last_number};

/// Keys, with their values as YAML.
type Fields = Vec<(&'static str, String)>;

pub fn inventory(site: &SettledSite) -> String {
    let writer = Writer::new(site);
    let name = site.domain.split('.').next().unwrap_or_default();
    let mut cluster = vec![("name", text(name)), ("domain", text(&site.domain))];
    cluster.extend((site.head != "head").then(|| ("head", text(&site.head))));
    let (nodes, overrides) = writer.nodes();
    let sections = [
        ("networks:", writer.networks()),
        ("credentials:", writer.credentials()),
        (
            "# `boot: external` leaves a node to the tool that boots it now.\nprofiles:",
            writer.profiles(),
        ),
        ("racks:", writer.racks()),
        ("nodes:", nodes),
        ("overrides:", overrides),
    ];
    let mut yaml = format!("version: 1\ncluster: {}\n", flow(&cluster));
    for (heading, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        yaml += &format!("\n{heading}\n  {}\n", lines.join("\n  "));
    }
    yaml
}

/// The address as it is or, given the number in the node's name, as a formula of that.
fn address(address: Ipv4Addr, n: Option<u32>) -> Option<String> {
    Some(match n {
        Some(n) => format!(
            "\"{}+{{n}}\"",
            Ipv4Addr::from(address.to_bits().checked_sub(n)?)
        ),
        None => address.to_string(),
    })
}

fn number_of(machine: &ParsedNode) -> Option<u32> {
    last_number(&machine.name)?.try_into().ok()
}

fn mac_formula(machine: &ParsedNode) -> Option<String> {
    let [HardwareAddress::Ethernet(bytes)] = machine.macs[..] else {
        return None;
    };
    let value = (bytes.iter()).fold(0, |value, &byte| value << 8 | u64::from(byte));
    let base = value.checked_sub(number_of(machine)?.into())?.to_be_bytes();
    Some(format!(
        "\"{}+{{n}}\"",
        HardwareAddress::Ethernet(*base.last_chunk()?)
    ))
}

fn profile_of(machine: &ParsedNode) -> &str {
    machine.profile.as_deref().unwrap_or_default()
}

struct Writer<'a> {
    site: &'a SettledSite,
    /// By profile, the settings that all its nodes have.
    shared: BTreeMap<&'a str, BTreeMap<&'static str, String>>,
    /// The name of each set, by whether it is for SNMP and by its user.
    credentials: BTreeMap<(bool, &'a str), String>,
}

impl<'a> Writer<'a> {
    fn new(site: &'a SettledSite) -> Self {
        let mut shared = BTreeMap::new();
        for machine in &site.machines {
            let settings = shared
                .entry(profile_of(machine))
                .or_insert_with(|| machine.settings.clone());
            settings.retain(|key, value| machine.settings.get(key) == Some(value));
        }
        let mut credentials = BTreeMap::new();
        let managers = site.machines.iter().flat_map(|machine| &machine.manager);
        for login in managers.chain(site.chassis.values()).filter_map(login) {
            let name = match credentials.len() {
                0 => "managers".to_owned(),
                others => format!("managers{}", others + 1),
            };
            credentials.entry(login).or_insert(name);
        }
        Self {
            site,
            shared,
            credentials,
        }
    }

    fn networks(&self) -> Vec<String> {
        let networks = self.site.networks.0.iter().map(|network| {
            let mut fields = vec![("subnet", network.subnet.to_string())];
            fields.extend(network.head.map(|head| ("head", head.to_string())));
            fields.extend(
                network
                    .gateway
                    .map(|gateway| ("gateway", gateway.to_string())),
            );
            fields.extend(network.mtu.map(|mtu| ("mtu", mtu.to_string())));
            format!("{}: {}", text(&network.name), flow(&fields))
        });
        networks.collect()
    }

    fn credentials(&self) -> Vec<String> {
        let sets = self.credentials.iter().map(|(&(is_snmp, user), name)| {
            let mut fields = Vec::from_iter(is_snmp.then(|| ("snmp", SnmpVersion::V3.to_string())));
            fields.extend([
                ("user", text(user)),
                ("password", format!("{{file: secrets/{name}}}")),
            ]);
            format!("{name}: {}", flow(&fields))
        });
        sets.collect()
    }

    fn profiles(&self) -> Vec<String> {
        let profiles = self.shared.iter().map(|(name, settings)| {
            let mut fields = vec![("boot", Boot::External.to_string())];
            fields.extend(settings.clone());
            format!("{}: {}", text(name), flow(&fields))
        });
        profiles.collect()
    }

    fn manager(&self, manager: &ParsedManager, n: Option<u32>) -> Option<String> {
        let mut fields = vec![
            ("type", manager.kind.to_string()),
            ("address", address(manager.address, n)?),
        ];
        fields.extend(manager.port.map(|port| ("port", port.to_string())));
        fields
            .extend(login(manager).map(|login| ("credentials", self.credentials[&login].clone())));
        Some(flow(&fields))
    }

    /// What a range can have in common. `None` if `n` makes no formula.
    fn regular(&self, machine: &ParsedNode, n: Option<u32>) -> Option<Fields> {
        let profile = profile_of(machine);
        let mut fields = vec![
            ("address", address(machine.address, n)?),
            ("profile", text(profile)),
        ];
        let rack = machine.rack.filter(|_| machine.bay.is_none());
        fields.extend(rack.map(|rack| ("rack", rack.to_string())));
        if let Some(manager) = &machine.manager {
            fields.push(("manager", self.manager(manager, n)?));
        }
        let own = machine.settings.clone().into_iter();
        fields.extend(own.filter(|(key, _)| !self.shared[profile].contains_key(key)));
        Some(fields)
    }

    fn whole(&self, machine: &ParsedNode) -> Fields {
        let mut fields = self.regular(machine, None).unwrap_or_default();
        fields.splice(1..1, individual(machine, true));
        fields
    }

    /// The lines of `nodes` and of `overrides`.
    fn nodes(&self) -> (Vec<String>, Vec<String>) {
        let (mut ranges, mut positions) =
            (Vec::<(Fields, Vec<&ParsedNode>)>::new(), HashMap::new());
        for machine in self
            .site
            .machines
            .iter()
            .filter(|machine| machine.bay.is_none())
        {
            let formulas = number_of(machine).and_then(|n| self.regular(machine, Some(n)));
            let stem = machine.name.replace(|c: char| c.is_ascii_digit(), "");
            let at = match &formulas {
                Some(fields) => *positions
                    .entry((stem, fields.clone()))
                    .or_insert(ranges.len()),
                None => ranges.len(),
            };
            match ranges.get_mut(at) {
                Some((_, members)) => members.push(machine),
                None => ranges.push((formulas.unwrap_or_default(), vec![machine])),
            }
        }
        let line = |name: &str, fields: &Fields| format!("{}: {}", text(name), flow(fields));
        let (mut nodes, mut overrides) = (Vec::new(), Vec::new());
        for (mut fields, members) in ranges {
            if let [only] = members[..] {
                nodes.push(line(&only.name, &self.whole(only)));
                continue;
            }
            let macs = mac_formula(members[0]);
            let macs = macs.filter(|first| {
                members
                    .iter()
                    .all(|one| mac_formula(one).as_ref() == Some(first))
            });
            for member in &members {
                let own = individual(member, macs.is_none());
                overrides.extend((!own.is_empty()).then(|| line(&member.name, &own)));
            }
            fields.splice(1..1, macs.map(|macs| ("mac", macs)));
            nodes.push(line(
                &fold(members.iter().map(|member| &*member.name)),
                &fields,
            ));
        }
        (nodes, overrides)
    }

    fn racks(&self) -> Vec<String> {
        let mut chassis = BTreeMap::<&str, Vec<(u32, &ParsedNode)>>::new();
        for machine in &self.site.machines {
            if let Some((name, slot)) = &machine.bay {
                chassis.entry(name).or_default().push((*slot, machine));
            }
        }
        let mut racks = BTreeMap::<u32, Vec<_>>::new();
        for (name, blades) in chassis {
            let rack = blades.iter().find_map(|(_, blade)| blade.rack);
            racks
                .entry(rack.unwrap_or(1))
                .or_default()
                .push((name, blades));
        }
        let mut lines = Vec::new();
        for (rack, chassis) in racks {
            lines.extend([format!("- rack: {rack}"), "  chassis:".to_owned()]);
            for (number, (name, blades)) in (1..).zip(chassis) {
                let module = self
                    .manager(&self.site.chassis[name], None)
                    .unwrap_or_default();
                lines.extend([
                    format!("    - chassis: {number}"),
                    format!("      name: {}", text(name)),
                    format!("      manager: {module}"),
                    "      blades:".to_owned(),
                ]);
                for (slot, blade) in blades {
                    let mut fields = vec![("slot", slot.to_string()), ("name", text(&blade.name))];
                    fields.extend(self.whole(blade));
                    lines.push(format!("        - {}", flow(&fields)));
                }
            }
        }
        lines
    }
}

fn login(manager: &ParsedManager) -> Option<(bool, &str)> {
    let is_snmp = manager.kind.facts().credentials == CredentialsKind::Snmp;
    Some((is_snmp, manager.user.as_deref()?))
}

fn individual(machine: &ParsedNode, with_macs: bool) -> Fields {
    let macs = machine.macs.iter().map(|mac| format!("\"{mac}\""));
    let macs = list(macs.collect()).filter(|_| with_macs);
    let aliases = list(machine.aliases.iter().map(|alias| text(alias)).collect());
    let fields = [("mac", macs), ("aliases", aliases)].into_iter();
    fields
        .filter_map(|(key, value)| Some((key, value?)))
        .collect()
}
