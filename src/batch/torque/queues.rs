//! Torque's queues: our directives and those that `print server` gives, read in the same way.

use anyhow::{Context, Result};

use super::Torque;
use crate::batch::change::Change;

const SERVER: &str = "server";
const LISTS: [&str; 9] = [
    "acl_groups",
    "acl_hosts",
    "acl_roots",
    "acl_users",
    "disallowed_types",
    "managers",
    "operators",
    "route_destinations",
    "submit_hosts",
];

/// The attributes by which an admin closes a queue or stops the server. We switch them on only
/// where nobody has set them.
const SWITCHES: [&str; 3] = ["enabled", "started", "scheduling"];

/// The server or a queue.
#[derive(Default)]
struct Object {
    /// `server`, or `queue NAME`.
    title: String,
    /// Its attributes in the order given, which puts `enabled` after what it needs. Lists have
    /// commas.
    attributes: Vec<(String, String)>,
    /// The lists that were only added to, and so may have more.
    open: Vec<String>,
}

impl Object {
    fn get(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(known, _)| known == name);
        found.map(|(_, value)| value.as_str())
    }
}

#[derive(Default)]
struct Objects(Vec<Object>);

impl Objects {
    fn find(&self, title: &str) -> Option<&Object> {
        self.0.iter().find(|object| object.title == title)
    }

    /// Takes in one directive. `None` if it is none that we know.
    fn read(&mut self, line: &str) -> Option<()> {
        let (verb, rest) = line.split_once(' ')?;
        let (title, rest) = match rest.split_once(' ')? {
            (SERVER, rest) => (SERVER.to_owned(), rest),
            ("queue", rest) => {
                let (name, rest) = rest.split_once(' ').unwrap_or((rest, ""));
                (format!("queue {name}"), rest)
            }
            _ => return None,
        };
        let known = self.0.iter().position(|object| object.title == title);
        let position = known.unwrap_or(self.0.len());
        if known.is_none() {
            self.0.push(Object {
                title,
                ..Object::default()
            });
        }
        if verb == "create" && rest.is_empty() {
            return Some(());
        }
        let (left, value) = rest
            .split_once('=')
            .filter(|(left, _)| verb == "set" && !left.ends_with('-'))?;
        let name = left.trim_end_matches('+').trim().to_lowercase();
        let value = value.trim().trim_matches(['"', '\'']);
        let Object {
            attributes, open, ..
        } = &mut self.0[position];
        if !left.ends_with('+') {
            open.retain(|list| *list != name);
        } else if attributes.iter().all(|(known, _)| *known != name) {
            open.push(name.clone());
        }
        match attributes.iter_mut().find(|(known, _)| *known == name) {
            Some((_, list)) if left.ends_with('+') => *list = format!("{list},{value}"),
            Some((_, old)) => *old = value.into(),
            None => attributes.push((name, value.into())),
        }
        Some(())
    }
}

fn directives(text: &str) -> impl Iterator<Item = &str> {
    (text.lines().map(str::trim)).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// One spelling for all that Torque takes to mean the same.
fn meaning(name: &str, value: &str) -> String {
    if LISTS.contains(&name) {
        let mut items = Vec::from_iter(value.split(',').map(str::trim));
        if name != "route_destinations" {
            items.sort_unstable();
            items.dedup();
        }
        return items.join(",");
    }
    // Torque prints a size with its unit: 1024M as 1024mb, and 2048 as 2048b.
    let is_size = value.starts_with(|c: char| c.is_ascii_digit());
    let value = value
        .strip_suffix(['b', 'B'])
        .filter(|_| is_size)
        .unwrap_or(value);
    let add = |sum: u64, part: &str| sum.checked_mul(60)?.checked_add(part.parse().ok()?);
    match (&*value.to_lowercase(), value.split(':').try_fold(0, add)) {
        (_, Some(seconds)) => seconds.to_string(),
        _ if name.ends_with("nodes") || name == "default_queue" => value.into(),
        ("true" | "t" | "y", _) => "1".into(),
        ("false" | "f" | "n", _) => "0".into(),
        (lower, _) => lower.into(),
    }
}

/// How the live server and queues differ from the directives in `script`.
pub async fn changes(torque: &Torque, script: &str) -> Result<Vec<Change>> {
    let (mut wanted, mut live) = (Objects::default(), Objects::default());
    for line in directives(script) {
        wanted.read(line).with_context(|| {
            format!("`{line}` is neither `create queue NAME` nor a `set` of one attribute with `=` or `+=`")
        })?;
    }
    for line in directives(&torque.qmgr("print server").await?) {
        // A value may run over several lines.
        let _ = live.read(line);
    }
    let changed = |object: &Object| change(object, live.find(&object.title));
    let mut changes = Vec::from_iter(wanted.0.iter().map(changed));
    changes.retain(|change| !change.diff.is_empty());
    for object in &live.0 {
        if object.title != SERVER && wanted.find(&object.title).is_none() {
            let mut change = Change::new(object.title.clone());
            change.diff.push(format!("-{}", object.title));
            change.runs(&format!("delete {}", object.title));
            change.needs_force = true;
            changes.push(change);
        }
    }
    Ok(changes)
}

pub fn is_of_a_queue(change: &Change) -> bool {
    change.what != SERVER
}

fn change(wanted: &Object, live: Option<&Object>) -> Change {
    let title = &wanted.title;
    let mut change = Change::new(title.clone());
    if live.is_none() && title != SERVER {
        change.diff.push(format!("+{title}"));
        change.runs(&format!("create {title}"));
        change.undone_by(&format!("delete {title}"));
    }
    // Torque spells this one attribute with a capital.
    let set = |name: &str, value: &str| match name {
        "priority" => format!("set {title} Priority = \"{value}\""),
        _ => format!("set {title} {name} = \"{value}\""),
    };
    let unset = |name: &str| match name {
        "priority" => format!("unset {title} Priority"),
        _ => format!("unset {title} {name}"),
    };
    for (name, value) in live.iter().flat_map(|live| &live.attributes) {
        // The server's other attributes are the admin's.
        if wanted.get(name).is_none() && (title != SERVER || name == "default_queue") {
            change.differs(name, Some(value), None);
            change.runs(&unset(name));
            change.undone_by(&set(name, value));
        }
    }
    for (name, value) in &wanted.attributes {
        let there = live.and_then(|live| live.get(name));
        if SWITCHES.contains(&&**name) && there.is_some() && meaning(name, value) == "1" {
            continue;
        }
        if wanted.open.contains(name) {
            let has =
                |item: &&str| there.is_some_and(|all| all.split(',').any(|it| it.trim() == *item));
            for item in value.split(',').map(str::trim).filter(|item| !has(item)) {
                change.differs(name, None, Some(item));
                change.runs(&format!("set {title} {name} += \"{item}\""));
                change.undone_by(&format!("set {title} {name} -= \"{item}\""));
            }
        } else if there.is_none_or(|there| meaning(name, there) != meaning(name, value)) {
            change.differs(name, there, Some(value));
            change.runs(&set(name, value));
            if live.is_some() {
                change.undone_by(&there.map_or(unset(name), |there| set(name, there)));
            }
        }
    }
    change
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adding_to_one_of_the_servers_lists_keeps_what_is_there() {
        let [wanted, live] = [
            "set server managers += alice@head\nset server managers += root@head",
            "set server managers = root@head\nset server managers += bob@head",
        ]
        .map(|text| {
            let mut objects = Objects::default();
            directives(text).for_each(|line| objects.read(line).unwrap());
            objects
        });
        let commands = change(&wanted.0[0], live.find(SERVER)).commands;
        let commands = Vec::from_iter(commands.iter().map(|words| words.join(" ")));
        assert_eq!(commands, [r#"set server managers += "alice@head""#]);
        assert_eq!(
            Objects::default().read("set server managers -= bob@head"),
            None
        );
    }
}
