//! Imports in `src/` point down: no file, and no folder, is part of a circle.
//!
//! A name counts as imported from the file that defines it, whatever re-exports it. Tests are left
//! out. This reads rustfmt's layout, in which imports begin a line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module's path below the crate, or that of a name in it.
type Name = Vec<String>;
type Graph = BTreeMap<Name, BTreeSet<Name>>;

/// The code of each module, without comments and tests.
struct Modules(BTreeMap<Name, String>);

impl Modules {
    fn read(&mut self, path: &Path, mut name: Name) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        if !["src", "mod", "lib", "main"].contains(&stem) {
            name.push(stem.to_owned());
        }
        if stem == "tests" || stem == "main" {
        } else if path.is_dir() {
            for entry in path.read_dir().unwrap() {
                self.read(&entry.unwrap().path(), name.clone());
            }
        } else if path.extension().is_some_and(|it| it == "rs") {
            let text = std::fs::read_to_string(path).unwrap();
            let lines = text
                .lines()
                .take_while(|line| !line.ends_with("mod tests {"));
            let code = lines.filter(|line| !line.trim_start().starts_with("//"));
            self.0.insert(name, Vec::from_iter(code).join("\n"));
        }
    }

    /// The paths of the statements in `module` that begin with `keyword`.
    fn statements(&self, module: &Name, keyword: &str) -> Vec<String> {
        let (code, start) = (format!("\n{}", self.0[module]), format!("\n{keyword} "));
        let statements = code.split(&start).skip(1);
        let trees = statements.map(|rest| rest.split(';').next().unwrap());
        trees.flat_map(|tree| expand("", tree)).collect()
    }

    /// The module that defines what `path` means in `module`, unless that is another crate's.
    fn definer(&self, module: &Name, path: &str) -> Option<Name> {
        let (mut at, mut parts) = (module.clone(), path.split("::").enumerate());
        while let Some((position, part)) = parts.next() {
            let child = [&at[..], &[part.to_owned()]].concat();
            match part {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => at = child,
                _ if position == 0 => return None,
                _ => {
                    let rest = String::from_iter(parts.map(|(_, part)| format!("::{part}")));
                    return self.exporter(&at, part, &rest).or(Some(at));
                }
            }
        }
        Some(at)
    }

    /// Follows the import by which `module` has `name`, if it does not define that itself.
    fn exporter(&self, module: &Name, name: &str, rest: &str) -> Option<Name> {
        let imports = ["pub use", "pub(super) use", "pub(crate) use", "use"];
        let mut imports = imports.iter().flat_map(|it| self.statements(module, it));
        imports.find_map(|import| {
            let (path, alias) = import.split_once(" as ").unwrap_or((&import, &import));
            if alias.rsplit("::").next() == Some(name) {
                return self.definer(module, &format!("{path}{rest}"));
            }
            let source = self.definer(module, path.strip_suffix("::*")?)?;
            let kinds = ["struct", "enum", "type", "fn", "const", "trait"];
            let defines = |kind| self.0[&source].contains(&format!("pub {kind} {name}"));
            kinds.into_iter().any(defines).then_some(source)
        })
    }

    /// What each file imports, or names by a path in its code.
    fn graph(&self) -> Graph {
        let imports = |(module, code): (&Name, &String)| {
            let parts = code.split_inclusive(';');
            let lines = parts.filter(|part| {
                !part
                    .trim_start()
                    .trim_start_matches("pub ")
                    .starts_with("use ")
            });
            let is_apart = |c: char| !c.is_alphanumeric() && !"_:".contains(c);
            let words = BTreeSet::from_iter(lines.flat_map(|line| line.split(is_apart)));
            let inline = words
                .iter()
                .filter(|word| word.contains("::"))
                .map(|word| word.to_string());
            // A re-export counts only where the file uses the name itself.
            let used = BTreeSet::from_iter(words.iter().map(|word| word.split("::").next()));
            let mut exported = self.statements(module, "pub use");
            exported.retain(|path| used.contains(&path.rsplit("::").next()));
            let paths = self
                .statements(module, "use")
                .into_iter()
                .chain(inline)
                .chain(exported);
            let sources = paths.filter_map(|path| self.definer(module, path.split(' ').next()?));
            (module.clone(), sources.filter(|it| it != module).collect())
        };
        self.0.iter().map(imports).collect()
    }
}

/// `a::{b, c::{d, e}}` as three paths.
fn expand(prefix: &str, tree: &str) -> Vec<String> {
    let Some((start, list)) = tree.trim().split_once('{') else {
        return vec![format!("{prefix}{}", tree.trim())];
    };
    let mut depth = 0;
    let branches = list.strip_suffix('}').unwrap().split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    let branches = branches.filter(|branch| !branch.trim().is_empty());
    let prefix = format!("{prefix}{start}");
    branches.flat_map(|it| expand(&prefix, it)).collect()
}

/// The imports between siblings, where a folder stands for all that is in it.
fn between_siblings(files: &Graph) -> Graph {
    let mut graph = Graph::new();
    for (from, to) in (files.iter()).flat_map(|(from, all)| all.iter().map(move |to| (from, to))) {
        if let Some(fork) = from.iter().zip(to).position(|(one, other)| one != other) {
            let sources = graph.entry(from[..=fork].to_vec()).or_default();
            sources.insert(to[..=fork].to_vec());
        }
    }
    graph
}

/// Each import from which others lead back to where it is made.
fn circular(graph: &Graph) -> Vec<String> {
    let reaches = |from: &Name, goal: &Name| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(at) = next.pop() {
            next.extend(
                graph
                    .get(at)
                    .into_iter()
                    .flatten()
                    .filter(|it| seen.insert(*it)),
            );
        }
        seen.contains(goal)
    };
    let edges = (graph.iter()).flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
    let edges = edges.filter(|(from, to)| reaches(to, from));
    let named = |(from, to): (&Name, &Name)| format!("{} -> {}", from.join("/"), to.join("/"));
    edges.map(named).collect()
}

fn circles_in(modules: &Modules) -> BTreeSet<String> {
    let files = modules.graph();
    BTreeSet::from_iter([circular(&files), circular(&between_siblings(&files))].concat())
}

#[test]
fn no_import_is_part_of_a_circle() {
    let mut modules = Modules(BTreeMap::new());
    modules.read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), vec![]);
    let circles = Vec::from_iter(circles_in(&modules)).join("\n");
    assert!(circles.is_empty(), "these imports form circles:\n{circles}");
}

#[test]
fn a_circle_is_found_through_re_exports_and_between_folders() {
    let found = |files: &[(&str, &str)]| {
        let name = |path: &str| Vec::from_iter(path.split_terminator('/').map(String::from));
        let files = files
            .iter()
            .map(|(path, code)| (name(path), code.to_string()));
        Vec::from_iter(circles_in(&Modules(files.collect())))
    };
    let (root, front) = (("", ""), ("a", "pub use x::X;\npub use y::*;"));
    let x = ("a/x", "use super::{Y};");
    assert!(
        found(&[
            root,
            front,
            ("a/x", "use super::Y;"),
            ("a/y", "pub struct Y;")
        ])
        .is_empty()
    );
    assert_eq!(
        found(&[root, front, x, ("a/y", "pub struct Y(crate::a::X);")]),
        ["a/x -> a/y", "a/y -> a/x"]
    );
    let (y, b) = (("a/y", "use crate::b::B;"), ("b", "use crate::a::X;"));
    assert_eq!(
        found(&[root, front, ("a/x", ""), y, b]),
        ["a -> b", "b -> a"]
    );
}
