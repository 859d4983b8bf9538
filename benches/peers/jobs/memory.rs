//! Anonymous memory at rest: all our services, and Kea alone.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::{usual_fleet, usual_site};
use crate::compare::Targets;
use crate::lab::{Lab, Server};
use crate::node::on_nodes;
use crate::table::{MB, heading, median, row};
use crate::usage::anonymous_memory;
use crate::{peers, slapd};

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let _directory = slapd::start(lab)?;
    heading(
        "Anonymous memory at rest",
        "Server | After the start, MB | After every node has had its address, MB",
    );
    let us = measure(lab, "provision", || usual_site(lab)?.serve())?;
    if !lab.options.only_us {
        let kea = measure(lab, "Kea", || peers::kea(lab, usual_fleet(lab)))?;
        targets.at_most("Memory after the start", "Kea", us[0] / kea[0], 1.0);
        targets.at_most("Memory after use", "Kea", us[1] / kea[1], 1.0);
    }
    Ok(())
}

fn measure(lab: &Lab, name: &str, start: impl Fn() -> Result<Server>) -> Result<[f64; 2]> {
    let (fleet, mut runs) = (usual_fleet(lab), Vec::new());
    for _ in 0..lab.options.runs {
        let server = start()?;
        let after_leases = |nodes| {
            on_nodes(lab, fleet, nodes, async |node| {
                node.lease(false).await.map(drop)
            })?;
            thread::sleep(Duration::from_secs(5));
            anyhow::Ok(anonymous_memory(server.id()) / MB)
        };
        // The first shows that it has finished starting.
        runs.push([after_leases(1)?, after_leases(fleet.count)?]);
    }
    let medians = [0, 1].map(|column| median(runs.iter().map(|run| run[column])));
    row(name, &medians);
    Ok(medians)
}
