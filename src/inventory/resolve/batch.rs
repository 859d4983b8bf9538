//! The batch system.

use super::queues;
use super::values::secret;
use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Batch, BatchKind, BatchPackages};

pub fn resolve(value: &Value, report: &mut Reporter) -> Option<Batch> {
    let kind: BatchKind = value.parsed("type")?;
    let usual = Batch::new(kind, value.parsed("manage").unwrap_or_default());
    let packages = |role| {
        let packages = value.get("packages")?;
        packages.get(role).map(|_| packages.list(role))
    };
    let batch = Batch {
        server: value.parsed("server"),
        address: value.parsed("address"),
        port: value.parsed("port").unwrap_or(usual.port),
        config: value.parsed("config").unwrap_or(usual.config),
        reload: value.parsed("reload").unwrap_or(usual.reload),
        prefix: value.list("prefix"),
        munge_key: secret(value, "munge_key").unwrap_or(usual.munge_key),
        settings: value.list("settings"),
        packages: BatchPackages {
            compute: packages("compute"),
            login: packages("login"),
        },
        confine: value.parsed("confine"),
        topology: value.parsed("topology").unwrap_or(false),
        queues: queues::resolve(value, report),
        policy: queues::policy(value, report),
        ..usual
    };
    if let Some(setting) = kind.facts().port_setting {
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
