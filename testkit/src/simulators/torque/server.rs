//! What pbs_server knows, and whom it obeys.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::attributes::Attributes;
use super::jobs::Job;
use super::maui::Maui;

pub const UNAUTHORIZED: &str = "Unauthorized Request";
pub const UNKNOWN_NODE: &str = "Unknown node";
pub const UNKNOWN_QUEUE: &str = "Unknown queue";
pub const BAD_VALUE: &str = "Illegal attribute or resource value";

#[derive(Clone, Default)]
pub struct Node {
    pub np: usize,
    pub properties: Vec<String>,
    pub offline: bool,
    /// Until its MOM next reports.
    pub down: bool,
    pub note: Option<String>,
    /// A new node is offline for this many looks. Then that is cleared, whoever else wanted it.
    pub listings_to_wait: u8,
}

#[derive(Default)]
pub struct Reply {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Reply {
    pub fn printing(stdout: String) -> Self {
        Self {
            stdout,
            ..Self::default()
        }
    }

    pub fn failure(status: i32, message: &str) -> Self {
        Self {
            status,
            stdout: String::new(),
            stderr: format!("{message}\n"),
        }
    }
}

/// A command line, and who gave it.
pub struct Request<'a> {
    pub user: &'a str,
    pub is_manager: bool,
    flags: Vec<(char, &'a str)>,
    pub operands: Vec<&'a str>,
}

impl<'a> Request<'a> {
    /// `known` is as for getopt. `None` if there is another flag.
    fn parse(user: &'a str, words: &[&'a str], known: &str) -> Option<Self> {
        let (mut flags, mut operands) = (Vec::new(), Vec::new());
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            match word.strip_prefix('-') {
                None => operands.push(word),
                Some(letter) => {
                    let takes_value = known.split_once(letter)?.1.starts_with(':');
                    let value = if takes_value { words.next()? } else { "" };
                    flags.push((letter.parse().ok()?, value));
                }
            }
        }
        Some(Self {
            user,
            is_manager: false,
            flags,
            operands,
        })
    }

    pub fn flag(&self, letter: char) -> Option<&'a str> {
        let found = self.flags.iter().find(|flag| flag.0 == letter);
        found.map(|flag| flag.1)
    }

    /// The server that it names.
    fn server(&self, program: &str) -> Option<&'a str> {
        let mut places = self.flag('q').into_iter().chain(self.operands.clone());
        match program {
            "qmgr" => places.next(),
            "pbsnodes" => self.flag('s'),
            _ => places.find_map(|place| Some(place.split_once('@')?.1)),
        }
    }
}

#[derive(Default)]
pub struct Server {
    lab: PathBuf,
    pub name: String,
    port: String,
    running: bool,
    pub has_dns: bool,
    /// Whether each host's MOM runs. Those that do report after every look at the nodes.
    pub moms: BTreeMap<String, bool>,
    pub nodes: BTreeMap<String, Node>,
    /// In the order of their creation.
    pub queues: Vec<(String, Attributes)>,
    pub attributes: Attributes,
    pub jobs: BTreeMap<u32, Job>,
    pub next_job: u32,
    maui: Option<Maui>,
}

/// `HOST` or `HOST:PORT`.
fn host_and_port(server: &str) -> (&str, &str) {
    server.split_once(':').unwrap_or((server, "15001"))
}

impl Server {
    pub fn new(lab: &Path) -> Self {
        let server = fs::read_to_string(lab.join("server_name")).unwrap();
        let (name, port) = host_and_port(server.trim());
        Self {
            lab: lab.into(),
            name: name.into(),
            port: port.into(),
            running: true,
            ..Self::default()
        }
    }

    /// `words` are the user, the program and its arguments.
    pub fn run(&mut self, words: &[&str]) -> Reply {
        let mut reply = Reply::default();
        match words {
            [_, "host.sh", "stop-server"] => self.running = false,
            [_, "host.sh", "start-server"] => reply.status = i32::from(!self.start()),
            [_, "host.sh", "restart-maui"] => {
                self.maui = Maui::start(&self.file("maui/maui.cfg"));
            }
            [_, "diagnose" | "schedctl", flag] => {
                reply = match &mut self.maui {
                    Some(maui) => Reply::printing(maui.command(flag).into()),
                    None => Reply::failure(1, "ERROR:    cannot request service (status)"),
                }
            }
            [user, program, rest @ ..] => reply = self.command(user, program, rest),
            _ => unreachable!("the client always sends both"),
        }
        if let Some(mut maui) = self.maui.take() {
            maui.schedule(self);
            self.maui = Some(maui);
        }
        reply
    }

    fn command(&mut self, user: &str, program: &str, words: &[&str]) -> Reply {
        let known = match program {
            "qmgr" => "ac:",
            "pbsnodes" => "acorN:s:",
            "qsub" => "l:q:",
            "qselect" => "l:q:s:",
            "qstat" => "f",
            "qsig" => "s:",
            "qrun" => "H:",
            _ => "",
        };
        let Some(mut request) = Request::parse(user, words, known) else {
            return Reply::failure(2, &format!("usage: {program}"));
        };
        let ours = (&*self.name, &*self.port);
        let (host, port) = request.server(program).map_or(ours, host_and_port);
        if !self.running || port != self.port || ![ours.0, "localhost"].contains(&host) {
            let message = format!("{program}: cannot connect to server {host} (errno=111)");
            return Reply::failure(1, &message);
        }
        let managers = self.attributes.get("managers");
        request.is_manager = user == "root" && (host == ours.0 || port == "15001")
            || managers.is_some_and(|all| all.contains(&format!("{user}@{host}")));
        match program {
            "qmgr" => self.qmgr(&request),
            "pbsnodes" => self.pbsnodes(&request),
            "qsub" => self.qsub(&request),
            "qselect" => self.qselect(&request),
            _ => self.act_on_jobs(program, &request),
        }
    }

    pub fn file(&self, name: &str) -> String {
        fs::read_to_string(self.lab.join(name)).unwrap()
    }

    pub fn resolves(&self, name: &str) -> bool {
        self.has_dns || (self.file("etc/hosts").split_whitespace()).any(|word| word == name)
    }

    pub fn queue(&self, name: &str) -> Option<&Attributes> {
        let found = self.queues.iter().find(|queue| queue.0 == name);
        found.map(|queue| &queue.1)
    }

    /// Reads its list of nodes. A bad line aborts that, and a name that does not resolve is skipped.
    fn start(&mut self) -> bool {
        let is_word = |word: &String| word.starts_with(|c: char| c.is_ascii_alphabetic());
        let mut nodes = std::mem::take(&mut self.nodes);
        self.running = (nodes.values()).all(|node| node.properties.iter().all(is_word));
        nodes.retain(|name, _| self.resolves(name));
        nodes.values_mut().for_each(|node| node.down = true);
        self.nodes = nodes;
        self.running
    }
}
