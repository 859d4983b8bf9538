//! The admin's commands, at one size and at ten times that.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::Value;
use testkit::succeed;

use crate::compare::Targets;
use crate::daemon::Daemon;
use crate::lab::{Fleet, Lab, Server};
use crate::table::{MB, heading, median, row};
use crate::usage::{peak_memory, watch};

const COMMANDS: [&str; 4] = ["check --json", "apply", "status", "status --json"];

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    heading(
        "Commands at scale",
        "Command | Nodes | Time, ms | CPU with the daemon's, ms | Command's peak, MB | Daemon's peak, MB",
    );
    let nodes = lab.options.shrunk(5000);
    let (small, large) = (measure(lab, nodes)?, measure(lab, nodes * 10)?);
    let against = format!("{nodes} nodes");
    for ((command, small), large) in COMMANDS.iter().zip(small).zip(large) {
        targets.at_most(
            &format!("`{command}`, time"),
            &against,
            large[0] / small[0],
            12.0,
        );
        let memory = (large[2] / small[2]).max(large[3] / small[3]);
        targets.at_most(&format!("`{command}`, memory"), &against, memory, 12.0);
    }
    Ok(())
}

fn measure(lab: &Lab, nodes: u32) -> Result<Vec<[f64; 4]>> {
    let daemon = Daemon::prepare(lab, Fleet::relayed(nodes), 1 << 20)?;
    let (server, mut runs) = (daemon.serve()?, Vec::new());
    for edition in 2..lab.options.runs + 2 {
        daemon.declare(edition)?;
        let run = COMMANDS.map(|command| time(lab, &daemon, &server, command));
        let (texts, figures): (Vec<_>, Vec<_>) = run.into_iter().collect::<Result<_>>()?;
        let (check, status): (Value, Value) = (texts[0].parse()?, texts[3].parse()?);
        ensure!(
            check["nodes"] == nodes,
            "`check` found {} nodes",
            check["nodes"]
        );
        let listed = status["nodes"].as_array().into_iter().flatten();
        let changed = listed.filter(|node| node["rack"] == edition).count();
        ensure!(changed == nodes as usize, "`apply` changed {changed} nodes");
        runs.push(figures);
    }
    let medians = COMMANDS.iter().enumerate().map(|(index, command)| {
        let medians = [0, 1, 2, 3].map(|column| median(runs.iter().map(|run| run[index][column])));
        row(
            &format!("`{command}`"),
            &[&[nodes.into()][..], &medians].concat(),
        );
        medians
    });
    Ok(medians.collect())
}

/// Returns what the command printed, and the table's figures.
fn time(
    lab: &Lab,
    daemon: &Daemon,
    server: &Server,
    arguments: &str,
) -> Result<(String, [f64; 4])> {
    let (plain, mut timed) = (daemon.command(arguments), lab.command("time -f %M -o peak"));
    timed.arg(plain.get_program()).args(plain.get_args());
    timed.envs(
        plain
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    // This starts the daemon's peak afresh.
    fs::write(format!("/proc/{}/clear_refs", server.id()), "5")?;
    let (text, usage) = watch(&[server], || Ok(lab.head.run(|| succeed(&mut timed))))?;
    let kibibytes: f64 = fs::read_to_string(lab.path("peak"))?.trim().parse()?;
    let figures = [
        usage.wall * 1e3,
        (usage.server_cpu + usage.client_cpu) * 1e3,
        kibibytes * 1024.0 / MB,
        peak_memory(server.id()) / MB,
    ];
    Ok((text, figures))
}
