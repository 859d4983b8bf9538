//! The batch system.

use super::queues;
use super::values::secret;
use crate::inventory::format::Value;
use crate::inventory::report::Report;
use crate::inventory::{Batch, BatchKind, Manage, Secret};

pub const MUNGE_KEY: &str = "/etc/munge/munge.key";

pub fn resolve(value: &Value, report: &mut Report) -> Option<Batch> {
    let kind: BatchKind = value.parsed("type")?;
    let manage: Manage = value.parsed("manage").unwrap_or_default();
    let restart = "systemctl restart slurmctld";
    let (config, reload) = match (kind, manage) {
        (BatchKind::Torque, _) => ("/var/spool/maui/maui.cfg", "service maui restart"),
        (_, Manage::All) => ("/etc/slurm/slurm.conf", restart),
        _ => ("/etc/slurm/provision-nodes.conf", restart),
    };
    let batch = Batch {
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
    };
    if kind == BatchKind::Slurm {
        check_port(value, batch.port, report);
    }
    Some(batch)
}

/// Nodes are sent to `port`, whatever `settings` tells the controller.
fn check_port(value: &Value, port: u16, report: &mut Report) {
    for line in value.items("settings") {
        let mut words = line.as_text().unwrap_or_default().split_whitespace();
        let ports = words.find_map(|word| {
            let (key, ports) = word.split_once('=')?;
            let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
            let ports = first.parse::<u16>().ok()?..=last.parse().ok()?;
            key.eq_ignore_ascii_case("SlurmctldPort").then_some(ports)
        });
        if let Some(ports) = ports.filter(|ports| !ports.contains(&port)) {
            report.refusal(
                line.span,
                format!("this moves the controller, and nodes would still ask on port {port}"),
                format!("add `port: {}` to `batch`", ports.start()),
            );
        }
    }
}
