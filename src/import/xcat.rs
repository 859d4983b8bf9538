//! xCAT's stanzas: `NAME:` and then its `attribute=value` lines.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;

use anyhow::{Result, bail};

use super::parsed::{Parsed, ParsedManager, ParsedNode, arguments, ipv4, rack};
use crate::inventory::ManagerKind;

/// Equipment that xCAT lists among the nodes.
const EQUIPMENT: [&str; 8] = ["mm", "mp", "cmm", "bmc", "switch", "pdu", "hmc", "fsp"];

/// One stanza. An attribute is taken out as it is read, so that the rest can be listed.
#[derive(Clone, Default)]
struct Object<'a> {
    name: &'a str,
    attributes: BTreeMap<String, &'a str>,
}

impl<'a> Object<'a> {
    fn get(&self, attribute: &str) -> Option<&'a str> {
        self.attributes.get(attribute).copied()
    }

    fn take(&mut self, attribute: &str) -> Option<&'a str> {
        self.attributes.remove(attribute)
    }

    /// Notes the unread attributes of an object that is no node.
    fn ignore_rest(&self, parsed: &mut Parsed) {
        (self.attributes.keys()).for_each(|attribute| parsed.ignore(attribute, None));
    }

    /// Its names that have `address`: its own, its aliases, and those of its ports.
    fn names_at(&self, address: Ipv4Addr) -> Vec<String> {
        let listed = |key: &str| self.get(key).unwrap_or_default().split([' ', ',', '|']);
        let mut names = Vec::from_iter(listed("hostnames").chain([self.name]).map(String::from));
        for (key, addresses) in &self.attributes {
            let Some(port) = key.strip_prefix("nicips.") else {
                continue;
            };
            let Some(at) = addresses
                .split('|')
                .position(|one| ipv4(one) == Some(address))
            else {
                continue;
            };
            let part = |kind: &str| listed(&format!("nichostname{kind}.{port}")).nth(at);
            let [before, after] =
                ["prefixes", "suffixes"].map(|kind| part(kind).unwrap_or_default());
            names.push(format!("{before}{}{after}", self.name));
            names.push(format!("{}-{port}", self.name));
        }
        names
    }

    fn is_equipment(&self) -> bool {
        let kinds = ["nodetype", "hwtype"].map(|key| self.get(key).unwrap_or_default());
        let mut kinds = kinds.iter().flat_map(|kinds| kinds.split(','));
        kinds.any(|kind| EQUIPMENT.contains(&kind))
    }
}

pub fn read(text: &str, parsed: &mut Parsed) -> Result<()> {
    let objects = parse(text)?;
    let by_name = HashMap::from_iter(objects.iter().map(|object| (object.name, object)));
    let modules = objects.iter().filter_map(|object| object.get("mpa"));
    let modules = std::collections::HashSet::<&str>::from_iter(modules);
    for mut object in objects.iter().cloned() {
        match object.take("objtype").unwrap_or("node") {
            "node" if modules.contains(object.name) => {}
            "node" if object.is_equipment() => {
                parsed.ignore("switches and other equipment", Some(object.name))
            }
            "node" => node(object, &by_name, parsed),
            "network" => network(object, parsed),
            "site" => {
                // It holds for the nodes, whatever a network says.
                parsed.domain = object
                    .take("domain")
                    .map(String::from)
                    .or(parsed.domain.take());
                object.ignore_rest(parsed);
            }
            other => parsed.ignore(&format!("{other} objects"), None),
        }
    }
    Ok(())
}

fn parse(text: &str) -> Result<Vec<Object<'_>>> {
    let mut objects = Vec::<Object>::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let header = (line.strip_prefix("Object name:")).or(line.strip_suffix(':'));
        match (line.split_once('='), objects.last_mut(), header) {
            (Some((attribute, value)), Some(object), _) => {
                let value = value.trim().trim_matches('"');
                if !value.is_empty() {
                    object
                        .attributes
                        .insert(attribute.trim().to_lowercase(), value);
                }
            }
            (None, _, Some(name)) => objects.push(Object {
                name: name.trim(),
                ..Object::default()
            }),
            _ => bail!(
                "line {number} is neither `NAME:` nor an `attribute=value` below one; give the output of `lsdef -z`"
            ),
        }
    }
    // `default-node:` has values for the nodes that follow it.
    let mut defaults = HashMap::new();
    objects.retain_mut(|object| {
        let kind = object.name.strip_prefix("default-");
        if let Some(kind) = kind.filter(|kind| ["node", "network", "site"].contains(kind)) {
            defaults.insert(kind, object.attributes.clone());
            return false;
        }
        let inherited = defaults.get(object.get("objtype").unwrap_or("node"));
        for (attribute, value) in inherited.into_iter().flatten() {
            object.attributes.entry(attribute.clone()).or_insert(value);
        }
        true
    });
    Ok(objects)
}

fn network(mut object: Object, parsed: &mut Parsed) {
    let (name, address, mask) = (object.name, object.take("net"), object.take("mask"));
    let Some((address, mask)) = address.and_then(ipv4).zip(mask) else {
        return parsed.ignore("networks without an IPv4 `net` and `mask`", None);
    };
    let Some(subnet) = parsed.subnet(name, address, Some(mask)) else {
        return;
    };
    let details = parsed.subnets.entry(subnet).or_default();
    // xCAT names a network after its address unless told otherwise.
    details.name = (name.starts_with(char::is_alphabetic)).then(|| name.to_owned());
    match object.take("gateway") {
        Some("<xcatmaster>") => details.routed_by_head = true,
        Some(gateway) => parsed.add_gateway(name, gateway),
        None => {}
    }
    if let Some(mtu) = object.take("mtu") {
        parsed.set_mtu(name, subnet, mtu);
    }
    if let Some(domain) = object.take("domain") {
        parsed.set_domain(domain);
    }
    object.ignore_rest(parsed);
}

fn node(mut object: Object, by_name: &HashMap<&str, &Object>, parsed: &mut Parsed) {
    let Some(mut machine) = parsed.machine(object.name, object.take("ip")) else {
        return;
    };
    let short = |host: &str| host.split('.').next().unwrap_or(host).to_lowercase();
    let own = object.names_at(machine.address);
    let is_own = |host: &str| own.iter().any(|name| short(name) == short(host));
    // `MAC!HOST` gives the port that host's address, and `MAC!*NOIP*` none.
    for port in object
        .take("mac")
        .into_iter()
        .flat_map(|all| all.split('|'))
    {
        match port.split_once('!').unwrap_or((port, object.name)) {
            (mac, host) if is_own(host) => parsed.add_mac(&mut machine, mac),
            _ => parsed.ignore("the MACs of other ports", Some(object.name)),
        }
    }
    let aliases = object
        .take("hostnames")
        .unwrap_or_default()
        .split([' ', ',']);
    machine.aliases = Vec::from_iter(aliases.filter(|alias| !alias.is_empty()).map(String::from));
    machine.profile = object.take("profile").map(String::from);
    machine.rack = object.get("rack").and_then(rack);
    if machine.rack.is_some() {
        object.take("rack");
    }
    if let Some(line) = object.take("addkcmdline") {
        // `R::` marks one for the installed system, which gets them all here.
        let words = arguments(line).into_iter();
        let words = words.map(|word| word.strip_prefix("R::").unwrap_or(word));
        parsed.set_kernel_args(&mut machine, words.collect());
    }
    manager(&mut object, by_name, &mut machine, parsed);
    for attribute in object.attributes.keys() {
        parsed.ignore(attribute, Some(object.name));
    }
    parsed.machines.push(machine);
}

fn manager(
    object: &mut Object,
    by_name: &HashMap<&str, &Object>,
    machine: &mut ParsedNode,
    parsed: &mut Parsed,
) {
    let interfaces = object.get("otherinterfaces").unwrap_or_default();
    let address_of = |host: &str| {
        let mut interfaces = interfaces.split(',').filter_map(|one| one.split_once(':'));
        let named = |suffix: &str| suffix == host || format!("{}{suffix}", machine.name) == host;
        let listed = interfaces.find_map(|(name, address)| named(name).then_some(address));
        let address = listed.or_else(|| by_name.get(host)?.get("ip"));
        address.unwrap_or(host).to_owned()
    };
    let kind = match object.get("mgt") {
        Some("ipmi") => ManagerKind::Ipmi,
        Some("openbmc" | "redfish") => ManagerKind::Redfish,
        Some("blade") => ManagerKind::Bladecenter,
        _ => return,
    };
    let host = object.get(if kind.has_slots() { "mpa" } else { "bmc" });
    let Some((host, address)) = host.map(|host| (host, address_of(host))) else {
        return;
    };
    parsed.add_manager(machine, kind, &address);
    if let Some(manager) = &mut machine.manager {
        let of_module = || by_name.get(host)?.get("username");
        manager.user = object
            .take("bmcusername")
            .or_else(of_module)
            .map(String::from);
    }
    let slot = object.get("id").or(object.get("slotid"));
    if kind.has_slots() {
        let module: Option<ParsedManager> = machine.manager.take();
        // A wide blade has a range of slots, and answers in the first.
        let slot = slot.and_then(|slot| slot.split('-').next()?.parse().ok());
        let Some((module, slot)) = module.zip(slot) else {
            return;
        };
        let chassis = match ipv4(host) {
            Some(_) => format!("chassis-{}", host.replace('.', "-")),
            None => host.to_owned(),
        };
        parsed.chassis.insert(chassis.clone(), module);
        machine.bay = Some((chassis, slot));
        (object.attributes).retain(|key, _| !["mpa", "id", "slotid"].contains(&&**key));
    }
    (object.attributes).retain(|key, _| !["mgt", "bmc"].contains(&&**key));
}
