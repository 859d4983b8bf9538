//! `qmgr`. Without `-a` it exits 0 whatever the server answers.

use super::attributes::{Attributes, QUEUE, SERVER, UNDEFINED, directives, edit_list};
use super::server::{
    BAD_VALUE, Node, Reply, Server, UNAUTHORIZED, UNKNOWN_NODE, UNKNOWN_QUEUE, flag, options,
};

const SYNTAX: &str = "Syntax error";

/// Name, operator and value. `unset` has only names.
type Assignment<'a> = (&'a str, &'a str, &'a str);
type Answer = Result<String, &'static str>;

impl Server {
    pub(super) fn qmgr(&mut self, words: &[&str]) -> Reply {
        let (flags, servers) = options(words, "c");
        if let Some(failure) = self.unreachable("qmgr", servers.first().copied()) {
            return failure;
        }
        let mut reply = Reply::default();
        let lines = flag(&flags, 'c').unwrap_or_default().lines();
        let lines = lines.map(|line| split_unquoted(line, '#')[0]);
        for directive in lines.flat_map(|line| split_unquoted(line, ';')) {
            let (verb, rest) = first_word(directive);
            let (object, rest) = first_word(rest);
            let verb = expand(verb, &["create", "delete", "set", "unset", "list", "print"]);
            let object = expand(object, &["server", "queue", "node"]);
            let (names, rest) = match object {
                _ if directive.trim().is_empty() => continue,
                "server" => ("", rest),
                _ => first_word(rest),
            };
            for name in names.split(',') {
                match self.direct(verb, object, name, rest) {
                    Ok(text) => reply.stdout += &text,
                    Err(why) => {
                        reply.stderr += &format!("qmgr obj={name} svr=default: {why}\n");
                        if flag(&flags, 'a').is_some() {
                            reply.status = 1;
                            return reply;
                        }
                    }
                }
            }
        }
        reply
    }

    fn direct(&mut self, verb: &str, object: &str, name: &str, rest: &str) -> Answer {
        let changes = assignments(rest);
        let malformed = |change: &Assignment| change.1.is_empty() != (verb == "unset");
        match (verb, object) {
            ("", _) | (_, "") => return Err(SYNTAX),
            ("print" | "list", _) => return self.show(verb, object, name),
            _ if changes.iter().any(malformed) => return Err(SYNTAX),
            _ if !self.authorized => return Err(UNAUTHORIZED),
            (_, "node") => self.change_node(verb, name, &changes)?,
            (_, "queue") => self.change_queue(verb, name, &changes)?,
            ("set" | "unset", _) => {
                let edited = edited(self.attributes.clone(), true, &changes)?;
                let unknown = |change: &Assignment| {
                    change.0 == "default_queue"
                        && verb == "set"
                        && !self.queues.contains_key(change.2)
                };
                if changes.iter().any(unknown) {
                    return Err(UNKNOWN_QUEUE);
                }
                self.attributes = edited;
            }
            _ => return Err(SYNTAX),
        }
        Ok(String::new())
    }

    fn change_queue(
        &mut self,
        verb: &str,
        name: &str,
        changes: &[Assignment],
    ) -> Result<(), &'static str> {
        let legal = name.len() <= 15 && name.starts_with(|c: char| c.is_ascii_alphabetic());
        let old = match (verb, self.queues.get(name).cloned()) {
            ("create", Some(_)) => return Err("Queue already exists"),
            ("create", None) if legal => Attributes::new(),
            ("create", None) => return Err("Queue name too long or invalid"),
            (_, None) => return Err(UNKNOWN_QUEUE),
            ("delete", _) if self.jobs.values().any(|job| job.queue == name) => {
                return Err("Cannot delete busy queue");
            }
            ("delete", _) => {
                self.queues.remove(name);
                return Ok(());
            }
            (_, Some(old)) => old,
        };
        let new = edited(old, false, changes)?;
        if new.get("enabled").is_some_and(|on| on[0] == "True") {
            let kind = new
                .get("queue_type")
                .ok_or("Cannot enable queue, incomplete definition")?;
            if kind[0] == "Route" && !new.contains_key("route_destinations") {
                return Err("Cannot enable queue, incomplete definition");
            }
        }
        self.queues.insert(name.to_owned(), new);
        Ok(())
    }

    fn change_node(
        &mut self,
        verb: &str,
        name: &str,
        changes: &[Assignment],
    ) -> Result<(), &'static str> {
        let mut node = match (verb, self.nodes.get(name).cloned()) {
            ("create", Some(_)) => return Err("Node name already exists"),
            ("create", None) if !self.unresolvable.contains(name) => Node {
                np: 1,
                down: true,
                ..Node::default()
            },
            (_, None) => return Err(UNKNOWN_NODE),
            // It does not look for jobs.
            ("delete", _) => {
                self.nodes.remove(name);
                return Ok(());
            }
            (_, Some(node)) => node,
        };
        for &change in changes {
            match change {
                ("np", "=", count) => {
                    node.np = count.parse().ok().filter(|np| *np > 0).ok_or(BAD_VALUE)?
                }
                ("gpus", "=", count) => node.gpus = count.parse().or(Err(BAD_VALUE))?,
                ("properties", "", _) => node.properties.clear(),
                ("properties", operator, list) => edit_list(&mut node.properties, operator, list),
                ("state", operator, "offline") => node.offline = operator != "-=",
                ("state", "=", "free") => (node.offline, node.down) = (false, false),
                ("note", _, text) => node.note = (!text.is_empty()).then(|| text.to_owned()),
                _ => return Err(UNDEFINED),
            }
        }
        self.nodes.insert(name.to_owned(), node);
        Ok(())
    }

    fn show(&self, verb: &str, object: &str, name: &str) -> Answer {
        let queue = |name: &str, attributes: &Attributes| {
            let lines = directives(&format!("queue {name}"), attributes);
            format!("#\n# Create and define queue {name}\n#\ncreate queue {name}\n{lines}")
        };
        let list = |title: String, attributes: &Attributes| {
            let lines = attributes
                .iter()
                .map(|(key, values)| format!("\t{key} = {}\n", values.join(",")));
            format!("{title}\n{}\n", String::from_iter(lines))
        };
        let heading = "#\n# Create queues and set their attributes.\n#\n";
        let named = || self.queues.get(name).ok_or(UNKNOWN_QUEUE);
        Ok(match (verb, object) {
            ("print", "server") => {
                let queues = self
                    .queues
                    .iter()
                    .map(|(name, attributes)| queue(name, attributes));
                format!(
                    "{heading}{}#\n# Set server attributes.\n#\n{}set server next_job_number = {}\n",
                    String::from_iter(queues),
                    directives("server", &self.attributes),
                    self.next_job
                )
            }
            ("print", "queue") => format!("{heading}{}", queue(name, named()?)),
            (_, "server") => list(format!("Server {}", self.name), &self.attributes),
            (_, "queue") => list(format!("Queue {name}"), named()?),
            _ => {
                let fields = self.node_fields(name).ok_or(UNKNOWN_NODE)?.into_iter();
                list(
                    format!("Node {name}"),
                    &fields
                        .map(|(key, value)| (key.into(), vec![value]))
                        .collect(),
                )
            }
        })
    }
}

fn edited(
    mut attributes: Attributes,
    of_server: bool,
    changes: &[Assignment],
) -> Result<Attributes, &'static str> {
    let names = if of_server { SERVER } else { QUEUE };
    for &(name, operator, value) in changes {
        match operator {
            "" => drop(attributes.remove(&names.spelling(name)?)),
            _ => names.set(&mut attributes, name, operator, value)?,
        }
    }
    Ok(attributes)
}

/// A comma ends an assignment, so a list needs quotes.
fn assignments(text: &str) -> Vec<Assignment<'_>> {
    let parts = split_unquoted(text, ',').into_iter().map(str::trim);
    parts
        .filter(|part| !part.is_empty())
        .map(assignment)
        .collect()
}

fn assignment(text: &str) -> Assignment<'_> {
    let Some((left, value)) = text.split_once('=') else {
        return (text, "", "");
    };
    let name = left.trim_end_matches(['+', '-']);
    let operator = &text[name.len()..=left.len()];
    (
        name.trim(),
        operator,
        value.trim().trim_matches(['"', '\'']),
    )
}

fn split_unquoted(text: &str, separator: char) -> Vec<&str> {
    let mut quote = None;
    let ends = |character: char| {
        match quote {
            Some(open) if open == character => quote = None,
            None if "\"'".contains(character) => quote = Some(character),
            _ => {}
        }
        quote.is_none() && character == separator
    };
    text.split(ends).collect()
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

/// Words may be abbreviated.
fn expand(word: &str, known: &[&'static str]) -> &'static str {
    let found = known
        .iter()
        .find(|full| !word.is_empty() && full.starts_with(word));
    found.copied().unwrap_or_default()
}
