//! The addresses by which a machine is recognised on the wire.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// An Ethernet MAC, or what InfiniBand has in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum HardwareAddress {
    Ethernet([u8; 6]),
    /// A port GUID.
    Infiniband([u8; 8]),
}

/// Where a node or a manager is plugged in, as DHCP option 82 names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SwitchPort {
    pub name: String,
    pub port: String,
}

impl HardwareAddress {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Ethernet(bytes) => bytes,
            Self::Infiniband(bytes) => bytes,
        }
    }

    /// Whether one machine can have it.
    pub fn is_unicast(&self) -> bool {
        let multicast = matches!(self, Self::Ethernet([first, ..]) if first & 1 == 1);
        !multicast && self.bytes().iter().any(|&byte| byte != 0)
    }

    /// Whether it is locally administered: made up by firmware or software, and not a card's own.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Ethernet([first, ..]) if first & 2 == 2)
    }
}

impl fmt::Display for HardwareAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut text, bytes) = ([b':'; 24], self.bytes());
        for (byte, place) in bytes.iter().zip(text.chunks_mut(3)) {
            hex::encode_to_slice([*byte], &mut place[..2]).map_err(|_| fmt::Error)?;
        }
        f.write_str(str::from_utf8(&text[..3 * bytes.len() - 1]).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for HardwareAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.trim();
        let bare = bare.strip_prefix("0x").unwrap_or(bare);
        let groups = Vec::from_iter(bare.split([':', '-', '.', ' ']));
        // Some tools drop each byte's leading zero. Longer groups must all be of one length.
        let digits = if groups.iter().all(|group| (1..=2).contains(&group.len())) {
            let padded = groups.iter().map(|&group| [&"0"[group.len() - 1..], group]);
            padded.flatten().collect()
        } else if groups
            .iter()
            .all(|group| group.len() == groups[0].len() && group.len() % 2 == 0)
        {
            groups.concat()
        } else {
            String::new()
        };
        let bytes = hex::decode(digits).unwrap_or_default();
        (bytes.as_slice().try_into().map(Self::Ethernet))
            .or_else(|_| bytes.as_slice().try_into().map(Self::Infiniband))
            .map_err(|_| format!("`{text}` is not a MAC address"))
    }
}

impl From<HardwareAddress> for String {
    fn from(address: HardwareAddress) -> String {
        address.to_string()
    }
}

impl TryFrom<String> for HardwareAddress {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
