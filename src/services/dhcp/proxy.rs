//! Proxy DHCP: the site's own server gives the addresses, and we add only the boot file.

use std::net::SocketAddrV4;

use dhcproto::v4::{DhcpOption, MessageType};

use super::answer::{Exchange, finish};
use super::reply::Reply;
use super::request::{Kind, Request};
use super::{Answer, Responder, Silence, firmware};
use crate::inventory::Node;
use crate::lifecycle::{Firmware, WireEvent};

/// Where PXE firmware that has its address asks again for the boot file.
pub const BOOT_SERVER_PORT: u16 = 4011;
/// PXE's sub-option 6 with bit 3: load the file as it is named, and look for no boot server.
const NO_DISCOVERY: [u8; 4] = [6, 1, 8, 255];

impl Responder<'_> {
    /// Answers a request on [`BOOT_SERVER_PORT`]. Any user can send to this port, so nothing comes
    /// of a request but the name of a file.
    pub fn answer_as_boot_server(
        &self,
        packet: &[u8],
        source: SocketAddrV4,
    ) -> Result<Answer, Silence> {
        let request = &Request::parse(packet)?;
        let node = self.cluster.node_with_mac(request.client);
        let node = node.filter(|node| node.address == *source.ip());
        let (node, firmware) =
            (node.zip(firmware::identify(&request.options))).ok_or(Silence::LeftToSite)?;
        let exchange = self.exchange(request, Some(node))?;
        Ok(Answer {
            to: source,
            ..finish(&exchange.boot_offer(MessageType::Ack, node, firmware)?)?
        })
    }
}

impl Exchange<'_> {
    pub(super) fn as_proxy(&self, node: &Node, source_port: u16) -> Result<Answer, Silence> {
        // Firmware that knows no proxy, such as Open Firmware, gets its window all the same: the
        // site's server can send it to us.
        let booting = self.trusted_firmware(node, source_port);
        let client = &self.request.client;
        let needs_saving =
            booting.is_some_and(|firmware| self.host.firmware_asked(node, client, firmware));
        match (self.request.kind, self.request.address(), booting) {
            (Kind::Discover, _, Some(firmware)) => {
                return Ok(Answer {
                    needs_saving,
                    ..finish(&self.boot_offer(MessageType::Offer, node, firmware)?)?
                });
            }
            (Kind::Request, Some(taken), _) if taken != node.address => {
                self.host.saw(node, WireEvent::OtherAddress(taken));
            }
            (Kind::Request, Some(_), _) => self.host.saw(node, WireEvent::Addressed),
            _ => {}
        }
        Err(Silence::LeftToSite)
    }

    fn boot_offer(
        &self,
        kind: MessageType,
        node: &Node,
        firmware: Firmware,
    ) -> Result<Reply<'_>, Silence> {
        let file = self.host.boot_file(self.cluster, node, firmware);
        let class = match firmware {
            Firmware::UefiHttp(_) => firmware::HTTP_CLIENT,
            _ => firmware::PXE_CLIENT,
        };
        let mut reply = Reply::new(self.request, Some(kind), self.head);
        reply.boot_file = Some(file.ok_or(Silence::LeftToSite)?);
        reply
            .required
            .push(DhcpOption::ClassIdentifier(class.to_vec()));
        // Some UEFI firmware ignores an offer that has this, and asks on port 4011 without it.
        if matches!(firmware, Firmware::Bios | Firmware::Ipxe) {
            reply
                .required
                .push(DhcpOption::VendorExtensions(NO_DISCOVERY.to_vec()));
        }
        let machine = &self.request.options.machine_id;
        let echo =
            (!machine.is_empty()).then(|| DhcpOption::ClientMachineIdentifier(machine.clone()));
        reply.optional.extend(echo);
        Ok(reply)
    }
}
