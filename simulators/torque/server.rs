//! What pbs_server knows, and what a test can do to it.

use std::collections::{BTreeMap, BTreeSet};

use super::attributes::Attributes;
use super::jobs::Job;

pub const UNAUTHORIZED: &str = "Unauthorized Request";
pub const UNKNOWN_NODE: &str = "Unknown node";
pub const UNKNOWN_QUEUE: &str = "Unknown queue";
pub const BAD_VALUE: &str = "Illegal attribute or resource value";
/// `server_priv/nodes` is read this many bytes at a time.
const LINE_LIMIT: usize = 255;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub np: usize,
    pub gpus: usize,
    pub properties: Vec<String>,
    pub offline: bool,
    /// Until its MOM next reports.
    pub down: bool,
    pub note: Option<String>,
}

#[derive(Debug, Default)]
pub struct Reply {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Reply {
    pub(super) fn printing(stdout: String) -> Self {
        Self {
            stdout,
            ..Self::default()
        }
    }

    pub(super) fn failure(status: i32, message: &str) -> Self {
        Self {
            status,
            stdout: String::new(),
            stderr: format!("{message}\n"),
        }
    }
}

#[derive(Default)]
pub struct Server {
    pub name: String,
    pub running: bool,
    /// Whether it is the commands' default server. If not, they must name it.
    pub local: bool,
    /// Whether the caller is among the `managers`. Anyone may look.
    pub authorized: bool,
    /// Names that the server's host cannot look up.
    pub unresolvable: BTreeSet<String>,
    /// The hosts whose MOM runs. Each reports after every look at the nodes. The server does not
    /// miss one that is taken out of here; see [`Self::lose_mom`].
    pub moms: BTreeSet<String>,
    pub nodes: BTreeMap<String, Node>,
    pub queues: BTreeMap<String, Attributes>,
    pub attributes: Attributes,
    pub jobs: BTreeMap<u32, Job>,
    pub(super) next_job: u32,
    /// The command lines that came through the programs.
    pub history: Vec<String>,
}

impl Server {
    pub(super) fn new() -> Self {
        let defaults = [
            ("acl_hosts", "head"),
            ("log_events", "511"),
            ("mail_from", "adm"),
            ("scheduler_iteration", "600"),
            ("node_check_rate", "150"),
            ("tcp_timeout", "6"),
        ];
        Self {
            name: "head".into(),
            running: true,
            local: true,
            authorized: true,
            attributes: defaults
                .map(|(key, value)| (key.into(), vec![value.into()]))
                .into(),
            ..Self::default()
        }
    }

    pub(super) fn run(&mut self, words: &[&str]) -> Reply {
        let reply = match words {
            ["qmgr", rest @ ..] => self.qmgr(rest),
            ["pbsnodes", rest @ ..] => self.pbsnodes(rest),
            [program, rest @ ..] => self.job_command(program, rest),
            [] => Reply::failure(127, "no command"),
        };
        self.schedule();
        reply
    }

    /// The failure of a command that asks `server`, unless that is us and we run.
    pub(super) fn unreachable(&self, program: &str, server: Option<&str>) -> Option<Reply> {
        let host = server.and_then(|server| server.split(':').next());
        let is_us = host.map_or(self.local, |host| host == self.name);
        let host = host.unwrap_or("localhost");
        let message =
            format!("{program}: cannot connect to server {host} (errno=111) Connection refused");
        (!self.running || !is_us).then(|| Reply::failure(1, &message))
    }

    /// A MOM has been silent for long enough to be missed.
    pub fn lose_mom(&mut self, host: &str) {
        self.moms.remove(host);
        if let Some(node) = self.nodes.get_mut(host) {
            node.down = true;
        }
    }

    pub(super) fn hear_moms(&mut self) {
        for (name, node) in &mut self.nodes {
            node.down &= !self.moms.contains(name);
        }
    }

    /// Starts anew from `server_priv/nodes`. A bad line aborts that, and a name that does not
    /// resolve is skipped.
    pub fn restart(&mut self) {
        let is_word = |word: &String| word.starts_with(|c: char| c.is_ascii_alphabetic());
        self.running = self.nodes.iter().all(|(name, node)| {
            let line = format!("{name} np={} {}\n", node.np, node.properties.join(" "));
            line.len() <= LINE_LIMIT && is_word(name) && node.properties.iter().all(is_word)
        });
        self.nodes
            .retain(|name, _| !self.unresolvable.contains(name));
        self.nodes.values_mut().for_each(|node| node.down = true);
    }
}

/// The flags of a command line with their values, and its operands. Those in `valued` take one.
pub(super) fn options<'a>(words: &[&'a str], valued: &str) -> (Vec<(char, &'a str)>, Vec<&'a str>) {
    let (mut flags, mut operands) = (Vec::new(), Vec::new());
    let mut words = words.iter().copied();
    while let Some(word) = words.next() {
        let Some(letters) = word.strip_prefix('-') else {
            operands.push(word);
            continue;
        };
        for letter in letters.chars() {
            let value = valued.contains(letter).then(|| words.next()).flatten();
            flags.push((letter, value.unwrap_or_default()));
        }
    }
    (flags, operands)
}

pub(super) fn flag<'a>(flags: &[(char, &'a str)], letter: char) -> Option<&'a str> {
    flags
        .iter()
        .find(|flag| flag.0 == letter)
        .map(|flag| flag.1)
}
