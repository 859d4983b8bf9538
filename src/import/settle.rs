//! Takes out what `check` would refuse, and says so: the first claim to a name, MAC or address holds.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};

use super::networks::SettledNetworks;
use super::options::ImportOptions;
use super::parsed::{Parsed, ParsedManager, ParsedNode};
use crate::inventory::{HardwareAddress, RESERVED_NAMES, Role, scalars};
use crate::nodeset::{fold, natural_key};

/// What goes into the inventory, with nothing left that `check` would refuse.
pub struct SettledSite {
    pub domain: String,
    /// The head's name.
    pub head: String,
    pub networks: SettledNetworks,
    pub chassis: BTreeMap<String, ParsedManager>,
    /// The nodes, in natural order.
    pub machines: Vec<ParsedNode>,
}

pub fn settle(parsed: &mut Parsed, options: &ImportOptions) -> Result<SettledSite> {
    let (domain, former) = domains(parsed, options)?;
    let mut machines = std::mem::take(&mut parsed.machines);
    let addresses = Vec::from_iter(machines.iter().map(|machine| machine.address));
    let networks = SettledNetworks::new(&addresses, options, parsed);
    match options.head {
        Some(head) => ensure!(
            networks.of(head).is_some(),
            "the head {head} is no host of a subnet; name its subnet with --subnet"
        ),
        None => parsed
            .notes
            .push("nothing is served until a network has `head`; --head sets it".into()),
    }
    let mut claims = Claims {
        suffixes: Vec::from_iter(
            [&domain]
                .into_iter()
                .chain(&former)
                .map(|it| format!(".{it}")),
        ),
        names: HashSet::new(),
        macs: HashMap::new(),
        addresses: HashMap::new(),
        managers: HashSet::new(),
        bays: HashSet::new(),
    };
    let is_head = |machine: &mut ParsedNode| Some(machine.address) == options.head;
    let heads = Vec::from_iter(machines.extract_if(.., is_head));
    for head in &heads {
        parsed.note(format!(
            "{} has the address of --head, so it is the head and no node",
            head.name
        ));
    }
    let mut head = heads.first().and_then(|head| claims.name(&head.name).ok());
    machines.retain_mut(|machine| {
        let claimed = claims.machine(machine, &networks);
        let report = |why| parsed.lose(&machine.name, format!("left out, because {why}"));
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
    for (written, module) in std::mem::take(&mut parsed.chassis) {
        match (claims.manager(&module, &networks)).and_then(|()| claims.name(&written)) {
            Ok(name) => {
                renamed.insert(written, name.clone());
                chassis.insert(name, module);
            }
            Err(why) => parsed.lose(&written, format!("the chassis is left out, because {why}")),
        }
    }
    for machine in &mut machines {
        let bay = machine.bay.take();
        machine.bay = bay.and_then(|(written, slot)| Some((renamed.get(&written)?.clone(), slot)));
        claims.details(machine, &networks, parsed);
    }
    name_profiles(&mut machines, parsed);
    let mut remark = |what: &str, has: fn(&ParsedNode) -> bool| {
        let names = fold(machines.iter().filter(|one| has(one)).map(|one| &*one.name));
        if !names.is_empty() {
            parsed.note(format!("{what}: {names}"));
        }
    };
    remark("no MAC, so not recognised when it boots", |one| {
        one.macs.is_empty()
    });
    remark(
        &format!("outside {domain}, which is added to the name"),
        |one| one.name.contains('.'),
    );
    machines.sort_by_cached_key(|machine| natural_key(&machine.name));
    Ok(SettledSite {
        domain,
        head: head.unwrap_or_default(),
        networks,
        chassis,
        machines,
    })
}

/// The cluster's domain, and the files' if --domain replaces that.
fn domains(parsed: &mut Parsed, options: &ImportOptions) -> Result<(String, Option<String>)> {
    let read = scalars::DOMAIN.read;
    let names = parsed.machines.iter().map(|one| &one.name);
    let suffixes = HashSet::<String>::from_iter(names.filter_map(|it| read(it.split_once('.')?.1)));
    let common = suffixes.iter().next().filter(|_| suffixes.len() == 1);
    let theirs = parsed.domain.as_deref().and_then(read).or(common.cloned());
    if let Some(domain) = &options.domain {
        let fix = scalars::DOMAIN.fix;
        let domain = read(domain).with_context(|| format!("--domain is not a domain; {fix}"))?;
        // In `n01.rack1`, what follows the dot is part of the name.
        return Ok((
            domain,
            theirs.filter(|it| it.contains('.') || parsed.domain.is_some()),
        ));
    }
    let domain = theirs.unwrap_or_else(|| {
        parsed.note("no domain is given, so it is cluster.internal; --domain sets it".into());
        "cluster.internal".to_owned()
    });
    Ok((domain, None))
}

/// Gives every machine a valid profile, and two the same one only if the files do.
fn name_profiles(machines: &mut [ParsedNode], parsed: &mut Parsed) {
    let written = BTreeSet::from_iter(machines.iter().map(|machine| machine.profile.clone()));
    let wanted = |profile: &Option<String>| {
        let lower = profile.as_deref().unwrap_or("compute").to_ascii_lowercase();
        let words = lower.split(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c));
        let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
        let name = name.trim_start_matches(['_', '-', '.']);
        (scalars::NAME.read)(&name[..name.len().min(56)]).unwrap_or_else(|| "profile".to_owned())
    };
    // A name that needs no change keeps it, and machines that have none come last.
    let mut written = Vec::from_iter(
        written
            .into_iter()
            .map(|profile| (wanted(&profile), profile)),
    );
    written.sort_by_key(|(name, profile)| (profile.as_ref() != Some(name), profile.is_none()));
    let (mut taken, mut counts, mut names) = (HashSet::new(), HashMap::new(), HashMap::new());
    for (wanted, profile) in written {
        let (mut name, count) = (wanted.clone(), counts.entry(wanted.clone()).or_insert(1));
        while !taken.insert(name.clone()) {
            *count += 1;
            name = format!("{wanted}-{count}");
        }
        match &profile {
            Some(profile) if !profile.eq_ignore_ascii_case(&name) => {
                parsed.note(format!("the profile `{profile}` is called {name}"))
            }
            None if name != wanted => parsed.note(format!("nodes without a profile get {name}")),
            _ => {}
        }
        names.insert(profile, name);
    }
    for machine in machines {
        machine.profile = names.get(&machine.profile).cloned();
    }
}

struct Claims {
    /// The domains that a full name may end in.
    suffixes: Vec<String>,
    names: HashSet<String>,
    macs: HashMap<HardwareAddress, String>,
    addresses: HashMap<Ipv4Addr, String>,
    managers: HashSet<(Ipv4Addr, Option<u16>)>,
    bays: HashSet<(String, u32)>,
}

impl Claims {
    fn host_name(&self, written: &str) -> Option<String> {
        let full = written.trim_end_matches('.').to_ascii_lowercase();
        let short = self
            .suffixes
            .iter()
            .find_map(|suffix| full.strip_suffix(suffix));
        (scalars::HOST.read)(short.unwrap_or(&full))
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

    fn machine(
        &mut self,
        machine: &mut ParsedNode,
        networks: &SettledNetworks,
    ) -> Result<(), String> {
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
            machine.settings.insert("role", Role::Service.to_string());
        }
        Ok(())
    }

    fn manager(
        &mut self,
        manager: &ParsedManager,
        networks: &SettledNetworks,
    ) -> Result<(), String> {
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

    fn details(
        &mut self,
        machine: &mut ParsedNode,
        networks: &SettledNetworks,
        parsed: &mut Parsed,
    ) {
        let name = &machine.name;
        machine.macs.retain(|&mac| match self.macs.get(&mac) {
            None => self.macs.insert(mac, name.clone()).is_none(),
            Some(owner) if owner == name => false,
            Some(owner) => {
                parsed.lose(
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
                Err(why) => parsed.lose(name, format!("an alias is left out, because {why}")),
            }
        }
        if let Some(Err(why)) = (machine.manager.as_ref()).map(|one| self.manager(one, networks)) {
            parsed.lose(name, format!("its BMC is left out, because {why}"));
            machine.manager = None;
        }
        if let Some((chassis, slot)) = machine.bay.take_if(|bay| !self.bays.insert(bay.clone())) {
            parsed.lose(
                name,
                format!("it is outside {chassis}, where slot {slot} is taken"),
            );
        }
    }
}
