//! The addresses of all the nodes, by name.

use anyhow::Result;

use super::usual_site;
use crate::clients::dnsperf;
use crate::compare::{Targets, measure_server, title};
use crate::lab::{DOMAIN, Fleet, Lab};
use crate::node::{Node, on_nodes};
use crate::peers;

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let daemon = usual_site(lab)?;
    let fleet = daemon.fleet;
    lab.write(
        "queries",
        fleet.lines(|number| format!("{}.{DOMAIN} A", Fleet::name(number))),
    )?;
    let measure = |server| {
        measure_server(lab.options, server, |server| {
            on_nodes(lab, fleet, 500, Node::resolve_itself)?;
            dnsperf(lab, server)
        })
    };
    title("DNS", "Answers", "Lost");
    let us = measure(daemon.serve()?)?;
    if !lab.options.only_us {
        targets.faster(
            "DNS",
            us,
            measure(peers::dnsmasq(lab, fleet, false)?)?,
            1.3,
            true,
        );
        targets.faster("DNS", us, measure(peers::nsd(lab, fleet)?)?, 0.8, true);
    }
    Ok(())
}
