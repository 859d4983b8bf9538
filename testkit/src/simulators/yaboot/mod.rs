//! A PowerPC blade from power-on to a started kernel: Open Firmware, then yaboot. It knows no name but
//! those that yaboot has built in, and follows what it is served. The tests in `firmware/` hold it to
//! the real yaboot.
//!
//! Any number can boot at once, a thread each, on one device. The device must already have the
//! address that each will be given.

mod config;
mod elf;
mod network;

use std::net::Ipv4Addr;

use config::Config;
pub use elf::Elf;

const CONFIG_BYTES: usize = 32 << 10;

/// What differs between versions of yaboot.
#[derive(Clone, Copy, Debug)]
pub struct Version {
    pub name: &'static str,
    longest_value: usize,
    load_buffer: usize,
    starts_relocatable: bool,
    /// Mebibytes between where it first tries to put a kernel and its buffer, if that comes later.
    below_buffer: u64,
}

impl Version {
    pub const FEDORA_12: Self = Self {
        name: "1.3.14 (Red Hat 1.3.14-23.fc12)",
        longest_value: 510,
        load_buffer: 32 << 20,
        starts_relocatable: true,
        below_buffer: 0,
    };
    /// It has the narrowest limits.
    pub const UPSTREAM_1_3_14: Self = Self {
        name: "1.3.14",
        longest_value: 199,
        load_buffer: 6 << 20,
        starts_relocatable: false,
        below_buffer: 0,
    };
    pub const UPSTREAM_1_3_16: Self = Self {
        name: "1.3.16",
        load_buffer: 16 << 20,
        below_buffer: 4,
        ..Self::FEDORA_12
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
        if !(loader.flatten()).is_some_and(|loader| loader.starts_with(b"\x7fELF")) {
            return Outcome::NextDevice;
        }
        self.run_yaboot(reply.address)
            .map_or_else(Outcome::Prompt, Outcome::Started)
    }

    fn run_yaboot(&self, address: Ipv4Addr) -> Result<Kernel, String> {
        let parse = |name: &String| {
            let mut text = self.load(name).ok()?;
            text.truncate(CONFIG_BYTES);
            Config::parse(&text, self.yaboot.longest_value)
        };
        let names = self.config_names(address);
        let config = names.iter().find_map(parse).ok_or("no usable config")?;
        (config.global("timeout")).ok_or("the config has no timeout")?;
        let image = config.default_image().ok_or("no default image")?;

        let kernel = self.load(&image["image"])?;
        let kernel = elf::load(&kernel, self.yaboot.starts_relocatable);
        let kernel = kernel.ok_or("it cannot load the kernel")?;
        let initrd = image.get("initrd").filter(|_| kernel.is_vmlinux);
        let initrd = initrd.map(|name| self.load(name)).transpose()?;
        let room = self.yaboot.below_buffer.checked_sub(kernel.mebibytes);
        if (initrd.as_ref().zip(room))
            .is_some_and(|(initrd, room)| initrd.len() as u64 >> 20 >= room)
        {
            return Err("the initrd ran into the buffer".into());
        }
        Ok(Kernel {
            address,
            initrd: initrd.unwrap_or_default(),
            command_line: (image.get("append")).map_or(String::new(), |line| format!("{line} ")),
        })
    }

    /// In the order of the search.
    pub fn config_names(&self, address: Ipv4Addr) -> Vec<String> {
        let mac = self.mac.map(|byte| format!("{byte:02x}")).join("-");
        let hex = format!("{:08x}", address.to_bits());
        let mut names = vec![format!("/etc/01-{mac}")];
        names.extend((1..=8).rev().map(|end| format!("/etc/{}", &hex[..end])));
        names.push("/etc/yaboot.conf".into());
        names
    }

    /// The firmware forgets its address between files.
    pub fn load(&self, name: &str) -> Result<Vec<u8>, String> {
        let reply = network::bootp(self.device, self.mac).ok_or("no answer to BOOTP")?;
        let file = network::tftp(&reply, &name.replace('/', "\\"));
        let file = file.ok_or(format!("cannot load {name}"))?;
        // The firmware is not told the buffer's size, so what a real one does then is anyone's guess.
        assert!(
            file.len() <= self.yaboot.load_buffer,
            "{name} overran the buffer"
        );
        Ok(file)
    }
}
