//! The batch system.

use super::{queues, secret};
use crate::inventory::format::Value;
use crate::inventory::report::Report;
use crate::inventory::{Batch, BatchKind, Manage, Secret};

pub const MUNGE_KEY: &str = "/etc/munge/munge.key";

pub fn resolve(value: &Value, report: &mut Report) -> Option<Batch> {
    let kind = if value.text("type")? == "slurm" {
        BatchKind::Slurm
    } else {
        BatchKind::Torque
    };
    let manage = match value.text("manage") {
        Some("observe") => Manage::Observe,
        Some("all") => Manage::All,
        _ => Manage::Nodes,
    };
    let restart = "systemctl restart slurmctld";
    let (config, reload) = match (kind, manage) {
        (BatchKind::Torque, _) => ("/var/spool/maui/maui.cfg", "service maui restart"),
        (_, Manage::All) => ("/etc/slurm/slurm.conf", restart),
        _ => ("/etc/slurm/provision-nodes.conf", restart),
    };
    check_effect(value, kind, manage, report);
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
        reload: value.text("reload").unwrap_or(reload).to_owned(),
        prefix: value.list("prefix"),
        munge_key: secret(value, "munge_key").unwrap_or_else(|| Secret::File(MUNGE_KEY.into())),
        settings: value.list("settings"),
        queues: queues::resolve(value, report),
        policy: queues::policy(value, report),
    })
}

fn check_effect(value: &Value, kind: BatchKind, manage: Manage, report: &mut Report) {
    if let Some(scheduler) = value.get("scheduler").filter(|_| kind == BatchKind::Slurm) {
        let message = "`scheduler` has no effect with Slurm";
        report.warning(scheduler.span, message, "remove it");
    }
    let has_maui = kind == BatchKind::Torque && value.text("scheduler") != Some("pbs_sched");
    if let Some(limits) = value.get("maui_limits").filter(|_| !has_maui) {
        let message = "`maui_limits` has no effect without Maui";
        report.warning(limits.span, message, "remove it");
    }
    if manage == Manage::All || value.get("manage").is_some_and(Value::is_invalid) {
        return;
    }
    for key in [
        "queues",
        "reservations",
        "fairshare",
        "kill_delay",
        "settings",
    ] {
        if value.get(key).is_some() {
            report.warning(
                value.span_of(key),
                format!("`{key}` has no effect without `manage: all`"),
                "add `manage: all`, or keep this in the batch system's own configuration",
            );
        }
    }
}
