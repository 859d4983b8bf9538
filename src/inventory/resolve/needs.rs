//! The head's services that the nodes it boots cannot do without.

use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Cluster, Node};
use crate::nodeset::fold;

pub fn check(root: &Value, cluster: &Cluster, report: &mut Reporter) {
    let Some(declared) = root.get("services") else {
        return;
    };
    let services = &cluster.site.services;
    let ours = |wanted: &dyn Fn(&Node) -> bool| {
        let nodes = cluster.nodes().iter();
        let nodes = nodes.filter(|node| node.is_ours() && wanted(node));
        Some(fold(nodes.map(|node| &*node.name))).filter(|names| !names.is_empty())
    };
    // Neither DHCP nor resolv.conf can name another port.
    if services.dns_port != Some(53)
        && let Some(nodes) =
            ours(&|node| !node.settings.config.files.contains_key("/etc/resolv.conf"))
    {
        report.refusal(
            declared.span_of("dns"),
            format!("without DNS on the head's port 53, {nodes} would have no name server"),
            "remove this, and name the site's servers in `dns: {forward: [ADDRESS]}`; or give these nodes an /etc/resolv.conf under `files`",
        );
    }
    // Other firmware may boot by HTTP.
    let is_power = |node: &Node| cluster.system_of(node).is_some_and(|it| it.arch.is_power());
    let stranded = [
        ("dhcp", "is off", ours(&|_| services.dhcp_port.is_none())),
        ("http", "is off", ours(&|_| services.http_port.is_none())),
        (
            "tftp",
            "is not on port 69",
            ours(&|node| services.tftp_port != Some(69) && is_power(node)),
        ),
    ];
    for (name, fault, nodes) in stranded {
        if let Some(nodes) = nodes {
            report.warning(
                declared.span_of(name),
                format!("while `{name}` {fault}, {nodes} cannot boot from the network"),
                "remove this before an install; beside another DHCP server, use `dhcp: {proxy: true}`",
            );
        }
    }
}
