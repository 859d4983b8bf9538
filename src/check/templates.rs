//! Renders what any node could be served, so that no template fails first at boot.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::panic::resume_unwind;
use std::thread;

use super::likeness::Likeness;
use crate::batch::{self, Measured};
use crate::inventory::{Cluster, Diagnostics, Disk, FileSource, Node, Sources};
use crate::nodeset::fold;
use crate::render::{Disclosure, Document, Subject, Templates};

/// What ends an install. Every format of answer file runs it by these words.
pub const LATE_HOOK: &str = "/tmp/provision/hooks late";
/// The fewest nodes that are worth a thread.
const LEAST_SHARE: usize = 100;

/// The key of the node's storage that this text, from a site's own template, would not carry out.
fn ignored_storage(document: Document, node: &Node, text: &str) -> Option<&'static str> {
    let settings = &node.settings;
    let (for_raid, for_lvm) = match document {
        Document::Install => ("\nVOLUMES=", "\nVOLUMES="),
        Document::Kickstart => ("\nraid ", "\nvolgroup "),
        Document::Diskless if !settings.local_partitions.is_empty() => {
            return (!text.contains("\nLOCAL_MARK=")).then_some("local_partitions");
        }
        _ => return None,
    };
    if settings.disk.as_ref().and_then(Disk::raid).is_some() && !text.contains(for_raid) {
        return Some("raid");
    }
    let has_lvm = settings.partitions.iter().any(|it| it.lvm.is_some());
    (has_lvm && !text.contains(for_lvm)).then_some("lvm")
}

/// Parses the site's templates, and reports those that are missing or unused.
pub fn load(
    sources: &Sources,
    cluster: Option<&Cluster>,
    diagnostics: &mut Diagnostics,
) -> Option<Templates> {
    let mut answers = BTreeSet::new();
    if let Some(cluster) = cluster {
        answers.extend(
            cluster
                .site
                .systems
                .values()
                .flat_map(|system| &system.answers),
        );
        answers.extend(
            cluster
                .nodes()
                .iter()
                .flat_map(|node| &node.settings.answers),
        );
    }
    let absent = answers
        .iter()
        .find(|name| !sources.templates.contains_key(**name) && !Templates::is_embedded(name));
    if let Some(name) = absent {
        diagnostics.error(
            format!("`answers` names the template `{name}`, and there is none"),
            format!("write {name}.tera in the folder that `templates` names"),
        );
        return None;
    }
    let nodes = cluster.into_iter().flat_map(Cluster::nodes);
    for file in nodes.flat_map(|node| node.settings.config.files.values()) {
        if let FileSource::Template(name) = &file.source {
            answers.insert(name);
        }
    }
    for (name, text) in &sources.templates {
        if text.replace(' ', "").contains("{{root_password_hash") {
            diagnostics.warning(
                format!("the template `{name}` prints `root_password_hash`, which is only a stand-in that locks the account"),
                "lock root there and remove it; root's password comes with the other secrets",
            );
        }
        let included = |text: &String| text.contains(name.as_str());
        if !Templates::is_embedded(name)
            && !answers.contains(name)
            && !sources.templates.values().any(included)
        {
            diagnostics.warning(
                format!("the template `{name}` replaces none of ours, and nothing includes it"),
                "`provision render NODE` lists the names that can be replaced",
            );
        }
    }
    let report = |error| diagnostics.error(format!("{error:#}"), "correct the template");
    Templates::new(&sources.templates).map_err(report).ok()
}

/// Renders the nodes' files and the batch system's, and reports what fails.
pub fn render_all(cluster: &Cluster, templates: &Templates, diagnostics: &mut Diagnostics) {
    let mut failures: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    let mut endless: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let mut ignoring: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let shares = (cluster.nodes()).chunks(cluster.nodes().len().div_ceil(cores).max(LEAST_SHARE));
    thread::scope(|scope| {
        let work = shares.map(|nodes| {
            let render = move || flaws(cluster, templates, nodes);
            (thread::Builder::new().spawn_scoped(scope, render)).map_err(|_| render)
        });
        for share in Vec::from_iter(work) {
            let found = match share {
                Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
                // A daemon at its limit of tasks must survive an `apply`.
                Err(render) => render(),
            };
            for (node, flaw) in found {
                match flaw {
                    Flaw::Fails(error) => failures.entry(error).or_default().push(node),
                    Flaw::Endless(format) => endless.entry(format).or_default().push(node),
                    Flaw::Ignores(what) => ignoring.entry(what).or_default().push(node),
                }
            }
        }
    });
    for (format, nodes) in endless {
        diagnostics.refusal(
            format!("the {format} file of {} lacks our hooks: no disk is checked, and the install never counts as done", fold(nodes)),
            format!("end it with {{% include \"{format}-hooks\" %}}"),
        );
    }
    for ((document, key), nodes) in ignoring {
        diagnostics.error(
            format!(
                "the `{document}` file of {} ignores their `{key}`",
                fold(nodes)
            ),
            "copy the lines for it from our template into yours, or remove the key",
        );
    }
    for (error, nodes) in failures {
        diagnostics.error(
            format!("for {}: {error}", fold(nodes)),
            "give these nodes the value, or guard it in the template with `{% if … %}`",
        );
    }
    if cluster.site.batch.is_some()
        && let Err(error) = batch::render(cluster, templates, &|_| Measured::default())
    {
        diagnostics.refusal(format!("{error:#}"), "correct the template or `batch`");
    }
}

enum Flaw {
    Fails(String),
    /// An answer file of this format lacks the hook that ends an install.
    Endless(&'static str),
    /// This document leaves out this key of the node's storage.
    Ignores((&'static str, &'static str)),
}

fn flaws<'a>(cluster: &Cluster, templates: &Templates, nodes: &'a [Node]) -> Vec<(&'a str, Flaw)> {
    let (mut flaws, mut in_doubt) = (Vec::new(), HashMap::new());
    for node in nodes {
        // A node that we cannot boot is served nothing.
        let all = || Document::all_for(cluster, node).unwrap_or_default();
        let documents = (in_doubt.entry(Likeness::of(cluster, node))).or_insert_with(all);
        // A file that is all ours, and sound for one node, is so for those like it.
        documents.retain(|&document| {
            let find = || flaw(cluster, templates, node, document);
            let (flaw, is_sites) = Templates::involving_sites(find);
            let is_sound = flaw.is_none();
            flaws.extend(flaw.map(|flaw| (&*node.name, flaw)));
            is_sites || !is_sound
        });
    }
    flaws
}

fn flaw(cluster: &Cluster, templates: &Templates, node: &Node, document: Document) -> Option<Flaw> {
    let subject = Subject::preview(cluster, node, None);
    let rendered = match document {
        // Its script cannot fail, and is as large as the node's copies.
        Document::Config => {
            (subject.configuration(templates, Disclosure::Placeholders)).map(|_| String::new())
        }
        _ => subject.render(templates, document, Disclosure::Placeholders),
    };
    match rendered {
        Err(error) => Some(Flaw::Fails(format!("{error:#}"))),
        Ok(text) if document.is_answers() && !text.contains(LATE_HOOK) => {
            Some(Flaw::Endless(document.name()))
        }
        Ok(text) => {
            ignored_storage(document, node, &text).map(|key| Flaw::Ignores((document.name(), key)))
        }
    }
}
