//! `qmgr`, for one directive. Without `-a` it exits 0 whatever the server answers.

use super::attributes::{
    Attributes, Names, QUEUE, SERVER, UNDEFINED, directives, edit_list, is_on, value,
};
use super::server::{
    BAD_VALUE, Node, Reply, Request, Server, UNAUTHORIZED, UNKNOWN_NODE, UNKNOWN_QUEUE,
};

const SYNTAX: &str = "Syntax error";

/// Name, operator and value. `unset` has only a name.
type Assignment<'a> = (&'a str, &'a str, &'a str);
type Outcome = Result<(), &'static str>;

impl Server {
    pub fn qmgr(&mut self, request: &Request) -> Reply {
        let (verb, rest) = first_word(request.flag('c').unwrap_or_default());
        let (object, rest) = first_word(rest);
        let (names, rest) = match (verb, object) {
            ("print", "server") => return Reply::printing(self.print(request)),
            ("list", "server") => return Reply::printing(self.list()),
            (_, "server") => ("", rest),
            _ => first_word(rest),
        };
        let changes = assignments(rest);
        let malformed = |change: &Assignment| change.1.is_empty() != (verb == "unset");
        for name in names.split(',') {
            let outcome = match (verb, object) {
                _ if changes.iter().any(malformed) => Err(SYNTAX),
                _ if !request.is_manager => Err(UNAUTHORIZED),
                ("create" | "set" | "delete", "node") => self.change_node(verb, name, &changes),
                ("create" | "set" | "unset" | "delete", "queue") => {
                    self.change_queue(verb, name, &changes)
                }
                ("set" | "unset", "server") => self.change_server(&changes),
                _ => Err(SYNTAX),
            };
            if let Err(why) = outcome {
                let status = request.flag('a').map_or(0, |_| 2);
                return Reply::failure(status, &format!("qmgr obj={name} svr=default: {why}"));
            }
        }
        Reply::default()
    }

    fn change_server(&mut self, changes: &[Assignment]) -> Outcome {
        let new = edited(self.attributes.clone(), &SERVER, changes)?;
        if value(&new, "default_queue").is_some_and(|name| self.queue(name).is_none()) {
            return Err(UNKNOWN_QUEUE);
        }
        self.attributes = new;
        Ok(())
    }

    fn change_queue(&mut self, verb: &str, name: &str, changes: &[Assignment]) -> Outcome {
        let position = self.queues.iter().position(|queue| queue.0 == name);
        match (verb, position) {
            ("create", Some(_)) => return Err("Queue already exists"),
            ("create", None) => {
                let new = complete(edited(Attributes::new(), &QUEUE, changes)?)?;
                self.queues.push((name.into(), new));
            }
            (_, None) => return Err(UNKNOWN_QUEUE),
            ("delete", _) if self.jobs.values().any(|job| job.queue == name) => {
                return Err("Cannot delete busy queue");
            }
            ("delete", Some(position)) => drop(self.queues.remove(position)),
            (_, Some(position)) => {
                let queue = &mut self.queues[position].1;
                *queue = complete(edited(queue.clone(), &QUEUE, changes)?)?;
            }
        }
        Ok(())
    }

    fn change_node(&mut self, verb: &str, name: &str, changes: &[Assignment]) -> Outcome {
        let mut node = match (verb, self.nodes.get(name).cloned()) {
            ("create", Some(_)) => return Err("Node name already exists"),
            ("create", None) if self.resolves(name) => Node {
                np: 1,
                down: true,
                offline: true,
                listings_to_wait: 2,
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
                ("properties", operator, list) => edit_list(&mut node.properties, operator, list),
                _ => return Err(UNDEFINED),
            }
        }
        self.nodes.insert(name.to_owned(), node);
        Ok(())
    }

    fn print(&self, request: &Request) -> String {
        let mut text = String::new();
        for (name, mut attributes) in self.queues.clone() {
            attributes.retain(|key, _| request.is_manager || !key.ends_with(".neednodes"));
            text += &format!("#\n# Create and define queue {name}\n#\ncreate queue {name}\n");
            text += &directives(&format!("queue {name}"), &attributes);
        }
        text + &directives("server", &self.attributes)
    }

    fn list(&self) -> String {
        let line = |(key, values): (_, &Vec<_>)| format!("\t{key} = {}\n", values.join(","));
        let lines = String::from_iter(self.attributes.iter().map(line));
        format!("Server {}\n{lines}", self.name)
    }
}

fn edited(
    mut attributes: Attributes,
    names: &Names,
    changes: &[Assignment],
) -> Result<Attributes, &'static str> {
    for &(name, operator, value) in changes {
        match operator {
            "" => drop(attributes.remove(&names.spelling(name)?)),
            _ => names.set(&mut attributes, name, operator, value)?,
        }
    }
    Ok(attributes)
}

fn complete(queue: Attributes) -> Result<Attributes, &'static str> {
    match is_on(&queue, "enabled") && !queue.contains_key("queue_type") {
        true => Err("Cannot enable queue, incomplete definition"),
        false => Ok(queue),
    }
}

/// A comma ends an assignment, so a list needs quotes.
fn assignments(text: &str) -> Vec<Assignment<'_>> {
    let mut quoted = false;
    let ends = |character| {
        quoted ^= character == '"';
        !quoted && character == ','
    };
    let parts = text.split(ends).map(str::trim);
    Vec::from_iter(parts.filter(|part| !part.is_empty()).map(assignment))
}

fn assignment(text: &str) -> Assignment<'_> {
    let Some((left, value)) = text.split_once('=') else {
        return (text, "", "");
    };
    let name = left.trim_end_matches(['+', '-']);
    let operator = &text[name.len()..=left.len()];
    (name.trim(), operator, value.trim().trim_matches('"'))
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim().split_once(' ').unwrap_or((text.trim(), ""))
}
