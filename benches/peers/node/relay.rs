//! A DHCP relay whose clients ask as fast as the server answers. It costs less than any server, so
//! the server sets the rate.

use std::io::ErrorKind;
use std::net::UdpSocket;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::socket::{setsockopt, sockopt};
use testkit::dhcp::{ACK, DISCOVER, OFFER, Packet, REQUEST};

use super::LOADER;
use crate::lab::{Fleet, HEAD, RELAY};

/// It fits the default receive queue of a socket, which is what Kea has.
const UNDER_WAY: u32 = 128;
/// Every request is padded to this, so that the kernel can cut one send into many.
const REQUEST_BYTES: usize = 320;
const MOST_IN_A_SEND: usize = 32;
/// The mask, router, name servers, host name and domain.
const WANTED: [u8; 5] = [1, 3, 6, 12, 15];
const PATIENCE: Duration = Duration::from_secs(2);
/// A relay that slept on its socket would be woken at the server's expense.
const NAP: Duration = Duration::from_micros(100);

/// An exchange that is under way.
struct Exchange {
    id: u32,
    number: u32,
    awaits: u8,
    began: Instant,
}

impl Exchange {
    fn request(&self, kind: u8) -> Packet {
        let packet = Packet::new(kind, Fleet::mac(self.number)).pxe(0);
        let packet = packet.option(55, &WANTED).via(RELAY).with(3, &[1]);
        packet.with(4, &self.id.to_be_bytes())
    }

    /// Checks a reply, and returns the request that follows it.
    fn follow(&mut self, fleet: Fleet, reply: &Packet) -> Result<Option<Packet>> {
        let address = fleet.address(self.number);
        let got = (reply.kind(), reply.address(), reply.file());
        ensure!(
            got == (Some(self.awaits), address, LOADER) && reply.boot_server() == HEAD,
            "{} got {got:?} from {}",
            Fleet::name(self.number),
            reply.boot_server()
        );
        let was_offer = std::mem::replace(&mut self.awaits, ACK) == OFFER;
        Ok(was_offer.then(|| self.request(REQUEST).asking_for(address).choosing(HEAD)))
    }
}

/// Takes each node's BIOS through `rounds` exchanges. Returns the seconds of each that was not lost.
pub fn exchange_all(fleet: Fleet, rounds: u32) -> Result<Vec<f64>> {
    let socket = UdpSocket::bind((RELAY, 67))?;
    socket.connect((HEAD, 67))?;
    setsockopt(&socket, sockopt::RcvBufForce, &(4 << 20))?;
    setsockopt(&socket, sockopt::UdpGsoSegment, &(REQUEST_BYTES as i32))?;
    socket.set_nonblocking(true)?;
    let mut askers = (0..rounds).flat_map(|_| fleet.numbers()).zip(1..);
    // Fewer in a small fleet, where one node's exchanges would overlap.
    let count = UNDER_WAY.min(fleet.count.div_ceil(4));
    let mut slots = Vec::from_iter((0..count).map(|_| None::<Exchange>));
    let (mut times, mut outgoing, mut buffer) = (Vec::new(), Vec::new(), [0; 1500]);
    loop {
        let now = Instant::now();
        for (place, slot) in (0..).zip(&mut slots) {
            slot.take_if(|exchange| now - exchange.began > PATIENCE);
            if slot.is_none()
                && let Some((number, serial)) = askers.next()
            {
                let exchange = slot.insert(Exchange {
                    id: serial * count + place,
                    number,
                    awaits: OFFER,
                    began: now,
                });
                append(&mut outgoing, &exchange.request(DISCOVER));
            }
        }
        if slots.iter().all(Option::is_none) {
            return Ok(times);
        }
        for requests in outgoing.chunks(MOST_IN_A_SEND * REQUEST_BYTES) {
            socket.send(requests)?;
        }
        outgoing.clear();
        for _ in 0..MOST_IN_A_SEND {
            let reply = match socket.recv(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    thread::sleep(NAP);
                    break;
                }
                length => Packet(buffer[..length?].to_vec()),
            };
            let id = u32::from_be_bytes([buffer[4], buffer[5], buffer[6], buffer[7]]);
            let slot = &mut slots[(id % count) as usize];
            let Some(exchange) = slot.as_mut().filter(|exchange| exchange.id == id) else {
                continue;
            };
            match exchange.follow(fleet, &reply)? {
                Some(request) => append(&mut outgoing, &request),
                None => times.extend(slot.take().map(|done| done.began.elapsed().as_secs_f64())),
            }
        }
    }
}

fn append(outgoing: &mut Vec<u8>, request: &Packet) {
    let end = outgoing.len() + REQUEST_BYTES;
    outgoing.extend(&request.0);
    outgoing.push(255);
    outgoing.resize(end, 0);
}
