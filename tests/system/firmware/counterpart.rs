//! The yaboot that the tests boot: the real one that `PROVISION_YABOOT` names, or else the simulator.

use std::{env, fs};

use testkit::Netns;
use testkit::simulators::yaboot::{Blade, Kernel, Outcome, Version};

use super::slof::Machine;

pub enum Yaboot {
    Simulated(Version),
    Real(Vec<u8>),
}

impl Yaboot {
    pub fn real() -> Option<Self> {
        let path = env::var_os("PROVISION_YABOOT")?;
        let file = fs::read(&path);
        Some(Self::Real(file.unwrap_or_else(|error| {
            panic!("cannot read {path:?}, which PROVISION_YABOOT names: {error}")
        })))
    }

    pub fn each() -> Vec<Self> {
        let simulated = [
            Version::FEDORA_12,
            Version::UPSTREAM_1_3_14,
            Version::UPSTREAM_1_3_16,
        ]
        .map(Self::Simulated);
        Self::real().map_or(simulated.into(), |real| vec![real])
    }

    /// What the head is to serve.
    pub fn file(&self) -> Vec<u8> {
        match self {
            Self::Simulated(Version { name, .. }) => {
                format!("\x7fELF\0Welcome to yaboot version {name}\n\0").into()
            }
            Self::Real(file) => file.clone(),
        }
    }

    /// The kernel that is served must be an [`Elf`](testkit::simulators::yaboot::Elf).
    pub fn power_on(&self, nodes: &Netns, mac: [u8; 6]) -> Outcome {
        match *self {
            Self::Simulated(yaboot) => {
                let device = "eth0";
                nodes.run(|| {
                    Blade {
                        device,
                        mac,
                        yaboot,
                    }
                    .power_on()
                })
            }
            Self::Real(_) => watch(Machine::power_on(nodes, mac, "")),
        }
    }
}

fn watch(mut machine: Machine) -> Outcome {
    let stopped = machine.wait_for(|console| match console.contains(";end") {
        true => Some(None),
        false => stoppage(console).map(Some),
    });
    stopped.unwrap_or_else(|| Outcome::Started(started(&machine)))
}

fn stoppage(console: &str) -> Option<Outcome> {
    let Some((search, session)) = console.split_once("Welcome to yaboot") else {
        return console
            .contains("from: disk")
            .then_some(Outcome::NextDevice);
    };
    // Only the first prompt has a timeout, and only if there is a config.
    let prompts = Vec::from_iter(session.split("boot: ").skip(1));
    let before_prompt = match prompts[..] {
        [_] if !search.trim_end().ends_with(" bytes") => search,
        [attempt, _] => attempt,
        _ => return None,
    };
    Some(Outcome::Prompt(
        before_prompt.trim_end().lines().last()?.into(),
    ))
}

fn started(machine: &Machine) -> Kernel {
    let console = machine.console();
    let between = |start, end| {
        let (_, rest) = console.rsplit_once(start).unwrap();
        rest.split_once(end).unwrap().0
    };
    let report = Vec::from_iter(between("\nhanded ", ";end").splitn(3, ' '));
    let [size, initrd_address, command_line] = report[..] else {
        panic!("the kernel said {report:?}");
    };
    // A 32-bit kernel is given the address as it will map it.
    let initrd_address = initrd_address.parse::<u64>().unwrap() & 0x3fff_ffff;
    Kernel {
        address: between("Using IPv4 address: ", "\n").parse().unwrap(),
        initrd: machine.memory(initrd_address, size.parse().unwrap()),
        command_line: command_line.into(),
    }
}
