//! provision beside the daemons that it replaces. `benches/README.md` has the method.

mod clients;
mod compare;
mod daemon;
mod jobs;
mod lab;
mod node;
mod peers;
mod slapd;
mod table;
mod usage;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use compare::Targets;
use lab::Lab;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Job {
    Dhcp,
    Dns,
    Tftp,
    Http,
    Ldap,
    Memory,
    Scale,
    Isolation,
    Storm,
    Agents,
    Room,
    Soak,
}

/// Measures provision and its peers in network namespaces, and prints Markdown tables
#[derive(Parser)]
#[command(name = "just bench", bin_name = "just bench")]
pub struct Options {
    /// By default all but `soak`
    jobs: Vec<Job>,
    /// Leave the peers out
    #[arg(long)]
    only_us: bool,
    /// Runs of which the median is taken
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The length of a timed run [default: 2, 330 for `agents`, and 3600 for `soak`]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: Option<u32>,
    /// Divide the numbers of nodes and clients by this, to try a job quickly
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    shrink: u32,
    /// For `storm`: only the large one and only provision, this many times, with a row for each
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    in_a_row: Option<u32>,
    /// The provision to measure [default: the one built with this program]
    #[arg(long)]
    program: Option<PathBuf>,
    /// An older provision, which `dhcp`, `tftp`, `scale`, `storm` and `agents` measure too
    #[arg(long, value_name = "PROGRAM")]
    baseline: Option<PathBuf>,
    /// Where scripts/bench unpacked the peers and clients
    #[arg(long, default_value = "target/bench-programs")]
    peers: PathBuf,
    #[arg(long, hide = true)]
    serve_async_tftp: Option<PathBuf>,
    /// `cargo bench` passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn seconds(&self) -> u32 {
        self.seconds.unwrap_or(2)
    }

    fn shrunk(&self, count: u32) -> u32 {
        count.div_ceil(self.shrink)
    }

    fn program(&self) -> Result<PathBuf> {
        // Cargo puts this program in `deps`, below the package's own.
        let beside = std::env::current_exe()?.with_file_name("../provision");
        let program = self.program.clone().unwrap_or(beside);
        (program.canonicalize()).with_context(|| format!("cannot find {}", program.display()))
    }
}

fn main() -> Result<()> {
    let mut options = Options::parse();
    if let Some(folder) = &options.serve_async_tftp {
        return peers::serve_async_tftp(folder);
    }
    ensure!(
        nix::unistd::geteuid().is_root(),
        "making network namespaces needs root; run scripts/bench"
    );
    let missing = format!("{} is missing; run scripts/bench", options.peers.display());
    options.peers = options.peers.canonicalize().context(missing)?;
    if let Some(baseline) = &mut options.baseline {
        let missing = format!("cannot find the baseline {}", baseline.display());
        *baseline = baseline.canonicalize().context(missing)?;
    }
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let mut jobs = options.jobs.clone();
    if jobs.is_empty() {
        jobs.extend(
            Job::value_variants()
                .iter()
                .filter(|&&job| job != Job::Soak),
        );
    }
    let cores = std::thread::available_parallelism()?;
    println!("{} on {cores} cores", options.program()?.display());
    if cfg!(debug_assertions) {
        eprintln!(
            "warning: this build is not optimised, which slows async-tftp and the storms' nodes"
        );
    }
    let (mut targets, mut failures) = (Targets::default(), 0);
    for job in jobs {
        let run = match job {
            Job::Dhcp => jobs::dhcp::run,
            Job::Dns => jobs::dns::run,
            Job::Tftp => jobs::tftp::run,
            Job::Http => jobs::http::run,
            Job::Ldap => jobs::ldap::run,
            Job::Memory => jobs::memory::run,
            Job::Scale => jobs::scale::run,
            Job::Isolation => jobs::isolation::run,
            Job::Storm => jobs::storm::run,
            Job::Agents => jobs::agents::run,
            Job::Room => jobs::room::run,
            Job::Soak => |lab: &Lab, _: &mut Targets| jobs::soak::run(lab),
        };
        let lab = Lab::new(&options)?;
        // The tests' helpers fail by panicking, which must not cost the other jobs.
        let result = catch_unwind(AssertUnwindSafe(|| run(&lab, &mut targets)));
        if let Ok(Err(error)) = &result {
            eprintln!("error: {error:#}");
        }
        failures += u32::from(!matches!(result, Ok(Ok(()))));
    }
    targets.print();
    ensure!(failures == 0, "{failures} of the jobs failed");
    Ok(())
}
