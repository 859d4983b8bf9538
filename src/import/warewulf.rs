//! Warewulf 4's `nodes.conf`: YAML, in which a node has what its profiles have unless it says otherwise.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, ensure};

use super::parsed::{Parsed, arguments};
use crate::inventory::{ManagerKind, Sources, Yaml, read_yaml};

const DEVICES: &str = "network devices.";
const MAX_DEPTH: usize = 32;

/// A node's values, by path, such as `ipmi.ipaddr`. One is taken out as it is read, so that the
/// rest can be listed.
type Values = BTreeMap<String, String>;

pub fn read(file: &Path, parsed: &mut Parsed) -> Result<()> {
    let root = read_yaml(&Sources::read(file)?)?;
    ensure!(
        root.get("nodes").is_some(),
        "it has no `nodes`; give Warewulf 4's nodes.conf"
    );
    let profiles = root.entries("nodeprofiles").iter();
    let profiles = HashMap::from_iter(profiles.map(|entry| (&*entry.key, &entry.value)));
    for entry in root.entries("nodes") {
        let mut names = profiles_of(&entry.value);
        // Up to 4.5, a node that names none has this one.
        if names.is_empty() && profiles.contains_key("default") {
            names.push("default");
        }
        let (mut values, mut seen) = (Values::new(), HashSet::new());
        // `~name` takes a profile out again.
        seen.extend(names.iter().filter_map(|name| name.strip_prefix('~')));
        for name in &names {
            if !name.starts_with('~') && !profiles.contains_key(name) {
                parsed.lose(
                    &entry.key,
                    format!("its profile `{name}` is not in this file"),
                );
            }
            inherit(name, &profiles, &mut seen, 0, &mut values);
        }
        flatten("", &entry.value, &mut values);
        let profile = names.iter().rfind(|name| !name.starts_with('~'));
        node(&entry.key, profile.copied(), values, parsed);
    }
    Ok(())
}

fn profiles_of(value: &Yaml) -> Vec<&str> {
    let items = value.items("profiles").iter().chain(value.get("profiles"));
    items.filter_map(Yaml::as_text).collect()
}

fn inherit<'a>(
    name: &'a str,
    profiles: &HashMap<&str, &'a Yaml>,
    seen: &mut HashSet<&'a str>,
    depth: usize,
    values: &mut Values,
) {
    if let Some(profile) = profiles
        .get(name)
        .filter(|_| depth < MAX_DEPTH && seen.insert(name))
    {
        for parent in profiles_of(profile) {
            inherit(parent, profiles, seen, depth + 1, values);
        }
        flatten("", profile, values);
    }
}

/// Adds the values below `path`. A list adds to what is there, and a scalar replaces it.
fn flatten(path: &str, value: &Yaml, values: &mut Values) {
    match value.as_text() {
        Some("" | "--") => {}
        Some("UNDEF" | "UNSET") => drop(values.remove(path)),
        Some(text) => drop(values.insert(path.to_owned(), text.to_owned())),
        None => {
            for item in value.as_list() {
                let list = values.entry(path.to_owned()).or_default();
                *list += " ";
                *list += item.as_text().unwrap_or_default();
            }
            for entry in value.as_map() {
                let dot = if path.is_empty() { "" } else { "." };
                // 4.2 and older wrote `ipmi ipaddr` and `kernel args`.
                let key =
                    (entry.key.replacen("ipmi ", "ipmi.", 1)).replacen("kernel ", "kernel.", 1);
                flatten(&format!("{path}{dot}{key}"), &entry.value, values);
            }
        }
    }
}

/// The device that it boots from.
fn primary_device(values: &Values) -> Option<String> {
    let fields = values
        .keys()
        .filter_map(|path| path.strip_prefix(DEVICES)?.rsplit_once('.'));
    let addressed = fields.filter(|(_, field)| ["ipaddr", "ipcidr"].contains(field));
    let devices = BTreeSet::from_iter(addressed.map(|(device, _)| device));
    let has = |device: &&&str, field: &str| values.get(&format!("{DEVICES}{device}.{field}"));
    let is_marked = |device: &&&str| {
        let mut marks = ["primary", "default"]
            .into_iter()
            .filter_map(|field| has(device, field));
        marks.any(|mark| ["true", "yes"].contains(&&*mark.to_lowercase()))
    };
    let named = values.get("primary network");
    if let Some(prefix) = named.map(|name| format!("{DEVICES}{name}."))
        && values.keys().any(|path| path.starts_with(&prefix))
    {
        return Some(prefix);
    }
    let device = ((devices.iter().find(is_marked)).or(devices.get("default")))
        .or(devices
            .iter()
            .find(|device| has(device, "hwaddr").is_some()))
        .or(devices.first());
    device.map(|device| format!("{DEVICES}{device}."))
}

/// Takes out the MACs of the ports that a bond or a VLAN is on.
fn take_port_macs(device: &str, values: &mut Values) -> Vec<String> {
    let value = |device: &str, field: &str| values.get(&format!("{device}{field}"));
    let link = value(device, "tags.parent_device").or(value(device, "device"));
    let ports = values.keys().filter(|path| {
        let port = path
            .strip_suffix("hwaddr")
            .filter(|it| it.starts_with(DEVICES));
        let is_below = |port| [value(port, "tags.master"), value(port, "device")].contains(&link);
        link.is_some() && port.is_some_and(is_below)
    });
    let ports = Vec::from_iter(ports.cloned());
    ports
        .iter()
        .filter_map(|path| values.remove(path))
        .collect()
}

fn node(name: &str, profile: Option<&str>, mut values: Values, parsed: &mut Parsed) {
    let device = primary_device(&values).unwrap_or_default();
    let mut field = |field: &str| values.remove(&format!("{device}{field}"));
    let address = field("ipcidr").or(field("ipaddr"));
    let Some(mut machine) = parsed.machine(name, address.as_deref()) else {
        return;
    };
    let (mask, mtu) = (field("netmask").or(field("prefix")), field("mtu"));
    let mask = mask.as_deref().or(address
        .as_deref()
        .and_then(|it| Some(it.split_once('/')?.1)));
    match (parsed.subnet(name, machine.address, mask), mtu) {
        (Some(subnet), Some(mtu)) => parsed.set_mtu(name, subnet, &mtu),
        (None, Some(_)) => parsed.ignore("an MTU without a netmask", Some(name)),
        (_, None) => {}
    }
    if let Some(gateway) = field("gateway") {
        parsed.add_gateway(name, &gateway);
    }
    let own_mac = field("hwaddr");
    for implied in ["primary", "default", "onboot", "type"] {
        field(implied);
    }
    for mac in own_mac
        .into_iter()
        .chain(take_port_macs(&device, &mut values))
    {
        parsed.add_mac(&mut machine, &mac);
    }
    if let Some(address) = values.remove("ipmi.ipaddr") {
        parsed.add_manager(&mut machine, ManagerKind::Ipmi, &address);
    }
    let (port, user) = (values.remove("ipmi.port"), values.remove("ipmi.username"));
    match (
        &mut machine.manager,
        port.map_or(Ok(623), |port| port.parse()),
    ) {
        (Some(manager), Ok(port @ 1..)) => {
            (manager.port, manager.user) = (Some(port).filter(|&port| port != 623), user)
        }
        (Some(_), _) => {
            machine.manager = None;
            parsed.lose(
                name,
                "its BMC is left out, because its port is not a number from 1 to 65535",
            );
        }
        (None, _) => {}
    }
    if let Some(line) = values.remove("kernel.args") {
        // `~word` takes an inherited one out again.
        let (removed, mut words): (Vec<_>, Vec<_>) =
            (arguments(&line).into_iter()).partition(|word| word.starts_with('~'));
        let removed = HashSet::<&str>::from_iter(removed.iter().map(|word| &word[1..]));
        words.retain(|word| !removed.contains(word));
        parsed.set_kernel_args(&mut machine, words);
    }
    machine.profile = profile.map(String::from);
    values.retain(|path, _| !["profiles", "primary network"].contains(&&**path));
    let kinds = values.keys().map(|path| {
        let depth = if path.starts_with(&device) { 3 } else { 2 };
        Vec::from_iter(path.split('.').take(depth)).join(".")
    });
    for kind in BTreeSet::from_iter(kinds) {
        parsed.ignore(&kind, Some(name));
    }
    parsed.machines.push(machine);
}
