//! `console`, with the real ipmitool and telnet. The module's command line is a mock.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use testkit::head::Head;
use testkit::simulators::ipmi::{PASSWORD, USER};
use testkit::{Background, eventually};

use super::commands::{bmc, has, serving, site};

pub struct Session<'a> {
    head: &'a Head,
    process: Background,
}

impl<'a> Session<'a> {
    pub fn start(head: &'a Head, mut command: Command) -> Self {
        let screen = File::create(head.path("screen")).unwrap();
        command
            .stdin(Stdio::piped())
            .stdout(screen.try_clone().unwrap())
            .stderr(screen);
        let process = head.network.run(|| Background::start(&mut command));
        Self { head, process }
    }

    pub fn shows(&mut self, text: &str) -> String {
        eventually(&format!("the console shows {text}"), || {
            let ended = self.process.0.try_wait().unwrap().is_some();
            let screen = fs::read_to_string(self.head.path("screen")).unwrap();
            assert!(screen.contains(text) || !ended, "{screen}");
            screen.contains(text).then_some(screen)
        })
    }

    pub fn press(&mut self, keys: &str) {
        self.process
            .0
            .stdin
            .as_ref()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
    }

    pub fn leave(mut self) {
        self.press("\x1d");
        assert!(self.process.0.wait().unwrap().success());
    }
}

pub fn accept(listener: &TcpListener) -> TcpStream {
    listener.set_nonblocking(true).unwrap();
    let (stream, _) = eventually("a client connects", || listener.accept().ok());
    stream
        .set_read_timeout(Some(std::time::Duration::from_secs(90)))
        .unwrap();
    stream
}

/// The printable part of the next line.
pub fn line(stream: &mut TcpStream) -> String {
    let (mut line, mut byte) = (String::new(), [0]);
    loop {
        stream.read_exact(&mut byte).unwrap();
        match byte[0] {
            b'\r' | b'\n' if !line.is_empty() => return line,
            byte @ b' '..=b'~' => line.push(byte.into()),
            _ => {}
        }
    }
}

fn with_console(keys: &str) -> Head {
    let console = format!("credentials: module, console: {{credentials: bmc, {keys}}}");
    serving(&site().replace("credentials: module", &console))
}

#[test]
fn serial_over_lan_carries_both_ways() {
    let head = serving(&site());
    let serial = head
        .network
        .run(|| TcpListener::bind("127.0.0.1:6231").unwrap());
    let _bmc = bmc(&head, 6231);
    let mut session = Session::start(&head, head.command("console n01"));
    session.shows("Attached");
    let mut serial = accept(&serial);
    session.press("root\r");
    assert_eq!(line(&mut serial), "root");
    serial.write_all(b"n01 says hello").unwrap();
    session.shows("n01 says hello");
    session.leave();
}

#[test]
fn telnet_signs_in_to_the_module_and_the_node_gets_no_password() {
    let head = with_console("protocol: telnet");
    let listener = head
        .network
        .run(|| TcpListener::bind("127.0.0.1:23").unwrap());
    let mut session = Session::start(&head, head.command("console b07"));
    let mut module = accept(&listener);
    for (prompt, answer) in [
        ("username: ", USER),
        ("\r\npassword: ", PASSWORD),
        ("\r\nsystem> ", "console -o -T system:blade[7]"),
    ] {
        module.write_all(prompt.as_bytes()).unwrap();
        assert_eq!(line(&mut module), answer);
    }
    module.write_all(b"\r\nb07 Password: ").unwrap();
    assert!(!session.shows("b07 Password:").contains(PASSWORD));
    session.press("typed\r");
    assert_eq!(line(&mut module), "typed");
    session.leave();
}

#[test]
fn ssh_is_given_the_password_on_its_terminal_alone() {
    let head = with_console("port: 2222");
    let ssh = r#"#!/bin/sh
printf "Password: " >/dev/tty; read -r password </dev/tty
printf "system> "; read -r command
echo "${#password} bytes, $command, $* $(env | grep -c MARKER-) end"; read -r _
"#;
    head.write("bin/ssh", ssh);
    fs::set_permissions(head.path("bin/ssh"), Permissions::from_mode(0o755)).unwrap();
    let mut command = head.command("console b02");
    command.env(
        "PATH",
        format!("{}:/usr/bin:/bin", head.path("bin").display()),
    );
    let mut session = Session::start(&head, command);
    let screen = session.shows(" end");
    has(
        &screen,
        &format!("{} bytes, console -o -T system:blade[2]", PASSWORD.len()),
    );
    has(&screen, &format!("-l {USER} -p 2222 127.0.0.1 0 end"));
    assert!(!screen.contains(PASSWORD));
    session.leave();
}

#[test]
fn a_console_that_cannot_be_had_says_why() {
    let head = serving(&site());
    has(&head.messages("console n02", 1), "it has no `manager`");
    has(&head.messages("console b[01-02]", 1), "2 nodes; name one");
    has(
        &head.messages("console b01", 1),
        "console: {credentials: NAME}",
    );
    has(
        &with_console("").messages("console b01", 1),
        "Connection refused",
    );
}
