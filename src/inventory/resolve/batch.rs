//! The batch system and its queues.

use std::collections::HashSet;

use super::nodes::Resolved;
use super::{duration, secret};
use crate::inventory::format::Value;
use crate::inventory::report::Report;
use crate::inventory::{Batch, BatchKind, Manage, Queue, Secret};

pub const MUNGE_KEY: &str = "/etc/munge/munge.key";

pub fn resolve(value: &Value, report: &mut Report) -> Option<Batch> {
    let kind = if value.text("type")? == "slurm" {
        BatchKind::Slurm
    } else {
        BatchKind::Torque
    };
    let (manage, config) = match value.text("manage") {
        Some("observe") => (Manage::Observe, "/etc/slurm/provision-nodes.conf"),
        Some("all") => (Manage::All, "/etc/slurm/slurm.conf"),
        _ => (Manage::Nodes, "/etc/slurm/provision-nodes.conf"),
    };
    if kind == BatchKind::Slurm {
        check_slurm(value, manage, report);
    }
    Some(Batch {
        kind,
        domain: String::new(),
        manage,
        server: value.parsed("server"),
        address: value.parsed("address"),
        port: value.parsed("port").unwrap_or(match kind {
            BatchKind::Slurm => 6817,
            BatchKind::Torque => crate::inventory::TORQUE_PORT,
        }),
        config: value.text("config").unwrap_or(config).into(),
        reload: value
            .text("reload")
            .unwrap_or("systemctl restart slurmctld")
            .to_owned(),
        prefix: value.list("prefix"),
        munge_key: secret(value, "munge_key").unwrap_or_else(|| Secret::File(MUNGE_KEY.into())),
        settings: value.list("settings"),
        queues: queues(value, report),
    })
}

fn check_slurm(value: &Value, manage: Manage, report: &mut Report) {
    if let Some(scheduler) = value.get("scheduler") {
        report.warning(
            scheduler.span,
            "`scheduler` has no effect with Slurm",
            "remove it",
        );
    }
    for key in ["queues", "settings"] {
        if value.get(key).is_some()
            && manage != Manage::All
            && !value.get("manage").is_some_and(Value::is_invalid)
        {
            report.warning(
                value.span_of(key),
                format!("`{key}` has no effect without `manage: all`"),
                "add `manage: all`, or keep these in your own slurm.conf",
            );
        }
    }
    for queue in value.entries("queues") {
        if queue.key.eq_ignore_ascii_case("default") {
            report.error(
                queue.span,
                "Slurm reserves the name `default`",
                "rename the queue, and give it `default: true`",
            );
        }
    }
}

fn queues(batch: &Value, report: &mut Report) -> Vec<Queue> {
    let mut first_default = None;
    let queues = batch.entries("queues").iter().map(|entry| {
        let value = &entry.value;
        let default = value.parsed("default").unwrap_or(false);
        if default {
            let span = value.span_of("default");
            match first_default {
                Some(first) => report.clash(
                    span,
                    first,
                    "two queues are the default",
                    "keep `default: true` on one",
                ),
                None => first_default = Some(span),
            }
        }
        Queue {
            name: entry.key.to_string(),
            default,
            needs: value.list("needs"),
            max_walltime: duration(value, "max_walltime"),
            max_nodes: value.parsed("max_nodes"),
        }
    });
    queues.collect()
}

/// A job that needs a feature which no node has waits for ever.
pub fn check_queues(root: &Value, resolved: &Resolved, report: &mut Report) {
    let features = resolved
        .settings
        .iter()
        .flat_map(|settings| settings.features.iter().chain(settings.probes.keys()));
    let features: HashSet<&str> = features.map(String::as_str).collect();
    for queue in root
        .get("batch")
        .map_or(&[][..], |batch| batch.entries("queues"))
    {
        for need in queue.value.items("needs") {
            if let Some(feature) = need.as_text().filter(|feature| !features.contains(feature)) {
                let fix = report.suggest(
                    feature,
                    features.iter().copied(),
                    "add it to the `features` or `probes` of some nodes",
                );
                report.warning(
                    need.span,
                    format!(
                        "no node has the feature `{feature}`, so the queue `{}` can run nothing",
                        queue.key
                    ),
                    fix,
                );
            }
        }
    }
}
