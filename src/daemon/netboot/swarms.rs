//! Lets booting nodes into the swarms of their builds, and follows how their images arrive.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::request::caller;
use crate::daemon::state::{Fleet, Software, Transfers};
use crate::lifecycle::Record;
use crate::services::http::Refusal;
use crate::services::http::swarm::{Part, Tracker};
use crate::swarm::{self, Announce, Place, Swarm, Torrents, Transfer};

/// A node that has taken no step for so long is not counted on to join a swarm.
const COMING: SignedDuration = SignedDuration::from_mins(15);

pub struct Swarms {
    fleet: Arc<Fleet>,
    software: Arc<Software>,
    transfers: Arc<Transfers>,
    swarms: Mutex<HashMap<Part, Swarm>>,
    torrents: Torrents,
}

/// A node that has started the kernel of a part's build.
struct Booting {
    name: String,
    place: Place,
    window: String,
}

impl Swarms {
    pub fn new(
        state_dir: &Path,
        fleet: &Arc<Fleet>,
        software: &Arc<Software>,
        transfers: &Arc<Transfers>,
    ) -> Self {
        Self {
            fleet: fleet.clone(),
            software: software.clone(),
            transfers: transfers.clone(),
            swarms: Default::default(),
            torrents: Torrents::new(state_dir),
        }
    }

    /// A node that runs jobs has no window, so its users cannot make it anyone's peer.
    fn booting(&self, client: Ipv4Addr, part: &Part) -> Result<Booting, Refusal> {
        let view = self.fleet.view();
        let node = caller(&view, client)?;
        let window = self.fleet.read(|records| {
            let window = records.get(&node.name)?.window()?;
            (window.started && window.image == part.hash).then(|| window.token.clone())
        });
        let refusal = || Refusal::Forbidden(format!("{} is not booting this build", node.name));
        Ok(Booting {
            window: window.ok_or_else(refusal)?,
            name: node.name.clone(),
            place: match (node.rack, &node.switch) {
                (Some(rack), _) => Place::Rack(rack),
                (None, Some(switch)) => Place::Switch(switch.name.clone()),
                (None, None) => Place::Unknown,
            },
        })
    }

    /// How many other nodes boot the build, or are about to, as far as that matters.
    fn company(&self, node: &Booting, part: &Part) -> usize {
        let now = Timestamp::now();
        let boots_it = |record: &Record| {
            let next = record.arming().map(|arming| &arming.image);
            record.window().map(|window| &window.image).or(next) == Some(&part.hash)
                && (record.power().is_some() || now.duration_since(record.since()) < COMING)
        };
        self.fleet.read(|records| {
            let others = records
                .iter()
                .filter(|(name, it)| boots_it(it) && **name != node.name);
            others.take(Swarm::CROWD).count()
        })
    }

    fn path(&self, part: &Part) -> Result<PathBuf, Refusal> {
        (self.software.part_path(&part.hash, &part.name)).ok_or(Refusal::NotFound)
    }

    fn in_swarm<T>(
        &self,
        part: &Part,
        change: impl FnOnce(&mut Swarm, Instant) -> T,
    ) -> Result<T, Refusal> {
        let (mut swarms, now) = (self.swarms.lock(), Instant::now());
        swarms.retain(|_, swarm| swarm.sweep(now));
        if let Some(swarm) = swarms.get_mut(part) {
            return Ok(change(swarm, now));
        }
        let file = self.path(part)?.metadata().or(Err(Refusal::NotFound))?;
        let swarm = swarms.entry(part.clone());
        Ok(change(swarm.or_insert(Swarm::new(file.len(), now)), now))
    }

    /// Starts on the torrent of a root that a node will soon ask for.
    pub fn expect(&self, hash: &str) {
        if let Some(root) = self.software.part_path(hash, "root") {
            drop(self.torrents.of(root));
        }
    }

    fn note(&self, node: &Booting, part: &Part, transfer: Transfer, peers: Option<usize>) {
        if part.name != "root" {
            return;
        }
        let before = (self.transfers).note(&node.name, &node.window, transfer, peers);
        let text = match (before.as_ref().and_then(|it| it.peers), peers) {
            (Some(_), None) => "left its swarm, and fetches the image from the head alone".into(),
            (_, Some(_))
                if transfer.is_done() && !before.is_some_and(|it| it.transfer.is_done()) =>
            {
                format!("has the image: {transfer}")
            }
            _ => return,
        };
        self.fleet.annotate(&node.name, text);
    }
}

#[async_trait]
impl Tracker for Swarms {
    async fn join(
        &self,
        client: Ipv4Addr,
        part: &Part,
    ) -> Result<Option<(Bytes, Duration)>, Refusal> {
        let (node, path) = (self.booting(client, part)?, self.path(part)?);
        let others = self.company(&node, part);
        if others == 0 {
            return Ok(None);
        }
        // Without a torrent it fetches the file itself, and hears what is wrong with that.
        let Some(torrent) = self.torrents.of(path).await else {
            return Ok(None);
        };
        self.in_swarm(part, |swarm, now| {
            swarm.join(client, others, now);
            Some((torrent, swarm.pause()))
        })
    }

    fn announce(&self, client: Ipv4Addr, part: &Part, said: Announce) -> Result<Vec<u8>, Refusal> {
        let node = self.booting(client, part)?;
        let ((peers, transfer), pause) = self.in_swarm(part, |swarm, now| {
            (
                swarm.announce(client, &node.place, said, now),
                swarm.pause(),
            )
        })?;
        self.note(&node, part, transfer, Some(peers.len()));
        Ok(swarm::peer_list(&peers, pause))
    }

    fn turn(&self, client: Ipv4Addr, part: &Part, bytes: u64) -> Result<Option<PathBuf>, Refusal> {
        self.booting(client, part)?;
        let is_admitted = self.in_swarm(part, |swarm, now| swarm.admit(client, bytes, now))?;
        is_admitted.then(|| self.path(part)).transpose()
    }

    fn sent(&self, client: Ipv4Addr, part: &Part, received: u64, size: u64) {
        if let Ok(node) = self.booting(client, part) {
            let transfer = Transfer {
                size,
                received,
                from_peers: 0,
            };
            self.note(&node, part, transfer, None);
        }
    }
}
