//! `provision mirror`

mod list;
mod repo;

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use repo::declared;

use super::Paths;
use crate::api::{self, AuditEntry, Moved, call};
use crate::inventory::{self, Repo, Site, is_snapshot_id};
use crate::mirror::{Mirror, PackageChange, Shrink};
use crate::nodeset::fold;
use crate::retention::Roots;
use crate::text::{counted, printable};

#[derive(Subcommand)]
pub enum MirrorCommand {
    /// Take a snapshot of upstream, fetch all of it, and make it current
    Sync {
        /// All by default. REPO@SNAPSHOT only fetches what that snapshot lacks
        #[arg(value_name = "REPO", value_parser = reference)]
        repos: Vec<Reference>,
        /// Leave the packages to be fetched on first use
        #[arg(long)]
        metadata_only: bool,
        /// Accept a snapshot that has lost much of what the current one has, or is older
        #[arg(long, requires = "repos")]
        allow_shrink: bool,
    },
    /// List the snapshots, what they lack and who uses them
    List {
        /// All by default
        #[arg(value_name = "REPO")]
        repos: Vec<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the packages added, removed and changed between two snapshots
    Diff {
        repo: String,
        /// By default the one before the current one
        from: Option<String>,
        /// By default the current one
        to: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make the previous snapshot current, or the one named
    Rollback {
        #[arg(value_name = "REPO[@SNAPSHOT]", value_parser = reference)]
        repo: Reference,
    },
    /// Put installed nodes on another snapshot
    Move {
        nodes: String,
        /// By default all that a node is on, each at its system's pin or else the current snapshot
        #[arg(value_name = "REPO[@SNAPSHOT]", value_parser = reference)]
        repos: Vec<Reference>,
    },
    /// Remove the snapshots and files that nothing uses
    Gc {
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
        /// Also remove this repo's last snapshot, if nothing uses it
        #[arg(long, value_name = "REPO")]
        forget: Vec<String>,
    },
}

type Reference = (String, Option<String>);

fn reference(text: &str) -> Result<Reference, &'static str> {
    match text.split_once('@') {
        None => Ok((text.to_owned(), None)),
        Some((repo, id)) if is_snapshot_id(id) => Ok((repo.to_owned(), Some(id.to_owned()))),
        Some(_) => {
            Err("a snapshot is named as in `provision mirror list`, such as 20260131-140500")
        }
    }
}

impl MirrorCommand {
    /// What the history records of it, or `None` if it only reads or the daemon records it.
    pub fn audit_entry(&self) -> Option<AuditEntry> {
        let of = |entry: AuditEntry, (name, id): &Reference| entry.of(name, id.as_ref());
        Some(match self {
            Self::List { .. } | Self::Diff { .. } | Self::Move { .. } => return None,
            Self::Gc { dry_run: true, .. } => return None,
            Self::Gc { forget, .. } => (forget.iter())
                .fold(AuditEntry::new("mirror gc"), |entry, name| {
                    entry.with(&format!("--forget {name}"), true)
                }),
            Self::Rollback { repo } => of(AuditEntry::new("mirror rollback"), repo),
            Self::Sync {
                repos,
                metadata_only,
                allow_shrink,
            } => (repos.iter().fold(AuditEntry::new("mirror sync"), of))
                .with("--metadata-only", *metadata_only)
                .with("--allow-shrink", *allow_shrink),
        })
    }

    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let mirror = Mirror::new(&paths.state);
        let site =
            || inventory::load(&paths.inventory, &paths.state).map(|(_, cluster)| cluster.site);
        match self {
            Self::Sync {
                repos,
                metadata_only,
                allow_shrink,
            } => {
                let shrink = if allow_shrink {
                    Shrink::Allow
                } else {
                    Shrink::Refuse
                };
                return sync(&mirror, &site()?, repos, !metadata_only, shrink);
            }
            Self::Move { nodes, repos } => return move_nodes(paths, nodes, repos),
            Self::List { repos, json } => list::run(&mirror, paths, &repos, json)?,
            Self::Diff {
                repo,
                from,
                to,
                json,
            } => diff(&mirror, declared(&site()?, &repo)?, from, to, json)?,
            Self::Rollback { repo: (name, to) } => {
                let id = mirror.rollback(&declared(&site()?, &name)?.name, to.as_deref())?;
                writeln!(stdout(), "{name}@{id} is current")?;
            }
            Self::Gc { dry_run, forget } => {
                let in_use = || {
                    let roots = Roots::read(&paths.inventory, &paths.state)?;
                    Ok(roots.snapshots(&mirror)?.into_keys().collect())
                };
                let collected = mirror.collect(in_use, &forget, dry_run)?;
                for snapshot in &collected.snapshots {
                    writeln!(stdout(), "{snapshot}")?;
                }
                eprintln!(
                    "{} {} and {}: {}",
                    if dry_run { "would remove" } else { "removed" },
                    counted(collected.snapshots.len(), "snapshot"),
                    counted(collected.files, "file"),
                    HumanBytes(collected.bytes)
                );
                for (repo, id) in &collected.spared {
                    eprintln!(
                        "note: {repo}@{id} is unused, but is the last with that repo's files; `--forget {repo}` removes it"
                    );
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn sync(
    mirror: &Mirror,
    site: &Site,
    mut wanted: Vec<Reference>,
    packages: bool,
    shrink: Shrink,
) -> Result<ExitCode> {
    if wanted.is_empty() {
        wanted.extend(site.repos.keys().map(|name| (name.clone(), None)));
    }
    ensure!(!wanted.is_empty(), "the inventory has no `repos`");
    let repos = wanted
        .iter()
        .map(|(name, id)| Ok((declared(site, name)?, id.as_deref())));
    let mut status = ExitCode::SUCCESS;
    for (repo, id) in repos.collect::<Result<Vec<_>>>()? {
        let style = ProgressStyle::with_template(
            "{spinner} {prefix} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}",
        )?;
        let bar = ProgressBar::new(0)
            .with_style(style)
            .with_prefix(repo.name.clone());
        bar.enable_steady_tick(std::time::Duration::from_millis(200));
        let synced = sync_one(mirror, repo, id, packages, shrink, &bar);
        bar.finish_and_clear();
        match synced {
            Ok(line) => writeln!(stdout(), "{line}")?,
            Err(error) => {
                eprintln!(
                    "error: repo {}: {}",
                    repo.name,
                    printable(&format!("{error:#}"), 1000)
                );
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

fn sync_one(
    mirror: &Mirror,
    repo: &Repo,
    id: Option<&str>,
    packages: bool,
    shrink: Shrink,
    bar: &ProgressBar,
) -> Result<String> {
    let (_hold, name) = (mirror.hold()?, &repo.name);
    if let Some(id) = id {
        ensure!(
            packages,
            "a snapshot has all of its metadata; leave out --metadata-only"
        );
        mirror.fill(repo, &*mirror.load(name, id)?, bar)?;
        return Ok(format!("{name}@{id} is complete"));
    }
    let before = mirror.current_id(name)?;
    let snapshot = mirror.sync(repo, packages, shrink, bar)?;
    let change = match before {
        None => String::new(),
        Some(before) if before == snapshot.id() => ", as before".to_owned(),
        Some(before) => {
            let difference = mirror.difference(&*mirror.load(name, &before)?, &snapshot)?;
            let [added, removed, changed] =
                [difference.added, difference.removed, difference.changed].map(|list| list.len());
            format!(": {added} added, {removed} removed, {changed} changed")
        }
    };
    for note in list::notes(&snapshot.summary, mirror.missing(&snapshot)) {
        bar.suspend(|| eprintln!("note: {name}@{} {note}", snapshot.id()));
    }
    Ok(format!("{name}@{} is current{change}", snapshot.id()))
}

fn diff(
    mirror: &Mirror,
    repo: &Repo,
    from: Option<String>,
    to: Option<String>,
    json: bool,
) -> Result<()> {
    let name = &repo.name;
    let bare = |id: String| id.trim_start_matches(&format!("{name}@")).to_owned();
    let to = to.map(bare).or(mirror.current_id(name)?);
    let to = to.with_context(|| {
        format!("{name} has no snapshot yet; run `provision mirror sync {name}`")
    })?;
    let from = from
        .map(bare)
        .map_or_else(|| mirror.before(name, &to), Ok)?;
    let difference = mirror.difference(&*mirror.load(name, &from)?, &*mirror.load(name, &to)?)?;
    let mut out = stdout().lock();
    if json {
        let all = serde_json::json!({
            "repo": name, "from": from, "to": to,
            "added": difference.added, "removed": difference.removed, "changed": difference.changed,
        });
        return Ok(writeln!(out, "{all:#}")?);
    }
    for (sign, changes) in [
        ('+', difference.added),
        ('-', difference.removed),
        ('~', difference.changed),
    ] {
        for PackageChange {
            name,
            arch,
            from,
            to,
        } in changes
        {
            let versions = [from, to]
                .into_iter()
                .filter(|versions| !versions.is_empty());
            let versions: Vec<_> = versions.map(|versions| versions.join(", ")).collect();
            let arch = arch.map(|arch| format!(" {arch}")).unwrap_or_default();
            writeln!(
                out,
                "{sign} {}",
                printable(&format!("{name}{arch} {}", versions.join(" -> ")), 2000)
            )?;
        }
    }
    Ok(())
}

fn move_nodes(paths: &Paths, nodes: String, repos: Vec<Reference>) -> Result<ExitCode> {
    let request = call::Move {
        nodes,
        repos: repos.into_iter().collect(),
    };
    let outcome = api::ask(&paths.state, request)?;
    let mut groups = std::collections::BTreeMap::<_, Vec<&str>>::new();
    for Moved { node, repo, to, .. } in &outcome.done {
        groups.entry((repo, to)).or_default().push(node);
    }
    for ((repo, to), nodes) in groups {
        writeln!(stdout(), "{}: on {repo}@{to}", fold(nodes))?;
    }
    let mut refusals = std::collections::BTreeMap::<_, Vec<&str>>::new();
    for (node, why) in &outcome.refused {
        refusals.entry(why).or_default().push(node);
    }
    for (why, nodes) in &refusals {
        eprintln!("error: {}: {why}", fold(nodes.iter().copied()));
    }
    Ok(if refusals.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
