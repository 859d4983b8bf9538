//! Whether the firewall lets nodes in. No packet can be sent to ourselves from outside, so we read
//! the rules and follow a node's packets through them.

mod iptables;
mod matching;
mod ruleset;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::context::DoctorContext;
use super::remarks::or_ok;
use super::sockets::Port;
use crate::api::Remark;
use crate::inventory::{Cluster, Network};
use crate::render::shell_word;
use crate::services::dhcp::Server;
use matching::Packet;
use ruleset::{Chain, Ruleset};

/// An ephemeral port, such as the kernel hands out.
const ANY_PORT: u16 = 45_000;
/// The port of a TFTP transfer. TFTP sends from a port of its own, to which the node then answers.
const TRANSFERS: Port = Port {
    service: "TFTP's acknowledgements, to any high port",
    protocol: "udp",
    number: ANY_PORT,
};

pub fn check(context: &DoctorContext) -> Vec<Remark> {
    let rules = match read_rules() {
        Ok(rules) => rules,
        Err(error) => return vec![Remark::skipped(format!("{error:#}"))],
    };
    let cluster = &context.cluster;
    let (mut blocked, mut followed) = (BTreeMap::<_, Vec<String>>::new(), false);
    for network in &cluster.site.networks {
        let Some(device) = network.head.and_then(|head| Server::device_of(head).ok()) else {
            continue;
        };
        followed = true;
        for packet in packets(cluster, network, &device) {
            for (chain, certain) in rules.obstacles(&packet) {
                let ports = blocked.entry((device.clone(), chain, certain)).or_default();
                let port = match packet.port {
                    TRANSFERS => TRANSFERS.service.to_owned(),
                    port => port.to_string(),
                };
                if !ports.contains(&port) {
                    ports.push(port);
                }
            }
        }
    }
    if !followed {
        return vec![Remark::skipped("no interface has a `head` address")];
    }
    let remarks = blocked.iter().map(|((device, chain, certain), ports)| {
        let Chain {
            family,
            table,
            name,
        } = chain;
        let drops = if *certain {
            "drops"
        } else {
            "has rules that we cannot follow, and may drop"
        };
        let message = format!(
            "the chain {name} of {family} {table} {drops} what nodes send on {device}: {}",
            ports.join(", ")
        );
        Remark::problem(message, fix(&rules, chain, device)).only_a_warning_if(!certain)
    });
    or_ok(remarks.collect(), "it lets nodes reach every service")
}

fn packets<'a>(cluster: &Cluster, network: &Network, device: &'a str) -> Vec<Packet<'a>> {
    let site = &cluster.site;
    let mut ports = Port::all_of(site);
    ports.extend(site.services.tftp_port.map(|_| TRANSFERS));
    let here = site
        .batch
        .iter()
        .filter(|batch| batch.address.is_none_or(|at| Some(at) == network.head));
    ports.extend(here.map(|batch| Port {
        service: "batch",
        protocol: "tcp",
        number: batch.port,
    }));
    let mut addresses = cluster.nodes().iter().map(|node| node.address);
    let node = addresses.find(|address| network.subnet.contains(address));
    let node = node.unwrap_or(network.subnet.addr());
    let head = network.head.unwrap_or(Ipv4Addr::UNSPECIFIED);
    let packet = |port: Port| {
        let (from, source_port, to) = match (port.service, network.local_head()) {
            ("dhcp", Some(_)) => (Ipv4Addr::UNSPECIFIED, 68, Ipv4Addr::BROADCAST),
            ("dhcp", None) => (network.relays.first().copied().unwrap_or(node), 67, head),
            _ => (node, ANY_PORT, head),
        };
        let state = if port == TRANSFERS {
            "established"
        } else {
            "new"
        };
        Packet {
            device,
            from,
            source_port,
            to,
            port,
            state,
        }
    };
    ports.into_iter().map(packet).collect()
}

fn fix(rules: &Ruleset, chain: &Chain, device: &str) -> String {
    let Chain {
        family,
        table,
        name,
    } = chain;
    let word = shell_word(device);
    if table == "firewalld" {
        return format!(
            "`firewall-cmd --permanent --zone=trusted --change-interface={word} && firewall-cmd --reload`"
        );
    }
    if rules.has_chain("ufw-user-input") && family.starts_with("iptables") {
        return format!("`ufw allow in on {word}`");
    }
    let command = match family.starts_with("iptables") {
        true => format!("{family} -t {table} -I {name} -i {word} -j ACCEPT"),
        false => {
            let rule = format!("insert rule {family} {table} {name} iifname \"{device}\" accept");
            format!("nft {}", shell_word(&rule))
        }
    };
    format!("`{command}`, and the same in the firewall's configuration")
}

fn read_rules() -> Result<Ruleset> {
    let nft = output("nft", &["--json", "list", "ruleset"])?;
    let on_nft = output("iptables-nft-save", &[])?;
    // Without this check first, the program might load the old kernel modules.
    let legacy_tables = std::fs::read("/proc/self/net/ip_tables_names").unwrap_or_default();
    let legacy = match legacy_tables.is_empty() {
        true => None,
        false => output("iptables-legacy-save", &[])?,
    };
    ensure!(
        legacy_tables.is_empty() || legacy.is_some(),
        "there are legacy iptables rules, and no iptables-legacy-save to read them"
    );
    ensure!(
        nft.is_some() || on_nft.is_some() || legacy.is_some(),
        "neither nft nor iptables is installed, so there is probably no firewall"
    );
    let on_nft = on_nft.unwrap_or_default();
    let mut objects = iptables::as_nft("iptables-nft", &on_nft);
    objects.extend(iptables::as_nft(
        "iptables-legacy",
        &legacy.unwrap_or_default(),
    ));
    if let Some(text) = nft {
        let mut listed: Value = serde_json::from_str(&text).context("nft prints no JSON")?;
        // nft lists the tables of iptables too, but without the details of their rules.
        let read_already = |object: &Value| {
            let chain = &object["chain"];
            let heading = |line: &str| {
                line.strip_prefix('*')
                    .is_some_and(|name| chain["table"] == name)
            };
            chain["family"] == "ip" && on_nft.lines().any(heading)
        };
        if let Value::Array(all) = listed["nftables"].take() {
            objects.extend(all.into_iter().filter(|object| !read_already(object)));
        }
    }
    Ok(Ruleset::new(objects))
}

/// What a program prints, or `None` if it is not installed.
fn output(program: &str, arguments: &[&str]) -> Result<Option<String>> {
    for folder in ["", "/usr/sbin/", "/sbin/"] {
        match Command::new(format!("{folder}{program}"))
            .args(arguments)
            .output()
        {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => bail!("cannot run {program}: {error}"),
            Ok(output) if output.status.success() => {
                return Ok(Some(String::from_utf8_lossy(&output.stdout).into_owned()));
            }
            Ok(_) if !nix::unistd::geteuid().is_root() => bail!("only root can read the rules"),
            Ok(output) => bail!(
                "{program} failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ),
        }
    }
    Ok(None)
}
