//! One socket that asks for all the nodes: their relay, or their shared wire.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::rc::Rc;

use anyhow::{Result, ensure};
use socket2::SockRef;
use testkit::dhcp::{ACK, DISCOVER, OFFER, Packet, REQUEST};
use tokio::net::UdpSocket;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Node, pause};
use crate::lab::{Fleet, HEAD, RELAY};

pub struct Wire {
    socket: UdpSocket,
    relayed: bool,
    last_id: Cell<u32>,
    waiting: RefCell<HashMap<u32, oneshot::Sender<Packet>>>,
}

impl Wire {
    pub async fn open(fleet: Fleet) -> Result<Rc<Self>> {
        let local = if fleet.relayed {
            (RELAY, 67)
        } else {
            (Ipv4Addr::UNSPECIFIED, 68)
        };
        let socket = UdpSocket::bind(local).await?;
        socket.bind_device(Some(b"eth0"))?;
        socket.set_broadcast(true)?;
        SockRef::from(&socket).set_recv_buffer_size(8 << 20)?;
        let wire = Rc::new(Self {
            socket,
            relayed: fleet.relayed,
            last_id: Cell::default(),
            waiting: RefCell::default(),
        });
        tokio::task::spawn_local(wire.clone().hand_out_replies());
        Ok(wire)
    }

    async fn hand_out_replies(self: Rc<Self>) {
        let mut buffer = [0; 1500];
        while let Ok(length) = self.socket.recv(&mut buffer).await {
            let id = u32::from_be_bytes([buffer[4], buffer[5], buffer[6], buffer[7]]);
            if let Some(asker) = self.waiting.borrow_mut().remove(&id) {
                let _ = asker.send(Packet(buffer[..length].to_vec()));
            }
        }
    }

    pub async fn send(&self, request: Packet) -> Result<()> {
        let (mut request, server) = match self.relayed {
            true => (request.via(RELAY).with(3, &[1]), HEAD),
            // The wire has none of the nodes' MACs, so replies must be broadcast.
            false => (request.with(10, &[0x80]), Ipv4Addr::BROADCAST),
        };
        request.0.push(255);
        self.socket.send_to(&request.0, (server, 67)).await?;
        Ok(())
    }
}

impl Node {
    async fn ask(&self, request: Packet) -> Result<Packet> {
        let wire = &self.wire;
        wire.last_id.update(|id| id + 1);
        let id = wire.last_id.get();
        let (asker, mut reply) = oneshot::channel();
        wire.waiting.borrow_mut().insert(id, asker);
        let mut attempt = 0;
        loop {
            wire.send(request.clone().with(4, &id.to_be_bytes()))
                .await?;
            if let Ok(reply) = timeout(pause(self.number, attempt), &mut reply).await {
                return Ok(reply?);
            }
            self.resends.update(|count| count + 1);
            attempt += 1;
        }
    }

    /// A whole exchange of a BIOS, or of the iPXE that it loads. Returns the boot file.
    pub async fn lease(&self, is_ipxe: bool) -> Result<String> {
        let packet = |kind| {
            let packet = Packet::new(kind, Fleet::mac(self.number)).pxe(0);
            if is_ipxe { packet.ipxe() } else { packet }
        };
        let asker = if is_ipxe { "iPXE" } else { "the BIOS" };
        self.begin(format!("DHCP discover of {asker}"));
        let offer = self.ask(packet(DISCOVER)).await?;
        ensure!(offer.kind() == Some(OFFER), "DHCP made no offer");
        self.begin(format!("DHCP request of {asker}"));
        let ack = self
            .ask(packet(REQUEST).asking_for(offer.address()).choosing(HEAD))
            .await?;
        ensure!(ack.kind() == Some(ACK), "DHCP refused its own offer");
        ensure!(ack.address() == self.address, "DHCP gave {}", ack.address());
        ensure!(
            ack.boot_server() == HEAD && !ack.file().is_empty(),
            "DHCP gave no boot file"
        );
        Ok(ack.file().to_owned())
    }
}
