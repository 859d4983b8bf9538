//! ISC dhcpd's configuration: statements that end in `;`, or in a block of more statements.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::found::{Found, ipv4};

const MAX_DEPTH: usize = 32;

#[derive(Default)]
struct Statement {
    line: usize,
    words: Vec<String>,
    block: Vec<Statement>,
}

impl Statement {
    /// The words that follow `keywords`, if it starts with them.
    fn after(&self, keywords: &[&str]) -> Option<&[String]> {
        let (start, rest) = self.words.split_at_checked(keywords.len())?;
        let same = |(word, keyword): (&String, &&str)| word.eq_ignore_ascii_case(keyword);
        start.iter().zip(keywords).all(same).then_some(rest)
    }

    fn value(&self, keywords: &[&str]) -> Option<&str> {
        self.after(keywords)?.first().map(String::as_str)
    }

    /// What kind it is, without any value.
    fn kind(&self) -> String {
        let length = 1 + usize::from(self.after(&["option"]).is_some());
        let words = self
            .words
            .iter()
            .take(length)
            .map(|word| word.to_lowercase());
        Vec::from_iter(words).join(" ")
    }
}

/// `files` are all that are being imported.
pub fn read(text: &str, files: &[PathBuf], found: &mut Found) -> Result<()> {
    let mut reader = Reader {
        files,
        found,
        by_address: HashMap::new(),
    };
    reader.scope(&parse(text)?);
    Ok(())
}

fn parse(text: &str) -> Result<Vec<Statement>> {
    let (mut open, mut current) = (vec![Statement::default()], Statement::default());
    let (mut characters, mut line) = (text.chars().peekable(), 1);
    while let Some(character) = characters.next() {
        let mut word = String::new();
        match character {
            '\n' => line += 1,
            '#' => while characters.next_if(|&next| next != '\n').is_some() {},
            '{' => {
                ensure!(
                    open.len() <= MAX_DEPTH,
                    "line {line} is more than {MAX_DEPTH} blocks deep"
                );
                open.push(std::mem::take(&mut current));
            }
            ';' | '}' => {
                let done = match character {
                    ';' => std::mem::take(&mut current),
                    _ if !current.words.is_empty() => bail!("line {} lacks a `;`", current.line),
                    _ => open.pop().unwrap_or_default(),
                };
                let parent = open.last_mut();
                let parent = parent.with_context(|| format!("line {line} has a `}}` too many"))?;
                parent
                    .block
                    .extend((!done.words.is_empty() || character == '}').then_some(done));
            }
            _ if character == ',' || character.is_whitespace() => {}
            '"' => loop {
                match characters.next() {
                    Some('"') => break current.words.push(std::mem::take(&mut word)),
                    Some('\\') => word.extend(characters.next()),
                    Some('\n') | None => bail!("line {line} has a quote that is not closed"),
                    Some(other) => word.push(other),
                }
            },
            _ => {
                word.push(character);
                let inside = |next: &char| !next.is_whitespace() && !"#{};,\"".contains(*next);
                word.extend(std::iter::from_fn(|| characters.next_if(inside)));
                current.words.push(word);
                current.line = line;
            }
        }
    }
    ensure!(
        current.words.is_empty(),
        "line {} lacks a `;`",
        current.line
    );
    let innermost = open.pop().unwrap_or_default();
    ensure!(
        open.is_empty(),
        "the block of line {} is not closed",
        innermost.line
    );
    Ok(innermost.block)
}

struct Reader<'a> {
    files: &'a [PathBuf],
    found: &'a mut Found,
    /// Positions in `found.machines`. A machine has one `host` for each of its ports.
    by_address: HashMap<Ipv4Addr, usize>,
}

impl Reader<'_> {
    fn scope(&mut self, statements: &[Statement]) {
        for statement in statements {
            match &*statement.kind() {
                "host" => self.host(statement),
                "subnet" => self.subnet(statement),
                "" | "group" | "shared-network" | "pool" => self.scope(&statement.block),
                "include" => self.include(statement.value(&["include"]).unwrap_or_default()),
                _ => self.parameter(statement, None),
            }
        }
    }

    fn parameter(&mut self, statement: &Statement, host: Option<&str>) {
        if let Some(router) = statement.value(&["option", "routers"]).and_then(ipv4) {
            self.found.gateways.push(router);
        } else if let Some(domains) = statement.value(&["option", "domain-name"]) {
            let first = domains.split_whitespace().next().map(String::from);
            self.found.domain = self.found.domain.take().or(first);
        } else {
            self.found.ignore(&statement.kind(), host);
        }
    }

    fn include(&mut self, path: &str) {
        let name = Path::new(path).file_name();
        if !self.files.iter().any(|file| file.file_name() == name) {
            let why =
                "is included, and was not read; if it has hosts, name it after the first file";
            let path = crate::text::printable(path, 200);
            self.found.notes.push(format!("{path} {why}"));
        }
    }

    fn subnet(&mut self, statement: &Statement) {
        let is_mtu = |inner: &Statement| inner.value(&["option", "interface-mtu"])?.parse().ok();
        if let Some([address, _, mask]) = statement.after(&["subnet"])
            && let Some(subnet) = ipv4(address).and_then(|at| self.found.subnet(at, Some(mask)))
        {
            subnet.mtu = statement.block.iter().find_map(is_mtu);
        }
        for inner in statement
            .block
            .iter()
            .filter(|inner| is_mtu(inner).is_none())
        {
            self.scope(std::slice::from_ref(inner));
        }
    }

    fn host(&mut self, host: &Statement) {
        let label = host.value(&["host"]).unwrap_or_default();
        let inner = |keywords: &[&str]| host.block.iter().find_map(|one| one.after(keywords));
        let name = inner(&["option", "host-name"]).and_then(<[_]>::first);
        let name = name.map_or(label, String::as_str);
        let address = inner(&["fixed-address"]).map(|addresses| addresses.join(", "));
        let Some(mut machine) = self.found.machine(name, address.as_deref()) else {
            return;
        };
        for statement in &host.block {
            match (&*statement.kind(), &statement.words[..]) {
                ("hardware", [_, _, mac]) => self.found.add_mac(&mut machine, mac),
                ("fixed-address" | "option host-name", _) => {}
                _ => self.parameter(statement, Some(name)),
            }
        }
        let machines = &mut self.found.machines;
        let at = *self
            .by_address
            .entry(machine.address)
            .or_insert(machines.len());
        match machines.get_mut(at) {
            Some(first) if first.name != machine.name => {
                let note = format!(
                    "{label} has the address of {}, and was taken for another port of it",
                    first.name
                );
                first.macs.extend(machine.macs);
                self.found.notes.push(crate::text::printable(&note, 300));
            }
            Some(first) => first.macs.extend(machine.macs),
            None => machines.push(machine),
        }
    }
}
