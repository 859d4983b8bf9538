//! TFTP as a boot ROM speaks it: large blocks, one at a time.

use std::net::SocketAddr;

use anyhow::{Result, bail, ensure};
use tokio::net::UdpSocket;
use tokio::time::timeout;

use super::{Node, pause};
use crate::lab::HEAD;

const BLOCK: usize = 1468;

#[derive(Clone, Copy, Default)]
pub struct Progress {
    requests: u32,
    blocks: usize,
    /// From another port than the first: the server has begun a second transfer.
    strays: u32,
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "after {} requests, {} blocks and {} packets of another transfer",
            self.requests, self.blocks, self.strays
        )
    }
}

impl Node {
    fn count(&self, change: impl FnOnce(&mut Progress)) {
        let mut progress = self.transfer.get().unwrap_or_default();
        change(&mut progress);
        self.transfer.set(Some(progress));
    }

    pub async fn tftp(&self, name: &str) -> Result<Vec<u8>> {
        self.begin(format!("TFTP {name}"));
        let socket = UdpSocket::bind((self.address, 0)).await?;
        let mut last = format!("\0\x01{name}\0octet\0blksize\0{BLOCK}\0tsize\x000\0").into_bytes();
        let mut server: Option<SocketAddr> = None;
        let (mut file, mut buffer, mut attempt) = (Vec::new(), [0; BLOCK + 4], 0);
        loop {
            self.count(|so_far| {
                so_far.requests += u32::from(server.is_none());
                so_far.blocks = file.len() / BLOCK;
            });
            socket
                .send_to(&last, server.unwrap_or((HEAD, 69).into()))
                .await?;
            let wanted = ((file.len() / BLOCK + 1) as u16).to_be_bytes();
            let next = async {
                loop {
                    let (length, sender) = socket.recv_from(&mut buffer).await?;
                    let is_repeated = buffer[1] == 3 && buffer[2..4] != wanted;
                    if *server.get_or_insert(sender) != sender {
                        self.count(|so_far| so_far.strays += 1);
                    } else if !is_repeated {
                        return anyhow::Ok((length, sender));
                    }
                }
            };
            let Ok(received) = timeout(pause(self.number, attempt), next).await else {
                self.resends.update(|count| count + 1);
                attempt += 1;
                continue;
            };
            let (length, sender) = received?;
            ensure!(length >= 4, "TFTP {name}: a packet of {length} bytes");
            let data = &buffer[4..length];
            match buffer[1] {
                6 if file.is_empty() => last = vec![0, 4, 0, 0],
                6 => {}
                3 => {
                    file.extend_from_slice(data);
                    last = vec![0, 4, wanted[0], wanted[1]];
                    if data.len() < BLOCK {
                        socket.send_to(&last, sender).await?;
                        return Ok(file);
                    }
                }
                _ => bail!(
                    "TFTP {name}: {}",
                    String::from_utf8_lossy(data).trim_end_matches('\0')
                ),
            }
            attempt = 0;
        }
    }
}
