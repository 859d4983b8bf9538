//! Runs a console's client on a terminal of its own, which is the only place where ssh and telnet
//! take a password.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::{Child, Command};
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::openpty;
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};

use super::login::{Login, Next};

/// Ctrl-]
const LEAVE: u8 = 0x1d;

enum Event {
    Printed(Vec<u8>),
    Ended,
    Left,
}

/// `program`, such that its standard input becomes its controlling terminal.
pub fn command(program: &str) -> Command {
    let mut command = Command::new("setsid");
    command.args(["--ctty", program]);
    command
}

pub fn relay(
    mut command: Command,
    mut login: Login,
    patience: Duration,
    attached: impl FnOnce(),
) -> Result<()> {
    let pty = openpty(None, None)?;
    // Only so does the client get a hang-up if we are killed.
    fcntl(&pty.master, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    command
        .stdin(pty.slave.try_clone()?)
        .stdout(pty.slave.try_clone()?)
        .stderr(pty.slave);
    let _client = Client(command.spawn().context("cannot run setsid")?);
    drop(command);
    let mut line = File::from(pty.master);
    let (tell, events) = sync_channel(16);
    listen(line.try_clone()?, tell.clone());

    let deadline = Instant::now() + patience;
    let early = loop {
        match events.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Event::Printed(bytes)) => match login.hear(&bytes)? {
                Next::Listen => {}
                Next::Answer(answer) => line.write_all(answer.as_bytes())?,
                Next::Attach(answer, early) => {
                    line.write_all(answer.as_bytes())?;
                    break early;
                }
            },
            Err(RecvTimeoutError::Timeout) => {
                bail!("no console after {patience:?}: {}", login.last_words())
            }
            _ => bail!("cannot sign in to its manager: {}", login.last_words()),
        }
    };

    attached();
    let _raw = RawMode::enter();
    forward_keys(line, tell);
    let mut out = io::stdout().lock();
    for event in [Event::Printed(early)].into_iter().chain(events) {
        match event {
            Event::Printed(bytes) => out.write_all(&bytes).and_then(|()| out.flush())?,
            Event::Left => return Ok(()),
            Event::Ended => break,
        }
    }
    bail!("its manager closed the console")
}

fn listen(mut line: File, tell: SyncSender<Event>) {
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = line.read(&mut buffer) {
            tell.send(Event::Printed(buffer[..count].to_vec()))?;
        }
        tell.send(Event::Ended)
    });
}

/// The end of the input does not end the session, so that a console can be logged.
fn forward_keys(mut line: File, tell: SyncSender<Event>) {
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
            let leave = buffer[..count].iter().position(|&key| key == LEAVE);
            let _ = line.write_all(&buffer[..leave.unwrap_or(count)]);
            if leave.is_some() {
                return drop(tell.send(Event::Left));
            }
        }
    });
}

struct Client(Child);

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Every key goes to the node, Ctrl-C too.
struct RawMode(Termios);

impl RawMode {
    /// `None` if the input is no terminal.
    fn enter() -> Option<Self> {
        let before = tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &raw).ok()?;
        Some(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
    }
}
