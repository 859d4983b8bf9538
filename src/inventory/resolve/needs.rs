//! The head's services that the nodes it boots cannot do without.

use crate::inventory::format::Value;
use crate::inventory::report::Report;
use crate::inventory::{Cluster, Node};
use crate::nodeset::fold;

pub fn check(root: &Value, cluster: &Cluster, report: &mut Report) {
    let Some(declared) = root.get("services") else {
        return;
    };
    let services = &cluster.site.services;
    let ours = |wanted: fn(&Node) -> bool| {
        let nodes = cluster.nodes().iter();
        let nodes = nodes.filter(|node| node.is_ours() && wanted(node));
        Some(fold(nodes.map(|node| &*node.name))).filter(|names| !names.is_empty())
    };
    // Neither DHCP nor resolv.conf can name another port.
    if services.dns_port != Some(53)
        && let Some(nodes) =
            ours(|node| !node.settings.config.files.contains_key("/etc/resolv.conf"))
    {
        report.refusal(
            declared.span_of("dns"),
            format!("without DNS on the head's port 53, {nodes} would have no name server"),
            "remove this, and name the site's servers in `dns: {forward: [ADDRESS]}`; or give these nodes an /etc/resolv.conf under `files`",
        );
    }
    for (name, port) in [("dhcp", services.dhcp_port), ("http", services.http_port)] {
        if port.is_none()
            && let Some(nodes) = ours(|_| true)
        {
            report.warning(
                declared.span_of(name),
                format!("while `{name}` is off, {nodes} cannot boot from the network"),
                "turn it on before an install; beside another DHCP server, use `dhcp: {proxy: true}`",
            );
        }
    }
}
