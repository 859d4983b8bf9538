//! ISC dhcpd's configuration: statements that end in `;`, or in a block of more statements.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::parsed::{Parsed, ParsedNode, ipv4};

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

    fn label(&self) -> &str {
        self.words.get(1).map_or("", String::as_str)
    }

    /// Whether a host is in its block, at any depth, or its words run on into one.
    fn hides_host(&self) -> bool {
        let is_part = |inner: &Self| ["host", "fixed-address"].contains(&&*inner.kind());
        (self.block.iter()).any(|inner| is_part(inner) || inner.hides_host())
    }

    fn is_or_hides_host(&self) -> bool {
        self.kind() == "host" || self.hides_host()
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

/// The `host` statements of all files. In dhcpd.leases, a later one may replace or delete an earlier.
#[derive(Default)]
pub struct Hosts {
    all: Vec<Statement>,
    /// By label, the position in `all` before which its statements no longer count.
    replaced: HashMap<String, usize>,
}

impl Hosts {
    /// Reads one file's text. `files` are all that are being imported.
    pub fn read(&mut self, text: &str, files: &[PathBuf], parsed: &mut Parsed) -> Result<()> {
        let mut reader = Reader {
            files,
            parsed,
            hosts: self,
        };
        reader.scope(parse(text)?);
        Ok(())
    }

    fn push(&mut self, host: Statement) {
        let has = |keyword| host.block.iter().any(|inner| inner.kind() == keyword);
        if has("dynamic") || has("deleted") {
            self.replaced
                .insert(host.label().to_owned(), self.all.len());
        }
        if !has("deleted") {
            self.all.push(host);
        }
    }

    /// Turns the hosts into nodes. A machine has one `host` for each of its ports.
    pub fn add_to(self, parsed: &mut Parsed) {
        let mut by_address = HashMap::new();
        for (position, host) in self.all.iter().enumerate() {
            if self
                .replaced
                .get(host.label())
                .is_some_and(|&from| position < from)
            {
                continue;
            }
            let Some(machine) = machine(host, parsed) else {
                continue;
            };
            let identity = (machine.address, without_port(&machine.name));
            let at = *by_address.entry(identity).or_insert(parsed.machines.len());
            let Some(first) = parsed.machines.get_mut(at) else {
                parsed.machines.push(machine);
                continue;
            };
            first.macs.extend(machine.macs);
            if first.name != machine.name {
                let (label, first) = (host.label(), first.name.clone());
                parsed.note(format!(
                    "{label} has the address of {first}, and was taken for another port of it"
                ));
            }
        }
    }
}

/// A host's name without its port: `n01` of `n01-eth1`. Hosts that differ in more are two machines,
/// even with one address.
fn without_port(name: &str) -> String {
    const PORTS: [&str; 8] = ["eth", "en", "em", "ib", "nic", "port", "bond", "pxe"];
    let short = name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    let is_port = |suffix: &str| PORTS.iter().any(|port| suffix.starts_with(port));
    match short.rsplit_once(['-', '_']) {
        Some((stem, suffix)) if is_port(suffix) => stem.to_owned(),
        _ => short,
    }
}

fn parse(text: &str) -> Result<Vec<Statement>> {
    let (mut open, mut current) = (vec![Statement::default()], Statement::default());
    let (mut characters, mut line) = (text.chars().peekable(), 1);
    while let Some(character) = characters.next() {
        let mut word = String::new();
        match character {
            '\n' => line += 1,
            '#' => while characters.next_if(|&next| next != '\n').is_some() {},
            // `option NAME code 150 = { ip-address };` opens no block.
            '{' | '}'
                if current
                    .after(&["option", current.label(), "code"])
                    .is_some() => {}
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
    parsed: &'a mut Parsed,
    hosts: &'a mut Hosts,
}

impl Reader<'_> {
    fn scope(&mut self, statements: Vec<Statement>) {
        for statement in statements {
            match &*statement.kind() {
                "host" => {
                    if statement.block.iter().any(Statement::is_or_hides_host) {
                        let why = "a host inside this one is left out; look for a misplaced `}`";
                        self.parsed.lose(&format!("line {}", statement.line), why);
                    }
                    self.hosts.push(statement);
                }
                "fixed-address" => self.parsed.lose(
                    &format!("line {}", statement.line),
                    "this address is in no `host`, and is left out; look for a missing `{` or `;` before it",
                ),
                "subnet" => self.subnet(statement),
                "" | "group" | "shared-network" | "pool" => self.scope(statement.block),
                kind if statement.hides_host() => self.parsed.lose(
                    &format!("line {}", statement.line),
                    format!(
                        "a host in this `{kind}` is left out; look for a missing `;` before it"
                    ),
                ),
                "include" => self.include(statement.label()),
                _ => parameter(&statement, None, self.parsed),
            }
        }
    }

    fn include(&mut self, path: &str) {
        let name = Path::new(path).file_name();
        if !self.files.iter().any(|file| file.file_name() == name) {
            let why =
                "is included, and was not read; if it has hosts, name it after the first file";
            self.parsed.note(format!("{path} {why}"));
        }
    }

    fn subnet(&mut self, mut statement: Statement) {
        let place = format!("line {}", statement.line);
        let subnet = match statement.after(&["subnet"]) {
            Some([address, _, mask]) => ipv4(address).zip(Some(mask)),
            _ => None,
        };
        if subnet.is_none() {
            self.parsed
                .lose(&place, "this is not `subnet ADDRESS netmask MASK`");
        }
        let subnet = subnet.and_then(|(at, mask)| self.parsed.subnet(&place, at, Some(mask)));
        statement.block.retain(|inner| {
            let mtu = subnet.zip(inner.value(&["option", "interface-mtu"]));
            mtu.map(|(subnet, mtu)| self.parsed.set_mtu(&place, subnet, mtu))
                .is_none()
        });
        self.scope(statement.block);
    }
}

fn parameter(statement: &Statement, host: Option<&str>, parsed: &mut Parsed) {
    let domains = statement.value(&["option", "domain-name"]);
    if let Some(router) = statement.value(&["option", "routers"]) {
        parsed.add_gateway(&format!("line {}", statement.line), router);
    } else if let Some(domain) = domains.and_then(|all| all.split_whitespace().next()) {
        parsed.set_domain(domain);
    } else {
        parsed.ignore(&statement.kind(), host);
    }
}

fn machine(host: &Statement, parsed: &mut Parsed) -> Option<ParsedNode> {
    let inner = |keywords: &[&str]| host.block.iter().rev().find_map(|one| one.after(keywords));
    let name = inner(&["option", "host-name"]).and_then(<[_]>::first);
    let name = name.map_or(host.label(), String::as_str);
    let address = inner(&["fixed-address"]).map(|addresses| addresses.join(", "));
    let mut machine = parsed.machine(name, address.as_deref())?;
    for statement in &host.block {
        match (&*statement.kind(), &statement.words[..]) {
            ("hardware", [_, _, mac]) => parsed.add_mac(&mut machine, mac),
            // An InfiniBand port has no other mark.
            ("option dhcp-client-identifier" | "uid", [.., id]) if id.split(':').count() == 20 => {
                parsed.add_mac(&mut machine, id)
            }
            ("fixed-address" | "option host-name" | "dynamic", _) => {}
            _ => parameter(statement, Some(name), parsed),
        }
    }
    Some(machine)
}
