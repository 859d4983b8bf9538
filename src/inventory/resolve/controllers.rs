//! The batch system's controllers, from `server` and `address`.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Backup, BatchKind, Cluster};

/// Checks the two lists against each other.
pub fn check(batch: &Value, kind: BatchKind, report: &mut Reporter) {
    let (servers, addresses) = (batch.items("server"), batch.items("address"));
    let is_invalid = |key| batch.get(key).is_some_and(Value::is_invalid);
    for key in ["server", "address"] {
        if batch.get(key).is_some() && !is_invalid(key) && batch.items(key).is_empty() {
            let message = format!("`{key}` is an empty list");
            report.error(batch.span_of(key), message, "fill it in or remove it");
        }
    }
    if let (BatchKind::Torque, Some(second)) = (kind, servers.get(1)) {
        let message = "Torque has no backup controllers";
        report.error(second.span, message, "name one `server`");
    }
    if addresses.len() > 1 && addresses.len() != servers.len() && !is_invalid("server") {
        report.clash(
            batch.span_of("address"),
            batch.span_of("server"),
            "`address` and `server` are lists of different lengths",
            "give each controller one name and one address, in the same order",
        );
    }
    let mut seen = HashMap::new();
    for server in servers {
        if let Some(name) = server.as_text()
            && let Some(first) = seen.insert(name.to_lowercase(), server.span)
        {
            let message = format!("the controller `{name}` is named twice");
            report.clash(server.span, first, message, "remove one");
        }
    }
}

/// Adds the backups, whose addresses may be those of nodes. After another mistake nodes may be
/// missing, and nothing is done.
pub fn complete(root: &Value, cluster: &mut Cluster, report: &mut Reporter) {
    let Some(value) = root.get("batch").filter(|_| !report.has_errors()) else {
        return;
    };
    let backups = backups(value, cluster, report);
    if let Some(batch) = &mut cluster.site.batch {
        batch.backups = backups;
    }
}

fn backups(batch: &Value, cluster: &Cluster, report: &mut Reporter) -> Vec<Backup> {
    let site = &cluster.site;
    let mut taken: HashSet<Ipv4Addr> = match site.batch.as_ref().and_then(|it| it.address) {
        Some(primary) => [primary].into(),
        None => site.networks.iter().filter_map(|it| it.head).collect(),
    };
    let mut backups = Vec::new();
    for (position, server) in batch.items("server").iter().enumerate().skip(1) {
        let name = server.as_text().unwrap_or_default();
        let given = batch.items("address").get(position).and_then(Value::parse);
        let node = cluster.node(&name.to_lowercase());
        let Some(address) = given.or(node.map(|node| node.address)) else {
            report.error(
                server.span,
                format!("the backup controller `{name}` has no address"),
                "declare a node of that name, or list each controller's address in `address`",
            );
            continue;
        };
        if !taken.insert(address) {
            report.error(
                server.span,
                format!("the backup controller `{name}` is at {address}, as another controller is"),
                "list each controller's own address in `address`",
            );
        }
        let name = name.to_owned();
        backups.push(Backup { name, address });
    }
    backups
}
