//! A management module as it is delivered: telnet, one account, and SNMP off. It knows only the
//! commands that set a module up, in the forms that xCAT sends where xCAT has one.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use async_snmp::PrivProtocol;
use parking_lot::Mutex;

use super::agent::Access;
use super::{Chassis, Module};

const TARGET: &str = "system:mm[2]";
const IAC: u8 = 255;

type Options = HashMap<String, String>;

/// Answers until it is dropped, in the caller's network namespace, which must have its addresses.
pub struct NewModule(Arc<Mutex<State>>);

struct State {
    listener: TcpListener,
    address: Ipv4Addr,
    /// Each as the options that it was given.
    users: [Options; 12],
    snmp: Options,
    network: Options,
    agent: Option<Module>,
    refused_logins: u32,
}

impl NewModule {
    pub fn start(address: Ipv4Addr) -> Self {
        let mut users = <[Options; 12]>::default();
        users[0] = options("-n USERID -p PASSW0RD");
        let state = Arc::new(Mutex::new(State {
            listener: listen(address),
            address,
            users,
            snmp: options("-c1 public -c1i1 0.0.0.0 -c2 -c3"),
            network: Options::new(),
            agent: None,
            refused_logins: 0,
        }));
        let weak = Arc::downgrade(&state);
        thread::spawn(move || {
            while let Some(caller) = weak.upgrade().map(|state| state.lock().listener.accept()) {
                let state = weak.clone();
                match caller {
                    Ok((stream, _)) => drop(thread::spawn(move || converse(&state, stream))),
                    Err(_) => thread::sleep(Duration::from_millis(20)),
                }
            }
        });
        Self(state)
    }

    /// Each account's name and password.
    pub fn logins(&self) -> Vec<String> {
        let login = |user: &Options| Some(format!("{} {}", user.get("-n")?, user["-p"]));
        self.0.lock().users.iter().filter_map(login).collect()
    }

    /// What `ifconfig` was given for an option such as `-s`.
    pub fn network(&self, option: &str) -> String {
        self.0.lock().network[option].clone()
    }

    pub fn communities(&self) -> Vec<String> {
        self.0.lock().communities().collect()
    }

    /// As an admin who types `snmp` with these options.
    pub fn set_snmp(&self, words: &str) {
        self.0.lock().snmp.extend(options(words));
    }

    pub fn refused_logins(&self) -> u32 {
        self.0.lock().refused_logins
    }
}

fn listen(address: Ipv4Addr) -> TcpListener {
    let listener = TcpListener::bind((address, 23)).unwrap();
    listener.set_nonblocking(true).unwrap();
    listener
}

fn options(words: &str) -> Options {
    let mut words = words.split(' ').peekable();
    let mut options = Options::new();
    while let Some(name) = words.next() {
        let value = words.next_if(|word| !word.starts_with('-'));
        options.insert(name.into(), value.unwrap_or_default().into());
    }
    options
}

fn prompt(stream: &mut TcpStream, text: &str) -> io::Result<String> {
    write!(stream, "\r\n{text} ")?;
    let (mut line, mut byte) = (String::new(), [0]);
    loop {
        stream.read_exact(&mut byte)?;
        match byte[0] {
            IAC => stream.read_exact(&mut [0; 2])?,
            b'\r' | b'\n' if !line.is_empty() => return Ok(line),
            byte @ b' '..=b'~' => line.push(byte.into()),
            _ => {}
        }
    }
}

fn converse(state: &Weak<Mutex<State>>, mut stream: TcpStream) -> Option<()> {
    let user = loop {
        let name = prompt(&mut stream, "username:").ok()?;
        let password = prompt(&mut stream, "password:").ok()?;
        let state = state.upgrade()?;
        let mut state = state.lock();
        let is_it = |user: &Options| user.get("-n") == Some(&name) && user["-p"] == password;
        match state.users.iter().position(is_it) {
            Some(user) => break user,
            None => state.refused_logins += 1,
        }
    };
    loop {
        let command = prompt(&mut stream, "system>").ok()?;
        if let Some(blade) = command.strip_prefix("console -o -T system:") {
            loop {
                prompt(&mut stream, &format!("{blade} login:")).ok()?;
            }
        }
        let answer = state.upgrade()?.lock().obey(user, &command)?;
        write!(stream, "\r\n{}", answer.replace('\n', "\r\n")).ok()?;
    }
}

impl State {
    /// `None` hangs up.
    fn obey(&mut self, caller: usize, command: &str) -> Option<String> {
        let (verb, rest) = command.split_once(' ').unwrap_or((command, ""));
        let mut given = options(rest);
        let is_ours = given.remove("-T").is_some_and(|target| target == TARGET);
        let number = (1..=12).find(|number| given.remove(&format!("-{number}")).is_some());
        let answer = match (verb, number) {
            ("list", _) => return Some("system\n\tmm[1]  standby\n\tmm[2]  primary".into()),
            _ if !is_ours => "Error: The target must be the primary management module",
            ("users", None) => {
                let line = |(user, number): (&Options, u8)| {
                    format!(
                        "{number}. {}\n",
                        user.get("-n").map_or("<not used>", |name| name)
                    )
                };
                return Some(self.users.iter().zip(1..).map(line).collect());
            }
            ("users", Some(number)) => self.change_user(caller, number - 1, given),
            ("snmp", _) if given.is_empty() => {
                let agent = match self.snmp.contains_key("-a") {
                    true => "-a Enabled\n",
                    false => "-a Disabled\n",
                };
                let communities = self.snmp.iter().filter(|it| it.0.starts_with("-c"));
                let lines = communities.map(|(option, value)| format!("{option} {value}\n"));
                return Some(agent.to_owned() + &String::from_iter(lines));
            }
            ("snmp", _) => {
                self.snmp.extend(given);
                "OK"
            }
            ("ifconfig", _) => {
                self.network = given;
                "These configuration changes will become active after the next reset of the MM."
            }
            ("reset", _) => {
                self.address = self.network.get("-i")?.parse().ok()?;
                self.listener = listen(self.address);
                self.restart_snmp();
                return None;
            }
            _ => "Error: Command not recognized",
        };
        self.restart_snmp();
        Some(answer.into())
    }

    fn change_user(&mut self, caller: usize, position: usize, given: Options) -> &'static str {
        let user = &mut self.users[position];
        match given.get("-p") {
            _ if given.contains_key("-clear") => user.clear(),
            Some(new) if !new.contains(|c: char| c.is_ascii_digit()) => {
                return "Error: The password must contain a character that is not a letter";
            }
            Some(_) if position == caller && given.get("-op") != user.get("-p") => {
                return "Error: The old password is not correct";
            }
            _ => user.extend(given),
        }
        "OK"
    }

    fn communities(&self) -> impl Iterator<Item = String> {
        let names = ["-c1", "-c2", "-c3"].map(|option| self.snmp[option].clone());
        names.into_iter().filter(|name| !name.is_empty())
    }

    fn restart_snmp(&mut self) {
        let is_on = |agent| self.snmp.contains_key(agent);
        let user = |user: &Options| {
            let cipher = match user.get("-pp").filter(|_| is_on("-a3"))?.as_str() {
                "aes" => PrivProtocol::Aes128,
                _ => PrivProtocol::Des,
            };
            Some((
                user["-n"].clone(),
                user["-p"].clone(),
                cipher,
                user.get("-ppw")?.clone(),
            ))
        };
        let access = Access {
            communities: self.communities().filter(|_| is_on("-a")).collect(),
            users: self.users.iter().filter_map(user).collect(),
        };
        self.agent = None;
        if !access.communities.is_empty() || !access.users.is_empty() {
            let address = std::net::SocketAddr::from((self.address, 161));
            // A child that another thread is starting may hold the last agent's socket for a moment.
            for _ in (0..500).take_while(|_| std::net::UdpSocket::bind(address).is_err()) {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            self.agent = Some(Module::with_access(address, Chassis::full(1), access));
        }
    }
}
