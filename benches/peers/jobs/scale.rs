//! The admin's commands, at one size and at ten times that, and there also with a site's template.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use testkit::succeed;

use crate::compare::Targets;
use crate::daemon::Daemon;
use crate::lab::{Fleet, Lab, Server};
use crate::table::{MB, heading, median, row};
use crate::usage::{peak_memory, watch};

const COMMANDS: [&str; 4] = ["check --json", "apply", "status", "status --json"];
/// The largest of a node's files. As the site's own, it is rendered for every node.
const TEMPLATE: &str = "{% include \"builtin/install\" %}\n# {{ node.fqdn | word }}\n";

/// What one group of rows measures.
#[derive(Clone, Copy)]
struct Case<'a> {
    nodes: u32,
    has_template: bool,
    baseline: Option<&'a Path>,
}

impl Case<'_> {
    fn name(self, command: &str) -> String {
        let template = self.has_template.then_some(" with a site's template");
        let baseline = self.baseline.map(|_| ", the baseline");
        let notes = String::from_iter(template.into_iter().chain(baseline));
        format!("`{command}`{notes}")
    }
}

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    heading(
        "Commands at scale",
        "Command | Nodes | Time, ms | CPU with the daemon's, ms | Command's peak, MB | Daemon's peak, MB",
    );
    let nodes = lab.options.shrunk(5000);
    let case = |nodes, has_template| Case {
        nodes,
        has_template,
        baseline: None,
    };
    let small = measure(lab, case(nodes, false))?;
    let large = beside_baseline(lab, case(nodes * 10, false), targets)?;
    beside_baseline(lab, case(nodes * 10, true), targets)?;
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

/// Measures a case, and then with `--baseline` too. Returns our own figures.
fn beside_baseline(lab: &Lab, case: Case, targets: &mut Targets) -> Result<Vec<[f64; 4]>> {
    let (ours, baseline) = (measure(lab, case)?, lab.options.baseline.as_deref());
    if baseline.is_some() {
        let older = measure(lab, Case { baseline, ..case })?;
        for ((command, ours), older) in COMMANDS[..2].iter().zip(&ours).zip(older) {
            for (column, what) in ["time", "CPU"].into_iter().enumerate() {
                let job = format!("{}, {what}", case.name(command));
                targets.at_most(&job, "the baseline", ours[column] / older[column], 0.2);
            }
        }
    }
    Ok(ours)
}

fn measure(lab: &Lab, case: Case) -> Result<Vec<[f64; 4]>> {
    let nodes = case.nodes;
    let mut daemon = Daemon::prepare(lab, Fleet::relayed(nodes), 1 << 20)?;
    if let Some(program) = case.baseline {
        daemon = daemon.run_by(program);
    }
    let (server, mut runs) = (daemon.serve()?, Vec::new());
    for edition in 2..lab.options.runs + 2 {
        daemon.declare(edition)?;
        if case.has_template {
            lab.write("templates/install.tera", TEMPLATE)?;
            let site = fs::read_to_string(lab.path("site.yaml"))?;
            lab.write("site.yaml", site + "templates: templates/\n")?;
        }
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
            &case.name(command),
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
