//! The values that differ from one machine to the next, and so may be formulas.

use super::claims::{Claim, Claims};
use super::formula::Variables;
use crate::inventory::format::Value;
use crate::inventory::format::scalars::{HOST, LINE, MAC};
use crate::inventory::report::Reporter;
use crate::inventory::{HardwareAddress, SwitchPort};

pub fn macs(
    machine: &Value,
    variables: &Variables,
    subject: &str,
    claims: &mut Claims,
    report: &mut Reporter,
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
    report: &mut Reporter,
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
    report: &mut Reporter,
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
        variables.apply(name, &LINE, subject, report),
        variables.apply(port, &LINE, subject, report),
    );
    Some(SwitchPort {
        name: name?,
        port: port?,
    })
}
