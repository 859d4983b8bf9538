//! The batch system.

use super::queues;
use super::values::secret;
use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Batch, BatchKind, Manage, Secret};

pub const MUNGE_KEY: &str = "/etc/munge/munge.key";

pub fn resolve(value: &Value, report: &mut Reporter) -> Option<Batch> {
    let kind: BatchKind = value.parsed("type")?;
    let manage: Manage = value.parsed("manage").unwrap_or_default();
    let facts = kind.facts();
    let config = match manage {
        Manage::All => facts.whole_config,
        Manage::Nodes | Manage::Observe => facts.config,
    };
    let batch = Batch {
        kind,
        domain: String::new(),
        manage,
        server: value.parsed("server"),
        address: value.parsed("address"),
        port: value.parsed("port").unwrap_or(facts.port),
        config: value.text("config").unwrap_or(config).into(),
        reload: value.text("reload").unwrap_or(facts.reload).to_owned(),
        prefix: value.list("prefix"),
        munge_key: secret(value, "munge_key").unwrap_or_else(|| Secret::File(MUNGE_KEY.into())),
        settings: value.list("settings"),
        queues: queues::resolve(value, report),
        policy: queues::policy(value, report),
    };
    if let Some(setting) = facts.port_setting {
        check_port(value, setting, batch.port, report);
    }
    Some(batch)
}

/// Refuses a `setting` that moves the controller, since nodes are sent to `port` all the same.
fn check_port(value: &Value, setting: &str, port: u16, report: &mut Reporter) {
    for line in value.items("settings") {
        let mut words = line.as_text().unwrap_or_default().split_whitespace();
        let ports = words.find_map(|word| {
            let (key, ports) = word.split_once('=')?;
            let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
            let ports = first.parse::<u16>().ok()?..=last.parse().ok()?;
            key.eq_ignore_ascii_case(setting).then_some(ports)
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
