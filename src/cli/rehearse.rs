//! `provision rehearse`

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::Paths;
use super::image::ensure_built;
use super::select::select_without_daemon;
use super::status::Watch;
use crate::api::AuditEntry;
use crate::api::NodeStatus;
use crate::image::{self, Images, Secrets};
use crate::inventory::{self, Installer};
use crate::lifecycle::State;
use crate::rehearse::{
    Builds, Folder, Lab, Processors, Rehearsal, private_inventory, require_firmware,
    require_programs,
};
use crate::render::shell_word;
use crate::text::printable;

#[derive(Args)]
pub struct Rehearse {
    /// The nodes to rehearse [default: the first two that can be emulated]
    nodes: Option<String>,
    /// Give each machine these CPUs, such as 2x1x2, whatever the inventory declares
    #[arg(long, value_name = "SOCKETSxCORESxTHREADS")]
    cpus: Option<Processors>,
    /// Leave the cluster up at the end, to look around in
    #[arg(long)]
    keep: bool,
    /// Use hardware virtualisation instead of software emulation
    #[arg(long)]
    kvm: bool,
}

impl Rehearse {
    /// What to record: a rehearsal may build images and take snapshots, though it touches no node.
    pub fn audit_entry(&self) -> Option<AuditEntry> {
        let nodes = self.nodes.as_deref().unwrap_or_default();
        Some(AuditEntry::new("rehearse").with(nodes, !nodes.is_empty()))
    }

    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (sources, cluster) = inventory::load(&paths.inventory, &paths.state)?;
        let chosen = self
            .nodes
            .map(|nodes| select_without_daemon(&cluster, paths, &nodes));
        let mut plan = Rehearsal::new(&cluster, chosen.transpose()?, self.cpus)?;
        ensure!(
            nix::unistd::geteuid().is_root(),
            "a rehearsal needs root, to build images and make its private network; use sudo"
        );
        require_programs(&plan)?;
        require_firmware(&plan)?;
        let folder = Folder::claim(&paths.state)?;

        eprintln!("Rehearsing {}, with these substitutions:", plan.names());
        for substitution in &plan.substitutions {
            eprintln!("  {substitution}");
        }
        let builds = builds(&mut plan, &paths.state)?;
        let files = private_inventory(&plan, &sources, &builds);
        eprintln!(
            "Starting the lab; its logs are in {}",
            folder.logs().display()
        );
        let mut lab = Lab::open(&plan, folder, &files)?;
        lab.install(self.kvm)?;

        let outcome = watch(&mut lab).and_then(|()| run_job(&lab, &plan.workers()));
        if !self.keep {
            return outcome.map(|()| ExitCode::SUCCESS);
        }
        if let Err(error) = &outcome {
            eprintln!("error: {error:#}");
        }
        keep(&lab, &plan.nodes[0].name)?;
        Ok(outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
    }
}

/// The hash of each image that the nodes need, built from the site's own recipe so that it is the
/// one that a real install would get.
fn builds(plan: &mut Rehearsal, state: &Path) -> Result<Builds> {
    let mut builds = Builds::new();
    for system in Vec::from_iter(plan.systems().cloned()) {
        let Installer::Image(wanted) = &system.installer else {
            continue;
        };
        let image = match wanted.pin {
            Some(_) => image::pick_for(&Images::new(state).list()?, wanted, system.arch)?.clone(),
            None => ensure_built(
                plan.cluster,
                &wanted.name,
                system.arch,
                state,
                false,
                Secrets::Refuse,
            )?,
        };
        plan.choose_snapshots(&system, &image, state)?;
        if builds
            .insert((wanted.clone(), system.arch), image.hash.clone())
            .is_none()
        {
            eprintln!("Using the image {}@{}", image.name, image.hash);
        }
    }
    Ok(builds)
}

/// Shows `provision status` until the nodes are ready or one has a fault. It needs no deadline,
/// since the server calls a node stalled when any step is overdue.
fn watch(lab: &mut Lab) -> Result<()> {
    writeln!(io::stdout(), "\n$ provision status --watch")?;
    let mut watch = Watch::summary(&lab.state(), None);
    loop {
        let status = watch.next();
        lab.require_running()?;
        let nodes = status?.nodes;
        let stopped = |node: &&NodeStatus| node.state != State::Ready && !node.state.is_under_way();
        if let Some(node) = nodes.iter().find(stopped) {
            let (name, state) = (&node.name, node.state.name());
            let reason = node.reason.as_deref().unwrap_or("no reason is known");
            bail!("{name} is {state}: {reason}\n{}", lab.console_tail(name));
        }
        if nodes.iter().all(|node| node.state == State::Ready) {
            return Ok(());
        }
    }
}

fn run_job(lab: &Lab, workers: &[&str]) -> Result<()> {
    let Some(job) = lab.job(workers.len()) else {
        return Ok(());
    };
    let mut out = io::stdout();
    writeln!(out, "$ {}", job.join(" "))?;
    let printed = lab.run_job(&job)?;
    for line in printed.lines() {
        writeln!(out, "{}", printable(line, 200))?;
    }
    let silent = |name: &&&str| !printed.lines().any(|line| line == **name);
    match workers.iter().find(silent) {
        Some(name) => bail!("the job did not print the name of {name}"),
        None => Ok(()),
    }
}

fn keep(lab: &Lab, node: &str) -> Result<()> {
    let entrance = shell_word(&lab.entrance().to_string_lossy());
    eprintln!("\nTry `provision status`, `sinfo`, `srun hostname` or `ssh {node}` in the lab.");
    eprintln!("To get there from another terminal: sudo {entrance} [COMMAND]");
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        eprintln!("This shell is in the lab, which stays up until you leave it.");
        return lab.shell();
    }
    let id = std::process::id();
    eprintln!("The lab stays up until you interrupt or kill process {id}.");
    loop {
        std::thread::park();
    }
}
