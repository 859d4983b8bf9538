//! Takes out what `check` would refuse, and says so: the first claim to a name, MAC or address holds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};

use super::Given;
use super::found::{Found, Machine, Manager};
use super::networks::Networks;
use crate::inventory::{HardwareAddress, RESERVED_NAMES, scalars};
use crate::nodeset::natural_key;

pub struct Site {
    pub domain: String,
    /// The head's name.
    pub head: String,
    pub networks: Networks,
    pub chassis: BTreeMap<String, Manager>,
    /// In natural order.
    pub machines: Vec<Machine>,
}

pub fn settle(found: &mut Found, given: &Given) -> Result<Site> {
    let domain = domain(found, given)?;
    let mut machines = std::mem::take(&mut found.machines);
    let addresses = Vec::from_iter(machines.iter().map(|machine| machine.address));
    let networks = Networks::new(&addresses, given, found);
    match given.head {
        Some(head) => ensure!(
            networks.of(head).is_some(),
            "the head {head} is no host of a subnet; name its subnet with --subnet"
        ),
        None => found
            .notes
            .push("nothing is served until a network has `head`; --head sets it".into()),
    }
    let mut claims = Claims {
        suffix: format!(".{domain}"),
        names: HashSet::new(),
        macs: HashMap::new(),
        addresses: HashMap::new(),
        managers: HashSet::new(),
        bays: HashSet::new(),
    };
    let is_head = |machine: &mut Machine| Some(machine.address) == given.head;
    let heads = Vec::from_iter(machines.extract_if(.., is_head));
    let mut head = heads.first().and_then(|head| claims.name(&head.name).ok());
    machines.retain_mut(|machine| {
        let claimed = claims.machine(machine, &networks);
        let report = |why| found.lose(&machine.name, format!("left out, because {why}"));
        claimed.map_err(report).is_ok()
    });
    // These come second, so that none of them costs a node its place.
    head = head.or_else(|| {
        ["head", "provision-head"]
            .iter()
            .find_map(|name| claims.name(name).ok())
    });
    let mut chassis = BTreeMap::new();
    let mut renamed = HashMap::new();
    for (written, module) in std::mem::take(&mut found.chassis) {
        match (claims.manager(&module, &networks)).and_then(|()| claims.name(&written)) {
            Ok(name) => {
                renamed.insert(written, name.clone());
                chassis.insert(name, module);
            }
            Err(why) => found.lose(&written, format!("the chassis is left out, because {why}")),
        }
    }
    for machine in &mut machines {
        let bay = machine.bay.take();
        machine.bay = bay.and_then(|(written, slot)| Some((renamed.get(&written)?.clone(), slot)));
        claims.details(machine, &networks, found);
    }
    machines.sort_by_cached_key(|machine| natural_key(&machine.name));
    Ok(Site {
        domain,
        head: head.unwrap_or_default(),
        networks,
        chassis,
        machines,
    })
}

/// The one given, or the files', or what the full names have in common.
fn domain(found: &mut Found, given: &Given) -> Result<String> {
    let read = scalars::DOMAIN.read;
    if let Some(domain) = &given.domain {
        return read(domain)
            .with_context(|| format!("--domain is not a domain; {}", scalars::DOMAIN.fix));
    }
    let suffixes = found
        .machines
        .iter()
        .filter_map(|one| read(one.name.split_once('.')?.1));
    let suffixes = HashSet::<String>::from_iter(suffixes);
    let common = suffixes
        .iter()
        .next()
        .filter(|_| suffixes.len() == 1)
        .cloned();
    Ok(
        (found.domain.as_deref().and_then(read).or(common)).unwrap_or_else(|| {
            found
                .notes
                .push("no domain is given, so it is cluster.internal; --domain sets it".into());
            "cluster.internal".to_owned()
        }),
    )
}

struct Claims {
    suffix: String,
    names: HashSet<String>,
    macs: HashMap<HardwareAddress, String>,
    addresses: HashMap<Ipv4Addr, String>,
    managers: HashSet<(Ipv4Addr, Option<u16>)>,
    bays: HashSet<(String, u32)>,
}

impl Claims {
    fn host_name(&self, written: &str) -> Option<String> {
        let full = written.trim_end_matches('.').to_lowercase();
        (scalars::HOST.read)(full.trim_end_matches(&self.suffix))
    }

    fn name(&mut self, written: &str) -> Result<String, String> {
        let name = self.host_name(written);
        let name = name.ok_or(format!(
            "`{written}` is not a host name: {}",
            scalars::HOST.fix
        ))?;
        match !RESERVED_NAMES.contains(&&*name) && self.names.insert(name.clone()) {
            true => Ok(name),
            false => Err(format!("the name {name} is taken")),
        }
    }

    fn machine(&mut self, machine: &mut Machine, networks: &Networks) -> Result<(), String> {
        let address = machine.address;
        let network = networks.of(address);
        let network = network.ok_or(format!(
            "{address} is no host of a subnet; name its subnet with --subnet"
        ))?;
        if let Some(other) = self.addresses.get(&address) {
            return Err(format!("{other} has the same address, {address}"));
        }
        machine.name = self.name(&machine.name)?;
        self.addresses.insert(address, machine.name.clone());
        if network.gateway == Some(address) {
            machine.settings.insert("role", "service".into());
        }
        Ok(())
    }

    fn manager(&mut self, manager: &Manager, networks: &Networks) -> Result<(), String> {
        let address = manager.address;
        let network = networks
            .0
            .iter()
            .find(|network| network.subnet.contains(&address));
        let clashes = network.is_some_and(|network| {
            let is_ours = [network.head, network.gateway].contains(&Some(address));
            networks.of(address).is_none() || is_ours && manager.port.is_none()
        });
        match clashes
            || self.addresses.contains_key(&address)
            || !self.managers.insert((address, manager.port))
        {
            true => Err(format!("the address {address} is taken")),
            false => Ok(()),
        }
    }

    fn details(&mut self, machine: &mut Machine, networks: &Networks, found: &mut Found) {
        let name = &machine.name;
        machine.macs.retain(|&mac| match self.macs.get(&mac) {
            None => self.macs.insert(mac, name.clone()).is_none(),
            Some(owner) if owner == name => false,
            Some(owner) => {
                found.lose(
                    name,
                    format!("its MAC {mac} is left out, because {owner} has it too"),
                );
                false
            }
        });
        let mut aliases = std::mem::take(&mut machine.aliases);
        aliases.retain(|alias| self.host_name(alias).as_ref() != Some(name));
        for alias in aliases {
            match self.name(&alias) {
                Ok(alias) => machine.aliases.push(alias),
                Err(why) => found.lose(name, format!("an alias is left out, because {why}")),
            }
        }
        if let Some(Err(why)) = (machine.manager.as_ref()).map(|one| self.manager(one, networks)) {
            found.lose(name, format!("its BMC is left out, because {why}"));
            machine.manager = None;
        }
        if let Some((chassis, slot)) = machine.bay.take_if(|bay| !self.bays.insert(bay.clone())) {
            found.lose(
                name,
                format!("it is outside {chassis}, where slot {slot} is taken"),
            );
        }
        let profile = machine.profile.take().map(|profile| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
            profile.to_lowercase().replace(|c| !allowed(c), "-")
        });
        machine.profile = profile.and_then(|profile| (scalars::NAME.read)(&profile));
    }
}
