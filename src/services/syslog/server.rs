//! The sockets. Over TCP a message ends at a newline, or follows its length (RFC 6587).

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::task::coop::consume_budget;
use tokio::time::timeout;

use super::{Host, message};
use crate::services::intake::{Intake, Senders, Share};
use crate::services::quota::Quota;

/// The length at which a message is cut.
const MESSAGE_LIMIT: usize = 8192;
const CONNECTIONS: usize = 16_384;
const CONNECTIONS_PER_CLIENT: usize = 8;
/// How long a connection may be silent. A node that is reset never closes its connection. A sender
/// that is alive opens another.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// The limits on messages. They are elastic, since a kernel sends its boot messages all at once,
/// and none of them again.
const SHARE: Share = Share::by_address("syslog", 2000, 2000).elastic();

/// The syslog server of one address, for UDP and TCP.
pub struct Server(Intake, TcpListener);

impl Server {
    pub fn bind(address: SocketAddrV4) -> io::Result<Self> {
        let udp = Intake::new(UdpSocket::bind(address)?, &SHARE)?;
        let tcp = TcpSocket::new_v4()?;
        tcp.set_reuseaddr(true)?;
        tcp.bind(address.into())?;
        Ok(Self(udp, tcp.listen(1024)?))
    }

    pub async fn run(self, host: Arc<dyn Host>, senders: Arc<dyn Senders>) {
        let quota = Quota::new(CONNECTIONS, CONNECTIONS_PER_CLIENT);
        let mut connections = JoinSet::new();
        let mut packet = vec![0; MESSAGE_LIMIT];
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                received = self.0.receive(&*senders, &mut packet) => {
                    if let Ok(received) = received {
                        pass_on(&*host, *received.source.ip(), &packet[..received.length]);
                    }
                }
                accepted = self.1.accept() => {
                    let Ok((stream, SocketAddr::V4(client))) = accepted else {
                        // Out of descriptors, most likely: let some connections end.
                        tokio::time::sleep(Duration::from_millis(50)).await;
                        continue;
                    };
                    let client = *client.ip();
                    if let Some(permit) = quota.take(client.into()).filter(|_| host.is_installing(client)) {
                        let host = host.clone();
                        connections.spawn(async move {
                            listen(stream, client, &*host).await;
                            drop(permit);
                        });
                    }
                }
            }
        }
    }
}

/// Gives a message to the host, and returns whether the client is still listened to.
fn pass_on(host: &dyn Host, client: Ipv4Addr, message: &[u8]) -> bool {
    let wanted = host.is_installing(client);
    if wanted && let Some(line) = message::line(message) {
        host.logged(client, line);
    }
    wanted
}

async fn listen(stream: TcpStream, client: Ipv4Addr, host: &dyn Host) {
    let mut stream = BufReader::new(stream);
    while let Ok(Some(message)) = timeout(IDLE_TIMEOUT, next_message(&mut stream)).await
        && pass_on(host, client, &message)
    {
        // One read may hold hundreds of messages, and other tasks want their turn.
        consume_budget().await;
    }
}

async fn next_message(stream: &mut (impl AsyncRead + Unpin)) -> Option<Vec<u8>> {
    let mut message = Vec::new();
    let mut byte = stream.read_u8().await.ok()?;
    while byte.is_ascii_digit() && message.len() < 6 {
        message.push(byte);
        byte = stream.read_u8().await.ok()?;
    }
    let length = str::from_utf8(&message)
        .ok()
        .and_then(|digits| digits.parse().ok());
    if let Some(length) = length.filter(|_| byte == b' ') {
        message.clear();
        stream.take(length).read_to_end(&mut message).await.ok()?;
        message.truncate(MESSAGE_LIMIT);
        return Some(message);
    }
    // The end of a long line is dropped: alone, the tail of a secret would not be recognised.
    while byte != b'\n' {
        if message.len() < MESSAGE_LIMIT {
            message.push(byte);
        }
        byte = stream.read_u8().await.unwrap_or(b'\n');
    }
    Some(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn both_framings_are_read_and_long_lines_are_cut() {
        let long = "x".repeat(MESSAGE_LIMIT);
        let text = format!("<1>one\n7 <1>t\nwo{long}tail\n<1>last");
        let mut stream = text.as_bytes();
        for expected in ["<1>one", "<1>t\nwo", &long, "<1>last"] {
            assert_eq!(
                next_message(&mut stream).await.unwrap(),
                expected.as_bytes()
            );
        }
        assert_eq!(next_message(&mut stream).await, None);
    }
}
