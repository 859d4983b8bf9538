//! `provision adopt`

use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::task::block_in_place;

use super::Paths;
use super::outcome::{agreed, report_outcome, report_refusals};
use crate::api::{Outcome, ask, call};
use crate::nodeset::fold;
use crate::text::{counted, printable};
use crate::trust::KeyPair;

const AT_ONCE: usize = 32;
/// The time for one node, in which its checks run too.
const TIME_LIMIT: Duration = Duration::from_secs(600);
const OUTPUT_LIMIT: u64 = 256 << 10;
/// How the script starts each line that is for us, since a login may print anything.
const MARK: &str = "provision-adopt ";

#[derive(Args)]
pub struct Adopt {
    /// The nodes, such as n[01-16] or @rack:1
    nodes: String,
    /// Who to log in as; any other than root needs sudo without a password
    #[arg(long, default_value = "root")]
    user: String,
    /// Also keep the files, mounts, services and kernel settings as their profile declares them
    #[arg(long)]
    configure: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Adopt {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let nodes = self.nodes.clone();
        let propose = call::ProposeAdoption { nodes };
        let proposed = ask(&paths.state, propose)?;
        report_refusals(&proposed.refused);
        if proposed.done.is_empty() {
            return Ok(ExitCode::FAILURE);
        }
        let more = match self.configure {
            true => "then APPLY what their profile declares",
            false => "nothing else changes",
        };
        let names = fold(proposed.done.iter().map(String::as_str));
        eprintln!("{names}: add a key and the agent that reports in, over SSH; {more}");
        let question = format!("Adopt {}?", counted(proposed.done.len(), "node"));
        if !self.yes && !agreed(&question)? {
            bail!("nothing was adopted; answer `y`, or add --yes");
        }
        let each = stream::iter(proposed.done).map(|node| async {
            let result = self.adopt(paths, &node).await;
            (node, result)
        });
        let results = each.buffer_unordered(AT_ONCE).collect::<Vec<_>>();
        let mut outcome = Outcome::default();
        for (node, result) in tokio::runtime::Runtime::new()?.block_on(results) {
            match result {
                Ok(what) => outcome.done.push((node, what)),
                Err(why) => outcome.refused.push((node, format!("{why:#}"))),
            }
        }
        let code = report_outcome(&outcome);
        Ok(match proposed.refused.is_empty() {
            true => code,
            false => ExitCode::FAILURE,
        })
    }

    async fn adopt(&self, paths: &Paths, name: &str) -> Result<String> {
        let (node, configure) = (name.to_owned(), self.configure);
        let invite = call::Invite { node, configure };
        let script: String = block_in_place(|| ask(&paths.state, invite))?;
        let printed = tokio::time::timeout(TIME_LIMIT, self.run_on(name, &script)).await;
        let printed = printed.context("it did not finish in 10 minutes")??;
        let (node, host_keys) = (name.to_owned(), host_keys(&printed));
        let keep = call::KeepHostKeys { node, host_keys };
        block_in_place(|| ask(&paths.state, keep))?;
        let notes = fields(&printed, "note").map(|note| printable(note, 200));
        Ok(Vec::from_iter(["adopted".to_owned()].into_iter().chain(notes)).join("; "))
    }

    /// Runs the script over SSH, and returns what it printed. It goes to standard input, so that no
    /// process has the key in its arguments.
    async fn run_on(&self, node: &str, script: &str) -> Result<String> {
        let mut ssh = Command::new("ssh");
        ssh.args(["-Tax", "-oBatchMode=yes", "-oConnectTimeout=20"]);
        ssh.args(["-l", &self.user, "--", node]);
        ssh.arg(if self.user == "root" {
            "sh"
        } else {
            "sudo -n sh"
        });
        (ssh.stdin(Stdio::piped()).stdout(Stdio::piped())).stderr(Stdio::piped());
        let mut ssh = ssh.kill_on_drop(true).spawn().context("cannot run ssh")?;
        let (input, output, errors) = (ssh.stdin.take(), ssh.stdout.take(), ssh.stderr.take());
        // If it is not read, ssh says why.
        let send = async { input?.write_all(script.as_bytes()).await.ok() };
        let (_, printed, errors) = tokio::join!(send, read(output), read(errors));
        if ssh.wait().await?.success() && fields(&printed, "done").next().is_some() {
            return Ok(printed);
        }
        let last = errors.lines().rfind(|line| !line.trim().is_empty());
        let why = last.map_or("its login shell did not run the script".into(), |line| {
            // So that nodes with one fault share a line.
            printable(&line.replace(&format!(" {node} "), " NODE "), 400)
        });
        bail!(why)
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let _ = pipe.take(OUTPUT_LIMIT).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn fields<'a>(printed: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = printed.lines();
    lines.filter_map(move |line| Some(line.strip_prefix(MARK)?.strip_prefix(name)?.trim()))
}

/// The host keys that the script printed. Each is `PUBLIC|PRIVATE`, with a bar for each newline of
/// the latter.
fn host_keys(printed: &str) -> Vec<KeyPair> {
    let pair = |line: &str| {
        let (public, private) = line.split_once('|')?;
        Some(KeyPair {
            public: public.into(),
            private: private.replace('|', "\n"),
        })
    };
    fields(printed, "host-key").filter_map(pair).collect()
}
