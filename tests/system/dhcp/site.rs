//! A small site, and a stand-in for the daemon that records what it is told.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use async_trait::async_trait;
use jiff::Timestamp;
use provision::inventory::{Cluster, HardwareAddress, Network, Node, Site};
use provision::lifecycle::{Firmware, WireEvent};
use provision::services::dhcp::{Answer, Host, Pool, Responder, Server, Silence};
use provision::store::Lease;
use testkit::Netns;
use testkit::dhcp::Packet;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use crate::senders::all_known;

pub const HEAD: Ipv4Addr = local(1);
pub const RELAY: Ipv4Addr = routed(1);
/// On the head's own network, at `local(11)`.
pub const N01: [u8; 6] = mac(1);
/// Behind the relay, at `routed(12)`.
pub const N02: [u8; 6] = mac(2);
pub const STRANGER: [u8; 6] = mac(0x99);

pub const fn mac(last: u8) -> [u8; 6] {
    [2, 0, 0, 0x0a, 0, last]
}

pub const fn local(last: u8) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 2, last)
}

pub const fn routed(last: u8) -> Ipv4Addr {
    Ipv4Addr::new(198, 51, 100, last)
}

pub fn network(name: &str, subnet: &str, head: Ipv4Addr) -> Network {
    Network {
        name: name.into(),
        subnet: subnet.parse().unwrap(),
        head: Some(head),
        ..Network::default()
    }
}

pub fn node(name: &str, address: Ipv4Addr, mac: [u8; 6]) -> Node {
    Node {
        name: name.into(),
        address,
        macs: vec![HardwareAddress::Ethernet(mac)],
        aliases: Vec::new(),
        interfaces: Vec::new(),
        rack: None,
        chassis: None,
        slot: None,
        switch: None,
        manager: None,
        profile: None,
        settings: Arc::default(),
    }
}

pub struct Daemon {
    cluster: ArcSwap<Cluster>,
    pool: ArcSwap<Pool>,
    now: Mutex<Timestamp>,
    firmware: Mutex<Vec<Firmware>>,
    sightings: Mutex<Vec<(String, WireEvent)>>,
    stored: Mutex<BTreeMap<Ipv4Addr, Lease>>,
    pub boot_file: Mutex<Option<String>>,
    /// What `saved` returns; it waits while this is `None`.
    pub disk: watch::Sender<Option<bool>>,
}

impl Daemon {
    pub fn new() -> Arc<Self> {
        let far = Network {
            gateway: Some(RELAY),
            relays: vec![RELAY],
            ..network("far", "198.51.100.0/25", HEAD)
        };
        let site = Site {
            domain: "cluster.example".into(),
            networks: vec![network("boot", "192.0.2.0/24", HEAD), far],
            ..Site::default()
        };
        let nodes = vec![node("n01", local(11), N01), node("n02", routed(12), N02)];
        Arc::new(Self {
            cluster: ArcSwap::from_pointee(Cluster::new(site, nodes)),
            pool: ArcSwap::from_pointee(Pool::new([])),
            now: Mutex::new(Timestamp::UNIX_EPOCH),
            firmware: Mutex::default(),
            sightings: Mutex::default(),
            stored: Mutex::default(),
            boot_file: Mutex::new(Some("loader".into())),
            disk: watch::Sender::new(Some(true)),
        })
    }

    pub fn with_pool(first: u8, last: u8) -> Arc<Self> {
        let daemon = Self::new();
        daemon.apply(|site, _| site.networks[0].pool = Some(local(first)..=local(last)));
        daemon
    }

    pub fn apply(&self, edit: impl FnOnce(&mut Site, &mut Vec<Node>)) {
        let cluster = self.cluster();
        let (mut site, mut nodes) = (cluster.site.clone(), cluster.nodes().to_vec());
        edit(&mut site, &mut nodes);
        self.cluster.store(Arc::new(Cluster::new(site, nodes)));
    }

    pub fn restart(&self) {
        self.pool.store(Arc::new(Pool::new(self.stored())));
    }

    pub fn let_pass(&self, seconds: u64) {
        *self.now.lock().unwrap() += Duration::from_secs(seconds);
    }

    pub fn answer_port(&self, request: &Packet, port: u16) -> Result<Answer, Silence> {
        let responder = Responder {
            host: self,
            cluster: &self.cluster(),
            pool: &self.pool.load(),
            addresses: &[HEAD],
        };
        let now = *self.now.lock().unwrap();
        responder.answer(&request.0, port, now)
    }

    /// From the port of a client or, if `giaddr` is set, of a relay.
    pub fn answer(&self, request: &Packet) -> Result<Answer, Silence> {
        let is_direct = request.0[24..28] == [0; 4];
        self.answer_port(request, if is_direct { 68 } else { 67 })
    }

    pub fn reply(&self, request: &Packet) -> Packet {
        Packet(self.answer(request).unwrap().packet)
    }

    pub fn silence(&self, request: &Packet) -> Silence {
        self.answer(request).unwrap_err()
    }

    /// Serves in the namespace until the runtime is dropped.
    pub fn serve(self: &Arc<Self>, namespace: &Netns, heads: &[Ipv4Addr]) -> Runtime {
        namespace.run(|| {
            let mut builder = Builder::new_multi_thread();
            let runtime = builder.worker_threads(1).enable_all().build().unwrap();
            for &head in heads {
                let server = runtime.block_on(async { Server::bind(head, 67).unwrap() });
                runtime.spawn(server.run(self.clone(), self.pool.load_full(), all_known()));
            }
            runtime
        })
    }

    /// Those that asked since the last call.
    pub fn take_firmware(&self) -> Vec<Firmware> {
        std::mem::take(&mut self.firmware.lock().unwrap())
    }

    pub fn sightings(&self, name: &str) -> Vec<WireEvent> {
        let all = self.sightings.lock().unwrap();
        let of_node = all.iter().filter(|(node, _)| node == name);
        of_node.map(|(_, event)| event.clone()).collect()
    }

    pub fn stored(&self) -> BTreeMap<Ipv4Addr, Lease> {
        self.stored.lock().unwrap().clone()
    }
}

#[async_trait]
impl Host for Daemon {
    fn cluster(&self) -> Arc<Cluster> {
        self.cluster.load_full()
    }

    fn boot_file(&self, _: &Cluster, _: &Node, firmware: Firmware) -> Option<String> {
        assert_eq!(self.firmware.lock().unwrap().last(), Some(&firmware));
        self.boot_file.lock().unwrap().clone()
    }

    fn firmware_asked(
        &self,
        _: &Node,
        _: &provision::inventory::HardwareAddress,
        firmware: Firmware,
    ) -> bool {
        self.firmware.lock().unwrap().push(firmware);
        true
    }

    fn set_lease(&self, address: Ipv4Addr, lease: Option<Lease>) {
        let mut stored = self.stored.lock().unwrap();
        match lease {
            Some(lease) => stored.insert(address, lease),
            None => stored.remove(&address),
        };
    }

    async fn saved(&self) -> bool {
        *self
            .disk
            .subscribe()
            .wait_for(Option::is_some)
            .await
            .unwrap()
            == Some(true)
    }

    fn unknown_client_asked(
        &self,
        _: &Cluster,
        _: provision::services::dhcp::UnknownRequest,
    ) -> bool {
        false
    }

    fn saw(&self, node: &Node, event: WireEvent) {
        (self.sightings.lock().unwrap()).push((node.name.clone(), event));
    }
}
