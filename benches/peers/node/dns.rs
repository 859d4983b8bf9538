//! Single questions over UDP.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RData, RecordType};
use tokio::net::UdpSocket;
use tokio::time::timeout;

use super::Node;
use crate::lab::{DOMAIN, Fleet, HEAD};

impl Node {
    pub async fn udp(&self, port: u16, request: &[u8]) -> Result<Vec<u8>> {
        let (socket, mut buffer) = (UdpSocket::bind((self.address, 0)).await?, [0; 512]);
        socket.send_to(request, (HEAD, port)).await?;
        let length = timeout(Duration::from_secs(30), socket.recv(&mut buffer)).await;
        Ok(buffer[..length.with_context(|| format!("no answer from port {port}"))??].to_vec())
    }

    pub async fn resolve(&self, host: &str) -> Result<Message> {
        let mut query = Message::query();
        query.add_query(Query::query(
            Name::from_ascii(format!("{host}.{DOMAIN}."))?,
            RecordType::A,
        ));
        Ok(Message::from_vec(&self.udp(53, &query.to_vec()?).await?)?)
    }

    pub async fn resolve_itself(&self) -> Result<()> {
        let answers = self.resolve(&Fleet::name(self.number)).await?.answers;
        let is_right = matches!(&answers[..], [one] if one.data == RData::A(self.address.into()));
        ensure!(is_right, "DNS answered {answers:?} for {}", self.address);
        Ok(())
    }
}
