//! Renders everything that any node could be served, so that no template fails first at boot.

use std::collections::BTreeMap;

use crate::batch::{self, Measured};
use crate::inventory::{BatchKind, Cluster, Diagnostics, Sources};
use crate::nodeset::fold;
use crate::render::{Disclosure, Document, Subject, Templates};

pub fn load(sources: &Sources, diagnostics: &mut Diagnostics) -> Option<Templates> {
    for name in sources.templates.keys() {
        let included = |text: &String| text.contains(name.as_str());
        if !Templates::is_embedded(name) && !sources.templates.values().any(included) {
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
    for node in cluster.nodes() {
        // A node that we cannot boot is served nothing.
        let documents = Document::all_for(cluster, node).unwrap_or_default();
        let subject = Subject::preview(cluster, node, None);
        for document in documents {
            if let Err(error) = subject.render(templates, document, Disclosure::Placeholders) {
                let nodes = failures.entry(format!("{error:#}")).or_default();
                nodes.push(&node.name);
            }
        }
    }
    for (error, nodes) in failures {
        diagnostics.error(
            format!("for {}: {error}", fold(nodes)),
            "give these nodes the value, or guard it in the template with `{% if … %}`",
        );
    }
    let batch = cluster.site.batch.as_ref();
    if batch.is_some_and(|batch| batch.kind == BatchKind::Slurm)
        && let Err(error) = batch::render(cluster, templates, &|_| Measured::default())
    {
        diagnostics.error(format!("{error:#}"), "correct the template or `batch`");
    }
}
