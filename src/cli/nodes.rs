//! `provision nodes`

use std::collections::BTreeMap;
use std::io::{BufWriter, Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::Paths;
use super::select::{load_with_bindings, select_without_daemon};
use crate::inventory::{self, Disk, Manager, ManagerOption, Node, Origins, Trust};
use crate::text::printable;

#[derive(Args)]
pub struct Nodes {
    /// Which nodes, such as n[01-16] or @rack:1; all by default
    nodes: Option<String>,
    /// Print every value as JSON
    #[arg(long)]
    json: bool,
    /// Show which file and line set each value
    #[arg(long)]
    explain: bool,
}

impl Nodes {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (sources, cluster) = load_with_bindings(paths)?;
        let nodes = match &self.nodes {
            Some(expression) => select_without_daemon(&cluster, paths, expression)?,
            None => cluster.nodes().iter().collect(),
        };
        let origins = match self.explain {
            true => inventory::explain(&sources, &nodes.iter().map(|node| &*node.name).collect()),
            false => BTreeMap::new(),
        };
        let mut out = BufWriter::new(stdout().lock());
        if self.json {
            write_json(&mut out, &nodes, &origins)?;
        } else if self.explain {
            for node in nodes {
                writeln!(out, "{}", node.name)?;
                write_table(&mut out, "  ", &explanation(node, &origins[&node.name]))?;
            }
        } else {
            let heading = [
                "NODE", "ADDRESS", "MAC", "PROFILE", "SYSTEM", "ROLE", "FEATURES",
            ]
            .map(String::from);
            write_table(
                &mut out,
                "",
                &Vec::from_iter([heading].into_iter().chain(nodes.into_iter().map(summary))),
            )?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Writes one node a line, so that a large cluster is never held as JSON all at once.
fn write_json(
    out: &mut impl Write,
    nodes: &[&Node],
    origins: &BTreeMap<String, Origins>,
) -> std::io::Result<()> {
    write!(out, "{{\"nodes\": [")?;
    for (position, node) in nodes.iter().enumerate() {
        let mut described = describe(node);
        if let Some(origins) = origins.get(&node.name) {
            described["origins"] = json!(origins);
        }
        write!(
            out,
            "{}\n  {described}",
            if position == 0 { "" } else { "," }
        )?;
    }
    writeln!(out, "\n]}}")
}

fn describe_disk(disk: &Disk) -> Value {
    match disk {
        Disk::Path(path) => json!(path),
        Disk::Match { wwn, serial, size } => json!({"wwn": wwn, "serial": serial, "size": size}),
        Disk::Raid { level, members } => json!({
            "raid": level.number(),
            "members": Vec::from_iter(members.iter().map(describe_disk)),
        }),
    }
}

/// All of a node's values, as JSON. Sizes are in bytes and durations in seconds.
fn describe(node: &Node) -> Value {
    let settings = &*node.settings;
    let limits = &settings.limits;
    let mut described = json!({
        "name": node.name,
        "address": node.address,
        "macs": node.macs,
        "aliases": node.aliases,
        "rack": node.rack,
        "chassis": node.chassis,
        "slot": node.slot,
        "switch": node.switch,
        "manager": node.manager.as_ref().map(describe_manager),
        "profile": node.profile,
        "system": settings.system,
        "boot": settings.boot,
        "firmware": settings.firmware,
        "role": settings.role,
        "protected": settings.protected,
        "tpm": !settings.ignores_tpm,
        "kexec": settings.kexec,
        "cpus": settings.cpus,
        "sockets": settings.sockets,
        "threads": settings.threads,
        "gpus": settings.gpus.as_ref().map(|gpus| gpus.count),
        "gpu_type": settings.gpus.as_ref().and_then(|gpus| gpus.kind.as_ref()),
        "memory": settings.memory,
        "disk": settings.disk.as_ref().map(describe_disk),
        "partitions": settings.partitions,
        "local_partitions": settings.local_partitions,
        "features": settings.features,
        "batch_attributes": settings.batch_attributes,
        "packages": settings.packages,
        "kernel_args": settings.kernel_args,
        "admin_keys": settings.admin_keys,
        "root_password_hash": settings.root_password_hash,
        "answers": settings.answers,
        "pre": settings.pre,
        "post": settings.post,
        "checks": settings.checks,
        "probes": settings.probes,
        "vars": settings.vars,
    });
    described["bios"] = json!(settings.bios);
    described["limits"] = json!({
            "attempts": limits.attempts,
            "armed": limits.armed.as_secs(),
            "boot": limits.boot.as_secs(),
            "install": limits.install.as_secs(),
            "reboot": limits.reboot.as_secs(),
            "kexec": limits.kexec.as_secs(),
            "check": limits.check.as_secs(),
            "silence": limits.silence.as_secs(),
            "recheck": limits.recheck.as_secs(),
    });
    let interfaces = node.interfaces.iter().map(|one| (&one.name, one));
    described["interfaces"] = json!(BTreeMap::from_iter(interfaces));
    for (key, value) in json!(settings.config).as_object().into_iter().flatten() {
        described[key] = value.clone();
    }
    described
}

/// A manager's values, as JSON. A key that is not for its type of manager is `null`.
fn describe_manager(manager: &Manager) -> Value {
    let (options, console) = (&manager.options, &manager.options.console);
    let (fingerprint, ca) = match &options.trust {
        Trust::Fingerprint(digest) => (Some(hex::encode(digest)), None),
        Trust::Authority(path) => (None, Some(path)),
        Trust::Nobody | Trust::Anyone | Trust::Pinned(_) => (None, None),
    };
    let takes = |option| manager.kind.takes(option);
    json!({
        "type": manager.kind,
        "address": manager.address,
        "port": manager.port,
        "mac": options.mac,
        "switch": options.switch,
        "serial": options.serial,
        "credentials": manager.credentials,
        "timeout": options.timeout.as_secs(),
        "starts_per_minute": (60.0 / options.stagger.as_secs_f64()).round() as u64,
        "firmware": options.firmware,
        "cipher_suite": options.cipher_suite,
        "keep_boot_timeout": takes(ManagerOption::BootTimeout).then_some(options.keep_boot_timeout),
        "fingerprint": fingerprint,
        "pinned": manager.pin().map(|pin| &pin.fingerprint),
        "ca": ca,
        "verify": takes(ManagerOption::Trust).then_some(options.trust != Trust::Anyone),
        "system": options.system,
        "console": {
            "protocol": console.protocol,
            "port": console.port,
            "credentials": console.credentials,
            "log": console.log,
        },
    })
}

fn summary(node: &Node) -> [String; 7] {
    let settings = &node.settings;
    [
        json!(node.name),
        json!(node.address),
        json!(node.macs),
        json!(node.profile),
        json!(settings.system),
        json!(settings.role),
        json!(settings.features),
    ]
    .map(|value| cell("", &value))
}

/// A row for each value that is set, or that a line has unset.
fn explanation(node: &Node, origins: &Origins) -> Vec<[String; 3]> {
    let mut values = BTreeMap::from_iter(origins.keys().map(|key| (key.clone(), Value::Null)));
    for (key, value) in describe(node).as_object().into_iter().flatten() {
        flatten(key, value, &mut values);
    }
    let expanded = |key: &String| {
        values
            .keys()
            .any(|other| other.starts_with(&format!("{key}.")))
    };
    let values = values
        .iter()
        .filter(|(key, value)| !value.is_null() || !expanded(key));
    let rows = values
        .map(|(key, value)| (key.clone(), value.clone()))
        .filter_map(|(key, value)| {
            // One line such as `/home: nfs1:/home` stands for several values.
            let short = || {
                origins
                    .get(key.rsplit_once('.')?.0)
                    .filter(|_| !value.is_null() && value != json!([]))
            };
            let places = origins
                .get(&key)
                .or_else(short)
                .into_iter()
                .flatten()
                .map(|place| {
                    let file = place.file.file_name().unwrap_or_default().to_string_lossy();
                    format!("{}:{}", printable(&file, 200), place.line)
                });
            let origin = match Vec::from_iter(places).join(", ") {
                places if !places.is_empty() => places,
                _ if value.is_null() || value == json!([]) => return None,
                _ => "default".to_owned(),
            };
            let value = printable(&cell(&key, &value), 100);
            Some([key, origin, value])
        });
    rows.collect()
}

fn flatten(key: &str, value: &Value, values: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(inner) if key != "root_password_hash" && !key.ends_with(".secret") => {
            for (inner, value) in inner {
                flatten(&format!("{key}.{inner}"), value, values);
            }
        }
        _ => drop(values.insert(key.into(), value.clone())),
    }
}

/// A value as an inventory would spell it.
fn cell(key: &str, value: &Value) -> String {
    const SIZES: &[(u64, &str)] = &[
        (1 << 40, "TiB"),
        (1 << 30, "GiB"),
        (1_000_000_000, "GB"),
        (1 << 20, "MiB"),
        (1, "B"),
    ];
    const DURATIONS: &[(u64, &str)] = &[(3600, "h"), (60, "m"), (1, "s")];
    let units = match key {
        "memory" | "size" | "disk.size" => SIZES,
        "scratch.purge" | "manager.timeout" => DURATIONS,
        _ if key.starts_with("limits.") && key != "limits.attempts" => DURATIONS,
        _ => &[],
    };
    match value {
        Value::Null if key == "size" => "rest".to_owned(),
        Value::Null => "-".to_owned(),
        Value::Array(items) if items.is_empty() => "-".to_owned(),
        Value::Array(items) => Vec::from_iter(items.iter().map(|item| cell(key, item))).join(","),
        Value::Object(partition) if key == "partitions" => {
            let is = |key| partition.get(key).is_some_and(|value| value == true);
            let kept = match (is("keep"), is("erase_foreign"), is("discard")) {
                (true, true, _) => " kept erase_foreign",
                (true, false, _) => " kept",
                (.., true) => " given up",
                _ => "",
            };
            let xfs = match partition["filesystem"] == "xfs" {
                true => " xfs",
                false => "",
            };
            format!(
                "{} ({}{xfs}{kept})",
                cell("", &partition["mount"]),
                cell("size", &partition["size"])
            )
        }
        Value::String(text) => text.clone(),
        _ => {
            let scaled = value.as_u64().and_then(|number| {
                let (size, unit) = units.iter().find(|(size, _)| number % size == 0)?;
                Some(format!("{}{unit}", number / size))
            });
            scaled.unwrap_or_else(|| value.to_string())
        }
    }
}

fn write_table<const N: usize>(
    out: &mut impl Write,
    indent: &str,
    rows: &[[String; N]],
) -> std::io::Result<()> {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].len().min(200))
            .max()
            .unwrap_or(0)
    });
    for row in rows {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(out, "{indent}{}", String::from_iter(cells).trim_end())?;
    }
    Ok(())
}
