//! `provision render`

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;

use super::Paths;
use super::select::{load_with_bindings, select_without_daemon};
use crate::batch::{self, Measured};
use crate::image::{self, Images};
use crate::inventory::{Cluster, Installer, Node};
use crate::mirror::Mirror;
use crate::render::{Disclosure, Document, Ssh, Subject, Templates};
use crate::store::Database;
use crate::trust::{HostKeys, KnownHosts, ca_certificate};

#[derive(Args)]
pub struct Render {
    /// The node; with --batch, the file's name
    #[arg(required_unless_present = "batch")]
    node: Option<String>,
    /// The file to print, by name or by its path on the node; without it, the names are listed
    #[arg(conflicts_with = "batch")]
    name: Option<String>,
    /// The batch system's files, and not a node's
    #[arg(long)]
    batch: bool,
    /// Print secrets as they are
    #[arg(long)]
    show_secrets: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

enum Output {
    Names(Vec<String>),
    File(String),
    Bytes(Arc<[u8]>),
}

impl Render {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (sources, cluster) = load_with_bindings(paths)?;
        let templates = Templates::new(&sources.templates)?;
        let output = match &self.node {
            Some(node) if !self.batch => self.for_node(paths, &cluster, &templates, node)?,
            name => for_batch(paths, &cluster, &templates, name.as_deref())?,
        };
        let text = match output {
            Output::Names(names) if self.json => {
                format!("{}\n", serde_json::json!({"names": names}))
            }
            Output::File(text) if self.json => format!("{}\n", serde_json::json!({"text": text})),
            Output::Names(names) => names.join("\n") + "\n",
            Output::File(text) => text,
            Output::Bytes(bytes) => {
                std::io::stdout().write_all(&bytes)?;
                return Ok(ExitCode::SUCCESS);
            }
        };
        write!(std::io::stdout(), "{text}")?;
        Ok(ExitCode::SUCCESS)
    }

    fn for_node(
        &self,
        paths: &Paths,
        cluster: &Cluster,
        templates: &Templates,
        node: &str,
    ) -> Result<Output> {
        let selected = select_without_daemon(cluster, paths, node)?;
        let [node] = selected[..] else {
            anyhow::bail!("`{node}` is {} nodes; name one", selected.len());
        };
        let documents = Document::all_for(cluster, node)
            .with_context(|| format!("{} is served nothing", node.name))?;
        let builds = Images::new(&paths.state).list()?;
        let image = match cluster.system_of(node).map(|it| (&it.installer, it.arch)) {
            Some((Installer::Image(wanted), arch)) => image::pick_for(&builds, wanted, arch).ok(),
            _ => None,
        };
        let disclosure = match self.show_secrets {
            true => Disclosure::Secrets {
                node_key: "NODE-KEY",
            },
            false => Disclosure::Preview,
        };
        let keys = HostKeys::read(&paths.state)?;
        let known_hosts = &KnownHosts::new(cluster, cluster.nodes());
        let mut subject = Subject::preview(cluster, node, image.map(Into::into));
        subject.ca = ca_certificate(&paths.state)?.map(Into::into);
        if let Some(system) = cluster.system_of(node) {
            let mut snapshots = image
                .map(|image| image.snapshots.clone())
                .unwrap_or_default();
            snapshots.extend(system.pins.clone());
            subject.layouts =
                Mirror::new(&paths.state).foreseen_layouts(&cluster.site, system, &snapshots);
        }
        if cluster.site.batch.is_some() {
            match Database::read_controller(&paths.state) {
                Ok(controller) => subject.controller = controller.map(Into::into),
                Err(error) => eprintln!("warning: what the controller said is left out: {error:#}"),
            }
        }
        subject.ssh = keys.as_ref().map(|keys| Ssh { keys, known_hosts });
        let names = Vec::from_iter(documents.iter().map(|one| one.name().to_owned()));
        let Some(name) = &self.name else {
            let files = subject
                .configuration(templates, Disclosure::Placeholders)?
                .files;
            return Ok(Output::Names(
                names.into_iter().chain(files.into_keys()).collect(),
            ));
        };
        if name.starts_with('/') {
            let files = subject.configuration(templates, disclosure)?.files;
            let file = files.get(name).with_context(|| {
                format!(
                    "{0} gets no {name}; `provision render {0}` lists its files",
                    node.name
                )
            })?;
            return Ok(match &file.bytes {
                Some(bytes) if !self.json => Output::Bytes(bytes.clone()),
                _ => Output::File(file.shown()),
            });
        }
        let document = documents.into_iter().find(|one| one.name() == name);
        let document = document.with_context(|| {
            format!(
                "{} is served no `{name}`, only {}",
                node.name,
                names.join(", ")
            )
        })?;
        subject
            .render(templates, document, disclosure)
            .map(Output::File)
    }
}

fn for_batch(
    paths: &Paths,
    cluster: &Cluster,
    templates: &Templates,
    wanted: Option<&str>,
) -> Result<Output> {
    let mut files = batch_files(paths, cluster, templates)?;
    let names = Vec::from_iter(files.iter().map(|file| file.name.clone()));
    let Some(wanted) = wanted else {
        return Ok(Output::Names(names));
    };
    let position = (names.iter().position(|name| name == wanted)).with_context(|| {
        format!(
            "the batch system gets no `{wanted}`, only {}",
            names.join(", ")
        )
    })?;
    Ok(Output::File(files.swap_remove(position).text))
}

/// The batch system's files, with what the nodes last reported.
pub(super) fn batch_files(
    paths: &Paths,
    cluster: &Cluster,
    templates: &Templates,
) -> Result<Vec<batch::BatchFile>> {
    let records = Database::read_records(&paths.state)?;
    let measured = |node: &Node| {
        let report = records.get(&node.name).and_then(|record| record.report());
        report.map(Measured::from).unwrap_or_default()
    };
    batch::render(cluster, templates, &measured)
}
