//! A PowerPC blade from power-on to a started kernel: Open Firmware, then yaboot. It is written from
//! yaboot's source, knows no name but those that yaboot has built in, and follows what it is served.
//!
//! Any number can boot at once, a thread each, on one device. The device must already have the
//! address that each will be given.

mod config;
mod elf;
mod network;

use std::net::Ipv4Addr;

use config::Config;
pub use elf::Elf;
use network::Reply;

const CONFIG_BYTES: usize = 32 << 10;

/// What differs between versions of yaboot.
#[derive(Clone, Copy)]
pub struct Version {
    pub longest_value: usize,
    pub load_buffer: usize,
    pub has_host_names: bool,
}

impl Version {
    pub const FEDORA_12: Self = Self {
        longest_value: 510,
        load_buffer: 32 << 20,
        has_host_names: true,
    };
}

pub struct Blade<'a> {
    pub device: &'a str,
    /// Of the port that it boots from.
    pub mac: [u8; 6],
    pub yaboot: Version,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// The firmware got no loader, and went on to the disk.
    NextDevice,
    /// yaboot waits for a key, for this reason.
    Prompt(String),
    Started(Kernel),
}

#[derive(Debug, PartialEq)]
pub struct Kernel {
    pub address: Ipv4Addr,
    pub initrd: Vec<u8>,
    pub command_line: String,
}

impl Blade<'_> {
    /// Call it on a thread in the blade's network namespace.
    pub fn power_on(&self) -> Outcome {
        let Some(reply) = network::bootp(self.device, self.mac) else {
            return Outcome::NextDevice;
        };
        // Some firmware fails on a relative name.
        let loader = (reply.file.starts_with('/')).then(|| network::tftp(&reply, &reply.file));
        if !loader.flatten().is_some_and(|loader| is_elf(&loader)) {
            return Outcome::NextDevice;
        }
        self.run_yaboot(&reply)
            .map_or_else(Outcome::Prompt, Outcome::Started)
    }

    fn run_yaboot(&self, reply: &Reply) -> Result<Kernel, String> {
        let parse = |name: &String| {
            let mut text = self.load(name).ok()?;
            text.truncate(CONFIG_BYTES);
            Config::parse(&text, self.yaboot.longest_value)
        };
        let names = self.config_names(reply.address);
        let config = names.iter().find_map(parse).ok_or("no usable config")?;
        config
            .global("timeout")
            .ok_or("the config has no timeout")?;
        let image = config.default_image(&self.dashed_mac());
        let value = |key| config.value(image?, key);

        let kernel = self.load(value("image").ok_or("no default image")?)?;
        if !is_elf(&kernel) {
            return Err("the kernel is not ELF".into());
        }
        let initrd = value("initrd").map(|name| self.load(name)).transpose()?;
        Ok(Kernel {
            address: reply.address,
            initrd: initrd.unwrap_or_default(),
            command_line: value("append").unwrap_or_default().into(),
        })
    }

    /// In the order of the search.
    pub fn config_names(&self, address: Ipv4Addr) -> Vec<String> {
        let mut names = Vec::new();
        if self.yaboot.has_host_names {
            let hex = format!("{:08x}", address.to_bits());
            names.push(format!("/etc/01-{}", self.dashed_mac()));
            names.extend(
                (1..=8)
                    .rev()
                    .map(|digits| format!("/etc/{}", &hex[..digits])),
            );
        }
        names.push("/etc/yaboot.conf".into());
        names
    }

    /// The firmware forgets its address between files. What does not fit the buffer is lost
    /// without a word.
    pub fn load(&self, name: &str) -> Result<Vec<u8>, String> {
        let reply = network::bootp(self.device, self.mac).ok_or("no answer to BOOTP")?;
        let file = network::tftp(&reply, &name.replace('/', "\\"));
        let mut file = file.ok_or(format!("cannot load {name}"))?;
        file.truncate(self.yaboot.load_buffer);
        Ok(file)
    }

    fn dashed_mac(&self) -> String {
        self.mac.map(|byte| format!("{byte:02x}")).join("-")
    }
}

fn is_elf(file: &[u8]) -> bool {
    file.starts_with(b"\x7fELF")
}
