//! Asking other servers for the names that are not ours.

use std::net::SocketAddr;
use std::time::Duration;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::system_conf::read_system_conf;

use super::answer::Answer;
use crate::inventory::Cluster;

/// The time allowed for one try. Two tries end before the five seconds after which a client's
/// resolver gives up on us.
const TRY_TIMEOUT: Duration = Duration::from_secs(2);
const CACHED_ANSWERS: u64 = 8192;

/// A caching resolver that asks the site's DNS servers.
pub struct Forwarder(TokioResolver);

impl Forwarder {
    /// A forwarder to the inventory's servers or the system's, or `None` if there is nowhere to
    /// forward to.
    pub fn new(cluster: &Cluster) -> Option<Self> {
        let declared = cluster.site.services.dns_forward.clone();
        let servers = without_ourselves(declared.unwrap_or_else(system_servers), cluster);
        if servers.is_empty() {
            return None;
        }
        let config = ResolverConfig::from_name_servers(servers.iter().map(upstream).collect());
        let mut builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::new());
        let options = builder.options_mut();
        options.timeout = TRY_TIMEOUT;
        options.attempts = 1; // After the first.
        options.cache_size = CACHED_ANSWERS;
        options.use_hosts_file = ResolveHosts::Never;
        options.preserve_intermediates = true;
        let built = builder.build();
        let built = built.inspect_err(|error| tracing::warn!("DNS cannot forward: {error}"));
        built.ok().map(Self)
    }

    /// Looks a name up. An error means that no server gave an answer, not even a negative one.
    pub async fn ask(&self, name: &Name, kind: RecordType) -> Result<Answer, NetError> {
        match self.0.lookup(name.clone(), kind).await {
            Ok(lookup) => {
                let mut records = lookup.answers().to_vec();
                // A cached answer is spelled as whoever asked first spelled it.
                for record in records.iter_mut().filter(|record| record.name == *name) {
                    record.name = name.clone();
                }
                Ok(Answer {
                    records,
                    ..ResponseCode::NoError.into()
                })
            }
            Err(NetError::Dns(DnsError::NoRecordsFound(none))) => Ok(Answer {
                soa: none.soa.map(|soa| {
                    let ttl = none.negative_ttl.unwrap_or(soa.ttl);
                    Record::from_rdata(soa.name, ttl, RData::SOA(soa.data))
                }),
                ..none.response_code.into()
            }),
            Err(error) => Err(error),
        }
    }
}

fn system_servers() -> Vec<SocketAddr> {
    match read_system_conf() {
        Ok((config, _)) => (config.name_servers().iter())
            .map(|server| SocketAddr::new(server.ip, 53))
            .collect(),
        Err(error) => {
            tracing::warn!(
                "DNS forwards nothing: /etc/resolv.conf: {error}; set services.dns.forward"
            );
            Vec::new()
        }
    }
}

/// The servers, without this one. A head often names itself in `resolv.conf`, to resolve its nodes.
fn without_ourselves(mut servers: Vec<SocketAddr>, cluster: &Cluster) -> Vec<SocketAddr> {
    servers.retain(|server| {
        Some(server.port()) != cluster.site.services.dns_port
            || cluster
                .heads()
                .all(|head| server.ip().to_canonical() != head)
    });
    servers
}

fn upstream(address: &SocketAddr) -> NameServerConfig {
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    for connection in &mut server.connections {
        connection.port = address.port();
    }
    server
}
