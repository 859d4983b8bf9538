//! `extends`: each profile or image as a list of layers, ancestors first and each of them once.

use std::collections::HashMap;

use crate::inventory::format::{Entry, Value};
use crate::inventory::report::Reporter;

/// The most profiles or images that one may be built from, itself included.
const MAX_ANCESTRY: usize = 64;

/// The `profiles` or the `images`, each with those that it extends.
pub struct Profiles<'a> {
    section: &'static str,
    declared: HashMap<&'a str, &'a Entry>,
    /// The layers of each profile, or `None` for one that cannot be resolved, which has been
    /// reported.
    ancestry: HashMap<&'a str, Option<Vec<&'a Entry>>>,
}

impl<'a> Profiles<'a> {
    pub fn new(root: &'a Value, report: &mut Reporter) -> Self {
        Self::of("profiles", root, report)
    }

    pub fn of(section: &'static str, root: &'a Value, report: &mut Reporter) -> Self {
        let entries = root.entries(section);
        let mut profiles = Self {
            section,
            declared: entries.iter().map(|entry| (&*entry.key, entry)).collect(),
            ancestry: HashMap::new(),
        };
        for entry in entries {
            profiles.trace(entry, &mut Vec::new(), report);
        }
        profiles
    }

    pub fn layers(&self, name: &str) -> impl Iterator<Item = &'a Value> {
        self.ancestry(name).map(|entry| &entry.value)
    }

    /// The entries of its layers, with its own last. There are none if it cannot be resolved.
    pub fn ancestry(&self, name: &str) -> impl Iterator<Item = &'a Entry> {
        self.ancestry
            .get(name)
            .into_iter()
            .flatten()
            .flatten()
            .copied()
    }

    fn trace(
        &mut self,
        profile: &'a Entry,
        path: &mut Vec<&'a str>,
        report: &mut Reporter,
    ) -> Option<Vec<&'a Entry>> {
        if !self.ancestry.contains_key(&*profile.key) {
            path.push(&profile.key);
            let ancestry = self.linearize(profile, path, report);
            path.pop();
            self.ancestry.insert(&profile.key, ancestry);
        }
        self.ancestry[&*profile.key].clone()
    }

    fn linearize(
        &mut self,
        profile: &'a Entry,
        path: &mut Vec<&'a str>,
        report: &mut Reporter,
    ) -> Option<Vec<&'a Entry>> {
        let (section, mut ancestry) = (self.section, Vec::<&Entry>::new());
        for reference in profile.value.items("extends") {
            let Some(&parent) = reference.as_text().and_then(|name| self.declared.get(name)) else {
                continue;
            };
            if let Some(start) = path.iter().position(|&name| name == &*parent.key) {
                let cycle = path[start..].join(" -> ");
                report.error(
                    reference.span,
                    format!(
                        "{section} extend each other in a cycle: {cycle} -> {}",
                        parent.key
                    ),
                    match section {
                        "images" => "move what they share into an image of its own",
                        _ => "move what they share into a profile of its own",
                    },
                );
                return None;
            }
            if path.len() < MAX_ANCESTRY {
                // A parent that is named again wins again, though an earlier one extends it.
                ancestry.retain(|earlier| earlier.key != parent.key);
                for ancestor in self.trace(parent, path, report)? {
                    if !ancestry.iter().any(|earlier| earlier.key == ancestor.key) {
                        ancestry.push(ancestor);
                    }
                }
            }
            if path.len().max(ancestry.len()) >= MAX_ANCESTRY {
                report.error(
                    reference.span,
                    format!("`extends` joins more than the limit of {MAX_ANCESTRY} {section} here"),
                    "fold some of them into one",
                );
                return None;
            }
        }
        ancestry.push(profile);
        Some(ancestry)
    }
}
