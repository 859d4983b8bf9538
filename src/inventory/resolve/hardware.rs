//! What the batch system is told of a node: its sockets, its GPUs and Slurm's own attributes.

use std::collections::HashMap;

use super::values::{entries, texts};
use crate::inventory::format::{Entry, Value};
use crate::inventory::report::Reporter;
use crate::inventory::{BatchKind, Gpus, Manage, Role, Settings, Site};

/// Slurm's attributes that we write or keep, and what to do instead of setting them.
const OURS: [(&str, &str); 9] = [
    ("NodeName NodeHostname", "rename the node"),
    ("NodeAddr", "use `address`"),
    ("CPUs Procs", "use `cpus`"),
    ("Boards Sockets SocketsPerBoard", "use `sockets`"),
    ("CoresPerSocket", "use `cpus`, `sockets` and `threads`"),
    ("ThreadsPerCore", "use `threads`"),
    ("RealMemory", "use `memory`, or `MemSpecLimit` here"),
    ("Feature Features", "use `features`"),
    ("State Reason", "use `provision drain`"),
];
/// The other attributes of Slurm 22.05 to 26.05, by what they hold.
const NUMBERS: &str = "CoreSpecCount MemSpecLimit RestrictedCoresPerGPU TmpDisk Weight";
const TEXTS: &str =
    "BcastAddr CpuBind CpuSpecList Gres GresConf Parameters Port SuspendTime Topology TRESWeights";

pub fn resolve(merged: &Value, site: &Site, settings: &mut Settings, report: &mut Reporter) {
    settings.sockets = merged.parsed("sockets");
    settings.threads = merged.parsed("threads");
    settings.gpus = merged.get("gpus").and_then(|value| gpus(value, report));
    settings.batch_attributes = texts(merged, "batch_attributes");
    // `cpus` may count the threads or only the cores, so `threads` need not divide it.
    if let Some((cpus, sockets)) = settings.cpus.zip(settings.sockets)
        && cpus % sockets != 0
    {
        report.clash(
            merged.span_of("cpus"),
            merged.span_of("sockets"),
            format!("{cpus} CPUs do not divide evenly among {sockets} sockets"),
            "make `cpus` the threads, or the cores, of all sockets together",
        );
    }
    if let Some(attributes) = merged.get("batch_attributes") {
        check_spellings(attributes, report);
        entries(attributes).for_each(|entry| check_attribute(entry, settings, report));
    }
    if let Some(gpus) = &settings.gpus
        && goes_to_slurm(settings, site)
        && (gpus.kind.is_some() || we_name_devices(site))
    {
        let command = format!("has_gpu_devices {}", gpus.count);
        (settings.checks.entry(Gpus::CHECK.into())).or_insert(command);
    }
}

fn goes_to_slurm(settings: &Settings, site: &Site) -> bool {
    let mut told = site.batch.iter().filter(|it| it.manage != Manage::Observe);
    told.any(|it| it.kind == BatchKind::Slurm) && settings.role == Role::Compute
}

/// Otherwise a bare count may be of MIG slices, or of any maker's devices.
fn we_name_devices(site: &Site) -> bool {
    let has_own = site.templates.iter().any(|name| name == "slurm-gres");
    !has_own
        && site
            .batch
            .as_ref()
            .is_some_and(|it| it.manage == Manage::All)
}

fn gpus(value: &Value, report: &mut Reporter) -> Option<Gpus> {
    if value.get("count").is_none() && !value.is_invalid() {
        report.error(
            value.span,
            "these `gpus` have no `count`",
            "add one, here or in a profile, or write `gpus: null`",
        );
    }
    Some(Gpus {
        kind: value.parsed("type"),
        count: value.parsed("count")?,
    })
}

/// Slurm reads names in any case, so two spellings would be one attribute set twice.
fn check_spellings(attributes: &Value, report: &mut Reporter) {
    let mut seen = HashMap::new();
    for entry in attributes.as_map() {
        if let Some(first) = seen.insert(entry.key.to_ascii_lowercase(), entry) {
            let message = format!("`{}` and `{}` are one attribute", entry.key, first.key);
            let fix = "spell it in the same way everywhere";
            report.clash(entry.span, first.span, message, fix);
        }
    }
}

fn check_attribute(entry: &Entry, settings: &Settings, report: &mut Reporter) {
    let (name, text) = (&*entry.key, entry.value.as_text().unwrap_or_default());
    let is = |names: &str| names.split(' ').any(|it| it.eq_ignore_ascii_case(name));
    let is_gpu = |gres: &str| {
        gres.split(':')
            .next()
            .is_some_and(|it| it.eq_ignore_ascii_case("gpu"))
    };
    if let Some((_, fix)) = OURS.iter().find(|(names, _)| is(names)) {
        report.error(entry.span, format!("provision sets `{name}` itself"), *fix);
    } else if is("Gres") && text.split(',').any(is_gpu) {
        let fix = "use `gpus`, and keep only other resources here";
        report.error(entry.value.span, "provision declares the GPUs itself", fix);
    } else if is(NUMBERS) && !is_number(text) {
        let message = format!("Slurm's `{name}` is a whole number below 2^32");
        let fix = "write it with no unit; sizes are in MiB";
        report.error(entry.value.span, message, fix);
    } else if is("MemSpecLimit")
        && let Some((limit, memory)) = text.parse::<u64>().ok().zip(settings.least_memory())
        && limit >= memory >> 20
    {
        let message = "this would leave jobs none of the node's `memory`";
        report.error(entry.value.span, message, "write it in MiB");
    } else if !is(NUMBERS) && !is(TEXTS) {
        let known = NUMBERS.split(' ').chain(TEXTS.split(' '));
        let fix = report.suggest(name, known, "look it up under `NodeName` in slurm.conf(5)");
        let message = format!("Slurm up to 26.05 refuses a node with the attribute `{name}`");
        report.warning(entry.span, message, fix);
    }
}

fn is_number(text: &str) -> bool {
    let is_endless = |word: &&str| word.eq_ignore_ascii_case(text);
    text.parse::<u32>().is_ok() || ["UNLIMITED", "INFINITE"].iter().any(is_endless)
}
