//! Joins a console to this process's terminal.

use std::io::{self, Read, Write};
use std::thread;

use anyhow::{Result, bail};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::{Receiver, channel};

/// The key that leaves: Ctrl-].
const LEAVE: u8 = 0x1d;
const ESCAPE: u8 = 0x1b;
/// What may follow an escape: cursor, colour and character set controls.
const DRAWING: &[u8] = b"[()78=>DEHMc";

/// Shows `output` and sends the keys to `input`, until the user leaves.
pub async fn relay(
    mut output: impl AsyncRead + Unpin,
    mut input: impl AsyncWrite + Unpin,
) -> Result<()> {
    let _raw = RawMode::enter();
    let show = async {
        let (mut out, mut buffer) = (io::stdout(), [0; 4096]);
        let mut screen = Screen::default();
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            out.write_all(&screen.admit(&buffer[..count]))?;
            out.flush()?;
        }
        bail!("the console was closed at its other end")
    };
    let forward = async {
        let mut typed = keys();
        while let Some(keys) = typed.recv().await {
            let leave = keys.iter().position(|&key| key == LEAVE);
            let _ = input.write_all(&keys[..leave.unwrap_or(keys.len())]).await;
            if leave.is_some() {
                return Ok(());
            }
        }
        // The end of the input does not end the session, so that it can go to a file.
        std::future::pending().await
    };
    tokio::select! {
        ended = show => ended,
        left = forward => left,
    }
}

/// Lets a node draw, as its firmware's menus do, but not send the strings with which it could set
/// the admin's clipboard, title or keys.
#[derive(Default)]
struct Screen {
    escaped: bool,
    last: u8,
}

impl Screen {
    fn admit(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut shown = Vec::new();
        for &byte in bytes {
            if std::mem::replace(&mut self.escaped, byte == ESCAPE) && DRAWING.contains(&byte) {
                shown.push(ESCAPE);
            }
            self.last = match (self.last, byte) {
                (_, ESCAPE) => continue,
                // The same controls, as UTF-8 has them.
                (0xc2, 0x80..=0x9f) => b'?',
                _ => byte,
            };
            shown.push(self.last);
        }
        shown
    }
}

fn keys() -> Receiver<Vec<u8>> {
    let (sender, typed) = channel(16);
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
            if sender.blocking_send(buffer[..count].to_vec()).is_err() {
                return;
            }
        }
    });
    typed
}

/// Keeps the terminal raw, so that every key goes to the node, Ctrl-C too.
struct RawMode(Termios);

impl RawMode {
    /// Makes the input raw, unless it is no terminal.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_may_draw_but_not_set_the_clipboard() {
        let sent = "\x1b[2J\x1b(0é \x1b]52;c;eA==\x07 \x1b\x1b\0P \u{9d}";
        let mut screen = Screen::default();
        let shown = Vec::from_iter(sent.bytes().flat_map(|byte| screen.admit(&[byte])));
        assert_eq!(shown, b"\x1b[2J\x1b(0\xc3\xa9 ]52;c;eA==\x07 \0P \xc2?");
    }
}
