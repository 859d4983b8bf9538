//! All that one node is served under one inventory, with secrets masked.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::boot::BootPlatform;
use crate::daemon::state::View;
use crate::inventory::{Loader, Node};
use crate::render::{Configuration, Disclosure, Document, Subject};

/// A node's rendered files by name, and its configuration.
pub struct Served {
    texts: BTreeMap<String, String>,
    pub config: Option<Configuration>,
}

impl Served {
    /// Renders the node's files. Other loaders' are left out unless `every_loader`: they say what
    /// its own loader's does, unless a template was edited.
    pub fn new(view: &View, node: &Node, ca: Option<Arc<String>>, every_loader: bool) -> Self {
        let (mut texts, cluster) = (BTreeMap::new(), &*view.cluster);
        let Some(platform) = BootPlatform::of(cluster, node) else {
            return Self {
                texts,
                config: None,
            };
        };
        let mut subject = Subject::preview(cluster, node, None);
        subject.ca = ca;
        for document in Document::all_for(cluster, node).unwrap_or_default() {
            let loader = match document {
                // The outline has these, file by file.
                Document::Config | Document::Sssd | Document::Nslcd => continue,
                Document::Ipxe | Document::IpxeLocal => Loader::Ipxe,
                Document::Pxelinux | Document::PxelinuxLocal => Loader::Pxelinux,
                Document::Grub | Document::GrubLocal | Document::Slof => Loader::Grub,
                Document::Yaboot => Loader::Yaboot,
                _ => platform.loader(),
            };
            if every_loader || loader == platform.loader() {
                let text = subject.render(&view.templates, document, Disclosure::Preview);
                let text = text.unwrap_or_else(|error| format!("(cannot be served: {error:#})\n"));
                texts.insert(document.name().to_owned(), text);
            }
        }
        let config = subject
            .configuration(&view.templates, Disclosure::Preview)
            .ok();
        texts.extend(config.iter().flat_map(Configuration::outline));
        Self { texts, config }
    }

    /// Each file of either, with its text here and there. A node that we begin or cease to boot
    /// has none to compare.
    pub fn beside<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a str, [&'a str; 2])> {
        let only_there = other
            .texts
            .keys()
            .filter(|name| !self.texts.contains_key(*name));
        let names = self.texts.keys().chain(only_there);
        let comparable = !self.texts.is_empty() && !other.texts.is_empty();
        names.filter(move |_| comparable).map(move |name| {
            let text = |side: &'a Self| side.texts.get(name).map_or("", String::as_str);
            (name.as_str(), [text(self), text(other)])
        })
    }
}
