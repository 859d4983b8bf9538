//! Warewulf 4's `nodes.conf`: YAML, in which a node has what its profiles have unless it says otherwise.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, ensure};

use super::found::{Found, ipv4};
use crate::inventory::{Sources, Yaml, read_yaml};

const DEVICES: &str = "network devices.";
const MAX_DEPTH: usize = 32;

/// By path, such as `ipmi.ipaddr`. One is taken out as it is read, so that the rest can be listed.
type Values = BTreeMap<String, String>;

pub fn read(file: &Path, found: &mut Found) -> Result<()> {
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
            inherit(name, &profiles, &mut seen, 0, &mut values);
        }
        flatten("", &entry.value, &mut values);
        let profile = names.iter().rfind(|name| !name.starts_with('~'));
        node(&entry.key, profile.copied(), values, found);
    }
    Ok(())
}

fn profiles_of(value: &Yaml) -> Vec<&str> {
    value
        .items("profiles")
        .iter()
        .filter_map(Yaml::as_text)
        .collect()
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

/// A list adds to what is there, and a scalar replaces it.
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
    let named = values
        .get("primary network")
        .and_then(|name| devices.get(&**name));
    let device = (named
        .or(devices.iter().find(is_marked))
        .or(devices.get("default")))
    .or(devices
        .iter()
        .find(|device| has(device, "hwaddr").is_some()))
    .or(devices.first());
    device.map(|device| format!("{DEVICES}{device}."))
}

fn node(name: &str, profile: Option<&str>, mut values: Values, found: &mut Found) {
    let device = primary_device(&values).unwrap_or_default();
    let mut field = |field: &str| values.remove(&format!("{device}{field}"));
    let address = field("ipcidr").or(field("ipaddr"));
    let Some(mut machine) = found.machine(name, address.as_deref()) else {
        return;
    };
    let (mask, mtu) = (field("netmask").or(field("prefix")), field("mtu"));
    if let Some(subnet) = found.subnet(machine.address, mask.as_deref()) {
        subnet.mtu = subnet.mtu.or(mtu.and_then(|mtu| mtu.parse().ok()));
    }
    found
        .gateways
        .extend(field("gateway").as_deref().and_then(ipv4));
    if let Some(mac) = field("hwaddr") {
        found.add_mac(&mut machine, &mac);
    }
    for implied in ["primary", "default", "onboot", "type"] {
        field(implied);
    }
    if let Some(address) = values.remove("ipmi.ipaddr") {
        found.add_manager(&mut machine, "ipmi", &address);
    }
    let (port, user) = (values.remove("ipmi.port"), values.remove("ipmi.username"));
    if let Some(manager) = &mut machine.manager {
        manager.port = (port.and_then(|port| port.parse().ok())).filter(|&port| port != 623);
        manager.user = user;
    }
    if let Some(line) = values.remove("kernel.args") {
        found.set_kernel_args(&mut machine, &line);
    }
    machine.profile = profile.map(String::from);
    values.retain(|path, _| !["profiles", "primary network"].contains(&&**path));
    let kinds = values.keys().map(|path| {
        let depth = if path.starts_with(&device) { 3 } else { 2 };
        Vec::from_iter(path.split('.').take(depth)).join(".")
    });
    for kind in BTreeSet::from_iter(kinds) {
        found.ignore(&kind, Some(name));
    }
    found.machines.push(machine);
}
