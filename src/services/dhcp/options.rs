//! What a client is told about its network.

use std::iter;
use std::net::Ipv4Addr;
use std::time::Duration;

use dhcproto::Name;
use dhcproto::v4::DhcpOption;

use crate::inventory::{Network, Node, Site};

/// The options that describe a network to a client. The most useful come first, since a small
/// packet may not hold them all.
pub fn describing(
    site: &Site,
    network: &Network,
    head: Ipv4Addr,
    node: Option<&Node>,
) -> Vec<DhcpOption> {
    // DHCP has no way to name another port.
    let serves_dns = site.services.dns_port == Some(53);
    let options = [
        (network.gateway).map(|gateway| DhcpOption::Router(vec![gateway])),
        serves_dns.then(|| DhcpOption::DomainNameServer(vec![head])),
        network.mtu.map(DhcpOption::InterfaceMtu),
        node.map(|node| DhcpOption::Hostname(node.name.clone())),
        (!site.domain.is_empty()).then(|| DhcpOption::DomainName(site.domain.clone())),
        (!network.ntp.is_empty()).then(|| DhcpOption::NtpServers(network.ntp.clone())),
        (!network.search.is_empty()).then(|| search_list(site, network)),
    ];
    options.into_iter().flatten().collect()
}

/// The lease's length, and when to renew and to rebind it.
pub fn lease_times(lease: Duration) -> [DhcpOption; 3] {
    let seconds = u32::try_from(lease.as_secs()).unwrap_or(u32::MAX);
    [
        DhcpOption::AddressLeaseTime(seconds),
        DhcpOption::Renewal(seconds / 2),
        DhcpOption::Rebinding(seconds - seconds / 8),
    ]
}

fn search_list(site: &Site, network: &Network) -> DhcpOption {
    let domains = iter::once(&site.domain).chain(&network.search);
    let names = domains.filter_map(|domain| Name::from_ascii(domain).ok());
    DhcpOption::DomainSearch(names.collect())
}
