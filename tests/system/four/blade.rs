//! A blade from power-on to its first report. Each URL comes from what it was served before.

use std::fs;

use super::site::{KERNEL, Place, SCRIPTED, Site};
use crate::bladecenter::{NETWORK, PowerEvent};
use crate::installers::machine::Machine;
use crate::installers::section;
use crate::support::blade::{Blade, node_key};
use crate::yaboot::{self, Outcome, Version};

const REPORT: &str = "cpus 2\nmemory_kib 4050000\nkernel 2.6.31.5\nprobe myrinet 0\n";

pub fn power_changed(site: &Site, place: Place, event: &PowerEvent) {
    // A JS20 netboots from its second port, which leads to the second switch.
    let has_link = site.modules[&place].chassis().external_ports[1] == Some(true);
    if !event.blade.on || event.blade.boot_order[0] != NETWORK || !has_link {
        return;
    }
    let scripted = (place, event.bay) == SCRIPTED;
    let network = if scripted {
        &site.scripted
    } else {
        &site.head.nodes
    };
    let mac = event.blade.macs[1];
    let firmware = yaboot::Blade {
        device: "eth0",
        mac,
        yaboot: Version::FEDORA_12,
    };
    let kernel = match network.run(|| firmware.power_on()) {
        Outcome::Started(kernel) => kernel,
        other => panic!(
            "slot {} of {place:?} started no kernel: {other:?}",
            event.bay
        ),
    };
    assert_eq!(kernel.image, KERNEL);
    let blade = Blade {
        network,
        mac,
        address: kernel.address,
    };
    let mut arguments = kernel.command_line.split_whitespace();
    let answers = arguments.find_map(|word| word.strip_prefix("ks="));
    let kickstart = accepted(blade.as_user(answers.unwrap(), None));
    let reboot = || assert_eq!(network.run(|| firmware.power_on()), Outcome::NextDevice);
    match scripted {
        true => run_the_scripts(blade, &kickstart, reboot),
        false => imitate_the_scripts(blade, &kickstart, reboot),
    }
}

#[track_caller]
fn accepted((status, text): (u16, String)) -> String {
    assert_eq!(status, 200, "{text}");
    text
}

/// The kickstart's own shell, and then the agent that it installed, in a scratch root.
fn run_the_scripts(blade: Blade, kickstart: &str, reboot: impl Fn()) {
    let machine = Machine::new(blade.network, "f12");
    fs::remove_file(machine.path("/sys/block/sdb")).unwrap();
    let mac = blade.mac.map(|byte| format!("{byte:02x}")).join(":");
    machine.write("/sys/class/net/eth1/address", &(mac + "\n"));
    for name in ["pre", "post"] {
        machine.write("/tmp/ks-script", section(kickstart, name));
        machine.in_installer("bash --posix /tmp/ks-script").unwrap();
    }
    reboot();
    let agent = "/usr/lib/provision/agent";
    let first_boot = format!("{agent} hello && {agent} report");
    machine.in_new_system(&first_boot).unwrap();
}

/// The requests that they make, with no shell and no disk.
fn imitate_the_scripts(blade: Blade, kickstart: &str, reboot: impl Fn()) {
    let window = kickstart
        .lines()
        .find_map(|line| line.strip_prefix("WINDOW="));
    let window = window.unwrap().trim_matches('\'');
    let step = |action, body| accepted(blade.as_root(&format!("{window}/{action}"), body));
    step("progress", Some("step its installer called home"));
    step("erase", Some("disk a simulated disk"));
    let key = node_key(&step("secrets", None));
    step("done", Some(""));
    reboot();
    let (protocol, _) = window.split_once("/window/").unwrap();
    for (route, fields) in [("hello", ""), ("report", REPORT)] {
        let body = format!("key {key}\nboot first\n{fields}");
        accepted(blade.as_user(&format!("{protocol}/{route}"), Some(&body)));
    }
}
