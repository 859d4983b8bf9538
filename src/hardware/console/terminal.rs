//! Joins a console to this process's terminal.

use std::io::{self, Read, Write};
use std::thread;

use anyhow::{Result, bail};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::{Receiver, channel};

/// Ctrl-]
const LEAVE: u8 = 0x1d;

/// Until the user leaves.
pub async fn relay(
    mut output: impl AsyncRead + Unpin,
    mut input: impl AsyncWrite + Unpin,
) -> Result<()> {
    let _raw = RawMode::enter();
    let show = async {
        let (mut out, mut buffer) = (io::stdout(), [0; 4096]);
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            out.write_all(&buffer[..count]).and_then(|()| out.flush())?;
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

fn keys() -> Receiver<Vec<u8>> {
    let (tell, typed) = channel(16);
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
            if tell.blocking_send(buffer[..count].to_vec()).is_err() {
                return;
            }
        }
    });
    typed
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
