//! The lab's inventory. It is written from the resolved nodes, key by key, so that nothing of the
//! site's managers, secrets or batch system can come along.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{HOME, Rehearsal, home};
use crate::inventory::{
    Arch, Boot, Disk, Filesystem, ImageRef, Installer, Interface, InterfaceKind, Network, Node,
    Partition, Sources, System,
};

/// The hash of the build that each image has for each processor.
pub type Builds = HashMap<(ImageRef, Arch), String>;

/// The files of the lab's inventory folder.
pub fn private_inventory(
    plan: &Rehearsal,
    sources: &Sources,
    builds: &Builds,
) -> Vec<(PathBuf, String)> {
    let withheld = plan.scheduler.map_or(&[][..], |it| it.withheld_templates);
    let templates =
        (sources.templates.iter()).filter(|(name, _)| !withheld.contains(&name.as_str()));
    let template =
        |(name, text): (&String, &String)| (format!("templates/{name}.tera").into(), text.clone());
    let mut files: Vec<_> = templates.map(template).collect();
    let mut inventory = inventory(plan, builds);
    if !files.is_empty() {
        inventory["templates"] = json!("templates");
    }
    files.push(("lab.yaml".into(), format!("{inventory:#}\n")));
    files
}

fn inventory(plan: &Rehearsal, builds: &Builds) -> Value {
    let site = &plan.cluster.site;
    let interfaces = plan.nodes.iter().flat_map(|node| &node.interfaces);
    let further = interfaces.filter_map(|it| plan.cluster.network_of(it.address?));
    let further = further.map(|n| (&n.name, json!({"subnet": n.subnet, "mtu": n.mtu})));
    let networks = further.chain(plan.networks.iter().map(|n| (&n.name, network(n))));
    let profiles = plan.nodes.iter().flat_map(|node| &node.profile);
    let standalone = plan.nodes.iter().filter(|node| node.chassis.is_none());
    let mut inventory = json!({
        "version": 1,
        "cluster": {"name": site.name, "domain": site.domain, "head": site.head_name},
        "networks": BTreeMap::from_iter(networks),
        "files": site.files,
        "repos": plan.lab_repos(),
        "services": {"dns": {"forward": []}},
        "profiles": BTreeMap::from_iter(profiles.map(|name| (name, json!({})))),
        "nodes": BTreeMap::from_iter(standalone.map(|n| (&n.name, standalone_node(n)))),
        "racks": racks(plan),
    });
    for system in plan.systems() {
        if let Installer::Image(image) = &system.installer {
            let recipe = &site.images[&image.name];
            let pinned = |name: &String| format!("{name}@{}", plan.snapshots[name]);
            // As much of it as tells what its nodes have, since it is built already.
            inventory["images"][&image.name] = json!({
                "release": recipe.release,
                "imported": recipe.import.is_some() && recipe.repos.is_empty(),
                "packages": recipe.packages,
                "repos": Vec::from_iter(recipe.repos.iter().map(pinned)),
            });
            let pinned = format!("{}@{}", image.name, builds[&(image.clone(), system.arch)]);
            inventory["systems"][&system.name] = pinned_system(system, &pinned);
            inventory["systems"][&system.name]["repos"] = plan.pinned_repos(system);
        }
    }
    if let Some((scheduler, real)) = plan.scheduler.zip(site.batch.as_ref()) {
        inventory["batch"] = (scheduler.inventory)(real, HOME.as_ref(), &plan.head_name());
    }
    inventory
}

fn network(network: &Network) -> Value {
    json!({
        "subnet": network.subnet,
        "head": network.head,
        "gateway": network.gateway,
        "mtu": network.mtu,
        "ntp": network.ntp,
        "search": network.search,
    })
}

fn pinned_system(system: &System, image: &str) -> Value {
    json!({"installer": "image", "image": image, "arch": system.arch, "loader": system.loader})
}

/// The lab's `racks`. Blades stay in their chassis and slots, which templates can see.
fn racks(plan: &Rehearsal) -> Vec<Value> {
    let mut chassis = BTreeMap::<_, Vec<_>>::new();
    for node in &plan.nodes {
        if let Some(name) = &node.chassis {
            let mut blade = machine(node);
            blade["name"] = json!(node.name);
            blade["slot"] = json!(node.slot);
            chassis.entry((node.rack, name)).or_default().push(blade);
        }
    }
    let rack = |(((rack, name), blades), number)| json!({"rack": rack, "chassis": [{"chassis": number, "name": name, "blades": blades}]});
    chassis.into_iter().zip(1..).map(rack).collect()
}

fn standalone_node(node: &Node) -> Value {
    let mut keys = machine(node);
    keys["rack"] = json!(node.rack);
    keys
}

fn machine(node: &Node) -> Value {
    let settings = &node.settings;
    let admin_keys = [&settings.admin_keys[..], &[home("ssh-key.pub")]].concat();
    let on_disk = settings.boot == Boot::Disk;
    let mut keys = json!({
        "address": node.address,
        "mac": node.macs,
        "aliases": node.aliases,
        "profile": node.profile,
        "system": settings.system,
        "boot": settings.boot,
        "firmware": settings.firmware,
        "role": settings.role,
        "protected": false,
        "tpm": !settings.ignores_tpm,
        "kexec": settings.kexec.then_some(true),
        "cpus": settings.cpus,
        "sockets": settings.sockets,
        "threads": settings.threads,
        "memory": settings.memory.map(size),
        "partitions": on_disk.then(|| Vec::from_iter(settings.partitions.iter().map(partition))),
        "local_partitions": Some(&settings.local_partitions).filter(|all| !all.is_empty()).map(|all| Vec::from_iter(all.iter().map(partition))),
        "disk": settings.disk.as_ref().map(disk),
        "interfaces": BTreeMap::from_iter(node.interfaces.iter().map(|it| (&it.name, interface(it)))),
        "features": settings.features,
        "batch_attributes": Some(&settings.batch_attributes).filter(|all| !all.is_empty()),
        "packages": settings.packages,
        "kernel_args": settings.kernel_args,
        "admin_keys": admin_keys,
        "pre": settings.pre.as_ref().filter(|_| on_disk),
        "post": settings.post,
        "checks": settings.checks,
        "probes": settings.probes,
        "vars": settings.vars,
    });
    for (key, value) in json!(settings.config).as_object().into_iter().flatten() {
        keys[key] = value.clone();
    }
    if let Some(seconds) = settings
        .config
        .scratch
        .as_ref()
        .and_then(|scratch| scratch.purge)
    {
        keys["scratch"]["purge"] = json!(format!("{seconds}s"));
    }
    keys
}

fn partition(partition: &Partition) -> Value {
    json!({
        "mount": partition.mount,
        "size": partition.size.map_or("rest".into(), size),
        "filesystem": Some(partition.filesystem).filter(|kind| *kind != Filesystem::Swap),
        "keep": (partition.keep || partition.discard).then_some(partition.keep),
        "erase_foreign": partition.erase_foreign.then_some(true),
        "lvm": partition.lvm,
    })
}

fn disk(one: &Disk) -> Value {
    match one {
        Disk::Path(path) => json!(path),
        Disk::Match { serial, .. } => json!({"serial": serial}),
        Disk::Raid { level, members } => {
            json!({"raid": level.number(), "members": Vec::from_iter(members.iter().map(disk))})
        }
    }
}

fn interface(interface: &Interface) -> Value {
    let mut keys = json!(interface);
    keys["type"] = json!((interface.kind == InterfaceKind::Ethernet).then_some("ethernet"));
    if let Some(keys) = keys.as_object_mut() {
        keys.remove("name");
    }
    keys
}

fn size(bytes: u64) -> String {
    format!("{}MiB", bytes.div_ceil(1 << 20))
}
