//! The values that differ from one machine to the next, and so may be formulas.

use super::claims::{Claim, Claims};
use super::formula::Variables;
use crate::inventory::format::Value;
use crate::inventory::format::scalars::{ADDRESS, HOST, LINE, MAC, NAME, PORT_NUMBER};
use crate::inventory::report::Report;
use crate::inventory::{HardwareAddress, Manager, ManagerKind, SwitchPort};

pub fn macs(
    machine: &Value,
    variables: &Variables,
    subject: &str,
    claims: &mut Claims,
    report: &mut Report,
) -> Vec<HardwareAddress> {
    let macs = machine.items("mac").iter().filter_map(|formula| {
        let mac = variables.apply(formula, &MAC, subject, report)?;
        claims.mac(mac, Claim(subject.into(), formula.span), report);
        Some(mac)
    });
    macs.collect()
}

pub fn aliases(
    machine: &Value,
    variables: &Variables,
    subject: &str,
    claims: &mut Claims,
    report: &mut Report,
) -> Vec<String> {
    let aliases = machine.items("aliases").iter().filter_map(|formula| {
        let alias: String = variables.apply(formula, &HOST, subject, report)?;
        claims.name(
            &alias,
            Claim(format!("an alias of {subject}").into(), formula.span),
            report,
        );
        Some(alias)
    });
    aliases.collect()
}

pub fn switch(
    machine: &Value,
    variables: &Variables,
    subject: &str,
    report: &mut Report,
) -> Option<SwitchPort> {
    let switch = machine
        .get("switch")
        .filter(|switch| !switch.is_invalid())?;
    let (Some(name), Some(port)) = (switch.get("name"), switch.get("port")) else {
        report.error(
            switch.span,
            "`switch` needs `name` and `port`",
            "write one such as {name: sw1, port: 17}",
        );
        return None;
    };
    let (name, port) = (
        variables.apply(name, &NAME, subject, report),
        variables.apply(port, &LINE, subject, report),
    );
    Some(SwitchPort {
        name: name?,
        port: port?,
    })
}

/// The `manager` of a node or a chassis, which our DNS calls `host`.
pub fn manager(
    machine: &Value,
    host: &str,
    variables: &Variables,
    subject: &str,
    claims: &mut Claims,
    report: &mut Report,
) -> Option<Manager> {
    let value = machine
        .get("manager")
        .filter(|manager| !manager.is_invalid())?;
    let (Some(kind), Some(address)) = (value.get("type"), value.get("address")) else {
        report.error(
            value.span,
            "`manager` needs `type` and `address`",
            "write one such as {type: ipmi, address: 10.1.0.11}",
        );
        return None;
    };
    let subject = format!("the manager of {subject}");
    let port = value
        .get("port")
        .map(|port| variables.apply(port, &PORT_NUMBER, &subject, report));
    let manager = Manager {
        address: variables.apply(address, &ADDRESS, &subject, report)?,
        port: port.map_or(Some(None), |port| port.map(Some))?,
        kind: match kind.as_text()? {
            "bladecenter" => ManagerKind::Bladecenter,
            "ipmi" => ManagerKind::Ipmi,
            _ => ManagerKind::Redfish,
        },
        credentials: value.parsed("credentials"),
    };
    if (HOST.read)(host).is_none() {
        report.error(
            value.span,
            format!("`{host}`, the name of this manager, is longer than 63 characters"),
            "shorten the name that it is made from",
        );
    }
    let claim = Claim(subject.into(), address.span);
    claims.name(host, Claim(claim.0.clone(), value.span), report);
    claims.manager(&manager, claim, report);
    Some(manager)
}
