//! The emulated machines, and the switches they are plugged into.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::HOME;
use super::plan::{LARGEST_PARTITION, MOST_MEMORY, Rehearsal};
use super::processors::Processors;
use super::program::{EMULATOR, program, run};
use crate::inventory::{Boot, FirmwareKind, Node};

/// The room on a disk for the partition table, the loader's partitions and rounding.
const DISK_OVERHEAD: u64 = 1 << 30;

/// The firmware, and the variables that it starts with.
fn uefi_files(kind: FirmwareKind) -> (String, String) {
    let keys = if kind == FirmwareKind::SecureBoot {
        ".ms"
    } else {
        ""
    };
    let file = |part| format!("/usr/share/OVMF/OVMF_{part}_4M{keys}.fd");
    (file("CODE"), file("VARS"))
}

pub fn require_firmware(plan: &Rehearsal) -> Result<()> {
    let (code, _) = uefi_files(FirmwareKind::SecureBoot);
    ensure!(
        !plan.needs_uefi() || Path::new(&code).exists(),
        "rehearsing a UEFI node needs {code}; on Debian, run `apt-get install ovmf`"
    );
    Ok(())
}

fn ip(arguments: &str) -> Result<()> {
    run(program("ip").args(arguments.split(' '))).map(drop)
}

/// Makes a bridge for each network, and on it a port `tapN` for the Nth node.
pub fn wire(plan: &Rehearsal) -> Result<()> {
    ip("link set lo up")?;
    for (number, network) in plan.networks.iter().enumerate() {
        let (bridge, mtu) = (format!("net{number}"), network.mtu.unwrap_or(1500));
        let head = network.head.context("the network has no `head`")?;
        let prefix = network.subnet.prefix_len();
        // Left to itself, a bridge changes its MAC as ports come and go.
        let mac = format!("02:00:00:fe:fe:{number:02x}");
        ip(&format!("link add {bridge} address {mac} up type bridge"))?;
        ip(&format!("address add {head}/{prefix} brd + dev {bridge}"))?;
        for (port, node) in plan.nodes.iter().enumerate() {
            if network.subnet.contains(&node.address) {
                ip(&format!("tuntap add tap{port} mode tap"))?;
                ip(&format!("link set tap{port} mtu {mtu} master {bridge} up"))?;
            }
        }
    }
    Ok(())
}

/// The command that emulates `node`. What is written to its disk goes to a file in `scratch` that
/// has no name, so it is never left behind. The serial console is the standard output.
pub fn command(
    plan: &Rehearsal,
    node: &Node,
    port: usize,
    scratch: &Path,
    kvm: bool,
) -> Result<Command> {
    let settings = &node.settings;
    let memory_mib = settings.memory.unwrap_or(MOST_MEMORY).div_ceil(1 << 20);
    let mac = node.macs.first().context("the node has no MAC")?;
    let mut qemu = program(EMULATOR);
    let mut option = |name: &str, value: &str| _ = qemu.args([name, value]);
    option("-name", &node.name);
    option("-accel", if kvm { "kvm" } else { "tcg" });
    let Processors {
        sockets,
        cores,
        threads,
    } = plan.processors_of(node);
    option("-cpu", cpu_model(kvm, threads > 1));
    option(
        "-smp",
        &format!("sockets={sockets},cores={cores},threads={threads}"),
    );
    option("-m", &memory_mib.to_string());
    let rom = match settings.firmware {
        Some(kind @ (FirmwareKind::Uefi | FirmwareKind::SecureBoot)) => {
            let (code, blank_variables) = uefi_files(kind);
            let variables = format!("{HOME}/variables{port}");
            fs::copy(blank_variables, &variables)?;
            option("-machine", "q35,smm=on,graphics=off");
            // Only system management mode can then write variables, and the plain build has none.
            if kind == FirmwareKind::SecureBoot {
                option("-global", "driver=cfi.pflash01,property=secure,value=on");
            }
            let flash = "if=pflash,format=raw";
            option("-drive", &format!("{flash},readonly=on,file={code}"));
            option("-drive", &format!("{flash},file={variables}"));
            // The firmware's own driver, since the card's ROM is not signed.
            ",romfile="
        }
        _ => {
            // With no graphics, the firmware and the loaders write to the serial port too.
            option("-machine", "pc,graphics=off");
            ""
        }
    };
    option("-display", "none");
    option("-serial", "stdio");
    option("-boot", "reboot-timeout=5000");
    option("-device", "virtio-rng-pci");
    let tap = format!("tap,id=nic,ifname=tap{port},script=no,downscript=no");
    option("-netdev", &tap);
    let nic = format!("virtio-net-pci,netdev=nic,mac={mac},bootindex=1{rom}");
    option("-device", &nic);
    if settings.boot == Boot::Disk {
        let blank = format!("{HOME}/blank{port}");
        File::create(&blank)?.set_len(disk_size(node))?;
        let drive = format!("if=none,id=disk,format=raw,file={blank},snapshot=on,discard=unmap");
        option("-drive", &drive);
        option("-device", "virtio-blk-pci,drive=disk,bootindex=2");
    }
    qemu.args(["-nodefaults", "-no-user-config"]);
    qemu.env("TMPDIR", scratch);
    Ok(qemu)
}

/// An AMD processor tells of its threads only by `topoext`, which software emulation lacks. There
/// it is an early Atom, for which Linux does not slow down to guard against speculation.
fn cpu_model(kvm: bool, has_threads: bool) -> &'static str {
    match (kvm, has_threads) {
        (true, false) => "host",
        (true, true) => "host,topoext=on",
        (false, false) => "qemu64",
        (false, true) => "qemu64,vendor=GenuineIntel,family=6,model=28,stepping=10",
    }
}

fn disk_size(node: &Node) -> u64 {
    let partitions = node.settings.partitions.iter();
    let sizes = partitions.map(|partition| partition.size.unwrap_or(LARGEST_PARTITION));
    (sizes.sum::<u64>().max(LARGEST_PARTITION) + DISK_OVERHEAD).next_multiple_of(1 << 20)
}
