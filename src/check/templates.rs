//! Renders everything that any node could be served, so that no template fails first at boot.

use std::collections::{BTreeMap, BTreeSet};

use crate::batch::{self, Measured};
use crate::inventory::{Cluster, Diagnostics, FileSource, Sources};
use crate::nodeset::fold;
use crate::render::{Disclosure, Document, Subject, Templates};

/// What ends an install. Every format of answer file runs it by these words.
pub const LATE_HOOK: &str = "/tmp/provision/hooks late";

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
    for name in sources.templates.keys() {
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

pub fn render_all(cluster: &Cluster, templates: &Templates, diagnostics: &mut Diagnostics) {
    let mut failures: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    let mut endless: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for node in cluster.nodes() {
        // A node that we cannot boot is served nothing.
        let documents = Document::all_for(cluster, node).unwrap_or_default();
        let subject = Subject::preview(cluster, node, None);
        for document in documents {
            match subject.render(templates, document, Disclosure::Placeholders) {
                Err(error) => failures
                    .entry(format!("{error:#}"))
                    .or_default()
                    .push(&node.name),
                Ok(text) if document.is_answers() && !text.contains(LATE_HOOK) => {
                    endless.entry(document.name()).or_default().push(&node.name);
                }
                Ok(_) => {}
            }
        }
    }
    for (format, nodes) in endless {
        diagnostics.warning(
            format!("the {format} file of {} lacks our hooks: no disk is checked, and the install never counts as done", fold(nodes)),
            format!("end it with {{% include \"{format}-hooks\" %}}"),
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
        diagnostics.error(format!("{error:#}"), "correct the template or `batch`");
    }
}
