//! Sockets that are not served and packets that were dropped, for `status`, the log and timelines.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::daemon::state::Fleet;
use crate::inventory::{Cluster, Node};
use crate::services::dhcp;
use crate::services::intake::{Drops, Sender, Senders};
use crate::services::throttle::Throttle;

/// How long after the last drop `status` tells of it.
const MEMORY: Duration = Duration::from_secs(300);
const SENDERS_NAMED: usize = 5;

/// What is wrong with the sockets. It is apart from the listeners, which an apply may hold for
/// long.
pub struct SocketFaults {
    fleet: Arc<Fleet>,
    pub(super) unserved: Mutex<Vec<String>>,
    /// Drops by service, and by whether someone was past a share.
    floods: Mutex<BTreeMap<(&'static str, bool), Flood>>,
    log_limit: Throttle,
}

struct Flood {
    packets: u64,
    last: Instant,
    /// Why they were dropped, in the last second that had drops.
    cause: String,
}

impl SocketFaults {
    pub fn new(fleet: &Arc<Fleet>) -> Self {
        Self {
            fleet: fleet.clone(),
            unserved: Mutex::default(),
            floods: Mutex::default(),
            log_limit: Throttle::new(100),
        }
    }

    /// A warning for each absent address, unserved socket and recent flood.
    pub fn warnings(&self, cluster: &Cluster) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Ok(devices) = dhcp::Server::devices() {
            let absent = cluster.heads().filter(|head| !devices.contains_key(head));
            warnings.extend(absent.map(absence));
        }
        warnings.extend_from_slice(&self.unserved.lock());
        warnings.extend(self.flood_warnings());
        warnings
    }

    fn flood_warnings(&self) -> Vec<String> {
        let floods = self.floods.lock();
        let recent = floods.iter().filter(|(_, one)| one.last.elapsed() < MEMORY);
        let warning = |((service, _), flood): (&(&str, bool), &Flood)| {
            let (packets, ago) = (flood.packets, flood.last.elapsed().as_secs());
            let cause = &flood.cause;
            format!("{service} has dropped {packets} packets, the last {ago} s ago: {cause}")
        };
        recent.map(warning).collect()
    }
}

/// The warning for a `head` address that no interface has.
pub fn absence(head: Ipv4Addr) -> String {
    format!(
        "no interface has the address {head}, so its network is not served; \
         add it, or correct the network's `head` and run `provision apply --force`"
    )
}

fn node_of(cluster: &Cluster, sender: Sender) -> Option<&Node> {
    match sender {
        Sender::Address(address) => cluster.node_at(address),
        Sender::Hardware(mac) => cluster.client_with_mac(mac),
    }
}

impl Senders for SocketFaults {
    fn knows(&self, sender: Sender) -> bool {
        node_of(&self.fleet.view().cluster, sender).is_some()
    }

    fn dropped(&self, drops: Drops) {
        let (view, share, now) = (self.fleet.view(), drops.share, Instant::now());
        let (service, each) = (share.service, share.each);
        let (mut names, mut causes) = (Vec::new(), Vec::new());
        for sender in drops.senders {
            let node = node_of(&view.cluster, sender);
            if let Some(node) = node {
                let text =
                    format!("sent over {each} {service} packets a second; some were dropped");
                self.fleet.annotate(&node.name, text);
            }
            names.push(node.map_or_else(|| sender.to_string(), |node| node.name.clone()));
        }
        if !names.is_empty() {
            names.truncate(SENDERS_NAMED);
            causes.push(format!("{} sent over {each} a second", names.join(", ")));
        }
        if drops.unknown_senders {
            let most = share.unknown_senders;
            causes.push(format!("unknown machines sent over {most} a second"));
        }
        let is_flood = !causes.is_empty();
        let cause = match is_flood {
            true => causes.join(", and "),
            false => "its queue was full, or they were damaged; see `net.core.rmem_max`".into(),
        };
        if self.log_limit.admits((service, is_flood), now) {
            tracing::warn!("{service} drops packets: {cause}");
        }
        let (key, mut floods) = ((service, is_flood), self.floods.lock());
        let packets = floods.get(&key).map_or(0, |flood| flood.packets) + drops.packets;
        let last = now;
        floods.insert(
            key,
            Flood {
                packets,
                last,
                cause,
            },
        );
    }
}
