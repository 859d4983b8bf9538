//! What `render` gives nodes and batch systems: a golden file for each, with a section for each
//! command.
//!
//! The `config` script holds every file of a node's system, with its digest. So those files are
//! also printed one by one only for the first node of a site.

use std::collections::BTreeMap;

use similar::TextDiff;

use crate::expected::{Files, assert_folder};
use crate::site::{EXAMPLES, Site, in_parallel};

/// Scripts of hundreds of lines. Each is stored once, and a node's as its difference from that.
const LONG: [&str; 5] = ["config", "diskless", "hooks", "install", "report"];

/// A node of each profile, in the order of [`EXAMPLES`].
const EXAMPLE_NODES: [&str; 6] = [
    "n01",
    "n01",
    "r1c1b01",
    "node101 node141 node201 node301 login1",
    "c1001 c2001 c4465 g5001 login11 copy21",
    "c001 g01 gh01 login1",
];

/// A node of each platform, and the login nodes.
const PLATFORMS: &str = "image-20 rpm-image-22 fedora-10 rhel-32 login-60 login-61";

/// Which of the files that `render NODE` lists are printed.
#[derive(Clone, Copy)]
enum Depth {
    Everything,
    /// What installs and configures it, and one loader's file for the kernel's arguments.
    System,
    /// What the batch system and the directory change.
    Configuration,
}

impl Depth {
    fn takes(self, name: &str) -> bool {
        let installs = [
            "install",
            "diskless",
            "kickstart",
            "preseed",
            "autoinstall",
            "hooks",
        ];
        match self {
            Self::Everything => true,
            Self::System => installs.contains(&name) || ["config", "grub"].contains(&name),
            Self::Configuration => name == "config",
        }
    }
}

/// One golden file.
struct Subject<'a> {
    site: &'a Site,
    /// A node's name, or `--batch`.
    target: &'a str,
    depth: Depth,
}

impl Subject<'_> {
    /// Each file's name and text. The list of names comes first.
    fn render(&self) -> Vec<(String, String)> {
        let run = |rest: &str| (self.site).transcript(&format!("render {} {rest}", self.target));
        if let Depth::Configuration = self.depth {
            return vec![("config".into(), run("config"))];
        }
        let listing = run("");
        let names = listing.lines().take_while(|line| *line != "[stderr]");
        let mut sections = vec![(String::new(), listing.clone())];
        for name in names.filter(|name| self.depth.takes(name)) {
            sections.push((name.into(), run(name)));
        }
        sections
    }
}

/// A unified diff without line numbers, which any edit of the script would change.
fn difference(base: &str, text: &str) -> String {
    let diff = TextDiff::from_lines(base, text);
    let diff = diff.unified_diff().context_radius(1).to_string();
    let lines = diff.split_inclusive('\n');
    (lines.map(|line| if line.starts_with("@@") { "@@\n" } else { line })).collect()
}

#[test]
fn every_rendered_file() {
    let (examples, variants) = (EXAMPLES.map(Site::example), Site::variants());
    let mut subjects = Vec::new();
    let mut add = |site, targets: &'static str, depth| {
        let subject = |target| Subject {
            site,
            target,
            depth,
        };
        subjects.extend(targets.split_whitespace().map(subject));
    };
    for (site, nodes) in examples.iter().zip(EXAMPLE_NODES) {
        let (first, others) = nodes.split_once(' ').unwrap_or((nodes, ""));
        add(site, first, Depth::Everything);
        add(site, others, Depth::System);
    }
    let installers = "image-20 diskless-21 rpm-image-22 fedora-10 fedora-30 fedora-31 alma-11 \
        rhel-32 rocky-33 bullseye-40 bookworm-41 trixie-42 focal-50 noble-51 resolute-52 \
        external-70 store";
    add(&variants[0], installers, Depth::System);
    let others = "by-number-23 by-name-24 by-codename-25 login-60 login-61 login-62";
    add(&variants[0], others, Depth::Configuration);
    for site in &variants[1..] {
        add(site, PLATFORMS, Depth::Configuration);
    }
    for site in examples.iter().chain(&variants) {
        add(site, "--batch", Depth::Everything);
    }

    let rendered = in_parallel(&subjects, Subject::render);
    let (mut files, mut bases) = (Files::new(), BTreeMap::new());
    for (Subject { site, target, .. }, sections) in subjects.iter().zip(&rendered) {
        let path = format!("{}/{}.txt", site.name, target.trim_start_matches('-'));
        let file = files.entry(path).or_default();
        for (name, text) in sections {
            let command = format!("render {target} {name}");
            *file += &if LONG.contains(&name.as_str()) {
                let changes = difference(bases.entry(name).or_insert(text), text);
                format!("==== {command}, against scripts/{name}.txt\n{changes}\n")
            } else {
                format!("==== {}\n{text}\n", command.trim())
            };
        }
    }
    for (name, text) in bases {
        files.insert(format!("scripts/{name}.txt"), text.clone());
    }
    files.extend(in_parallel(&variants, |site| {
        let nodes = ["image-20", "fedora-10", "login-60", "login-62"];
        let sections = nodes.map(|node| {
            let line = format!("render {node} secrets --show-secrets");
            format!("==== {line}\n{}\n", site.transcript(&line))
        });
        (format!("{}/secrets.txt", site.name), sections.concat())
    }));
    assert_folder("render", &files);
}
