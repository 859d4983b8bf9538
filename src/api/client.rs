//! The CLI's end of the admin socket.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::call::{Call, Request};

const LOST: &str = "the daemon did not answer; is it the same version as this command?";

/// The socket in a state folder, named through a descriptor because a socket's path may have only
/// 107 bytes.
pub struct SocketPath(File);

impl SocketPath {
    pub fn new(state_dir: &Path) -> io::Result<Self> {
        File::open(state_dir).map(Self)
    }

    pub fn get(&self) -> PathBuf {
        format!("/proc/self/fd/{}/admin.sock", self.0.as_raw_fd()).into()
    }
}

/// Sends a request to the daemon, and waits for its reply.
pub fn ask<C: Call>(state_dir: &Path, call: C) -> Result<C::Reply> {
    answer(BufReader::new(send(state_dir, &call.into())?))
}

/// Like [`ask`], but also returns the socket, for what follows the reply.
pub fn ask_and_stay<C: Call>(state_dir: &Path, call: C) -> Result<(C::Reply, UnixStream)> {
    let stream = send(state_dir, &call.into())?;
    Ok((answer(&stream)?, stream))
}

fn answer<T: DeserializeOwned>(stream: impl Read) -> Result<T> {
    let mut json = serde_json::Deserializer::from_reader(stream);
    let answer = Result::<T, String>::deserialize(&mut json).context(LOST)?;
    answer.map_err(anyhow::Error::msg)
}

fn send(state_dir: &Path, request: &Request) -> Result<UnixStream> {
    let state = state_dir.display();
    let connected = SocketPath::new(state_dir).and_then(|path| UnixStream::connect(path.get()));
    let mut stream = connected.map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => {
            anyhow!("only the owner and the group of {state} may talk to the daemon; try sudo")
        }
        _ => anyhow!(
            "no daemon is running on {state}; start `provision serve`, or name its folder with --state"
        ),
    })?;
    let line = serde_json::to_string(request)? + "\n";
    stream.write_all(line.as_bytes()).context(LOST)?;
    Ok(stream)
}
