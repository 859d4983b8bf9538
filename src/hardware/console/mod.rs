//! A node's serial console: IPMI's Serial over LAN, or a management module's command line.

mod lines;
mod login;
mod recorder;
mod session;
mod terminal;

use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use login::Login;
pub use recorder::{Recorder, Viewer};
use serde::{Deserialize, Serialize};
pub use session::Session;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::ipmi::{IPMI_PORT, Ipmitool, explain};
use super::keyring::{Account, Keyring, LastGood, NotLetIn, candidates, login};
use super::machine::slot_of;
use crate::inventory::{Cluster, ConsoleProtocol, Manager, ManagerKind, Node, Secret};

/// How to reach one. The daemon works it out, and the process that attaches reads the secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Console {
    line: Line,
    bay: u32,
    /// Each user with its password, the declared one first.
    logins: Vec<(String, Secret)>,
}

/// The way to a manager's terminal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    way: Way,
    address: Ipv4Addr,
    pub port: u16,
    timeout: Duration,
    /// For ssh, instead of the user's own file.
    pub known_hosts: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Way {
    Sol { cipher_suite: Option<u8> },
    Ssh,
    Telnet,
}

impl Line {
    pub fn to(manager: &Manager) -> Self {
        let options = &manager.options;
        let sol = Way::Sol {
            cipher_suite: options.cipher_suite,
        };
        let (way, usual_port) = match manager.kind {
            ManagerKind::Ipmi => (sol, manager.port.unwrap_or(IPMI_PORT)),
            ManagerKind::Redfish => (sol, IPMI_PORT),
            ManagerKind::Bladecenter => match options.console.protocol {
                ConsoleProtocol::Ssh => (Way::Ssh, 22),
                ConsoleProtocol::Telnet => (Way::Telnet, 23),
            },
        };
        Self {
            way,
            address: manager.address,
            port: options.console.port.unwrap_or(usual_port),
            timeout: options.timeout,
            known_hosts: None,
        }
    }

    /// As far as a module's prompt, or a BMC's console.
    pub async fn sign_in(&self, account: &Account) -> Result<Session> {
        let (address, port) = (self.address.to_string(), self.port.to_string());
        let (command, login) = match self.way {
            Way::Sol { .. } => {
                self.end_sol(account).await?;
                let mut ipmitool = session::command("ipmitool");
                self.ipmitool(&mut ipmitool, account)?;
                ipmitool.args(["sol", "activate"]);
                (ipmitool, Login::sol())
            }
            Way::Ssh => {
                let mut ssh = session::command("ssh");
                ssh.args(["-e", "none", "-o", "StrictHostKeyChecking=accept-new"]);
                ssh.args(["-o", "ServerAliveInterval=30"]);
                if let Some(file) = &self.known_hosts {
                    let file = file.to_string_lossy().replace('%', "%%");
                    ssh.args(["-o", &format!("UserKnownHostsFile={file:?}")]);
                }
                ssh.args(["-l", &account.user, "-p", &port, &address]);
                (ssh, Login::module(account))
            }
            Way::Telnet => {
                let mut telnet = session::command("telnet");
                telnet.args(["-E", &address, &port]);
                (telnet, Login::module(account))
            }
        };
        Session::open(command, login, self.timeout.saturating_mul(4)).await
    }

    fn ipmitool(&self, command: &mut Command, account: &Account) -> Result<()> {
        let tool = Ipmitool {
            address: self.address,
            port: self.port,
            cipher_suite: match self.way {
                Way::Sol { cipher_suite } => cipher_suite,
                Way::Ssh | Way::Telnet => None,
            },
        };
        tool.sign_in(command, account)
    }

    /// A BMC has one session, and keeps it when its client dies. With none the request fails, so
    /// only a refused login is an error.
    async fn end_sol(&self, account: &Account) -> Result<()> {
        let mut command = Command::new("ipmitool");
        self.ipmitool(&mut command, account)?;
        command.args(["-v", "sol", "deactivate"]);
        let mut command = tokio::process::Command::from(command);
        match timeout(
            self.timeout,
            crate::hardware::child::output(&mut command, ""),
        )
        .await
        {
            Ok(Ok(output)) if !output.status.success() => {
                let error = explain(&String::from_utf8_lossy(&output.stderr));
                if error.is::<NotLetIn>() {
                    Err(error)
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }
}

impl Console {
    pub fn of(cluster: &Cluster, node: &Node) -> Result<Self> {
        let manager = cluster.manager_of(node).context("it has no `manager`")?;
        let name = manager.options.console.credentials.as_ref();
        let sets = candidates(&cluster.site, name.or(manager.credentials.as_ref()))?;
        ensure!(
            login(sets[0]).is_ok(),
            "a console needs a `user` and `password`; give the `manager` \
             `console: {{credentials: NAME}}`"
        );
        let logins = sets.into_iter().flat_map(login);
        Ok(Self {
            line: Line::to(manager),
            bay: slot_of(manager, node)?,
            logins: logins
                .map(|(user, secret)| (user.clone(), secret.clone()))
                .collect(),
        })
    }

    fn is_modules(&self) -> bool {
        !matches!(self.line.way, Way::Sol { .. })
    }

    fn accounts(&self, last_good: LastGood) -> Result<Keyring<Account>> {
        let accounts = self.logins.iter().map(|(user, secret)| {
            let (user, password) = (user.clone(), secret.read_line()?);
            Ok(Account { user, password })
        });
        Keyring::of(accounts, last_good)
    }

    async fn connect(&self, accounts: &Keyring<Account>) -> Result<Session> {
        let mut session = accounts.try_each(|one| self.line.sign_in(one)).await?;
        if self.is_modules() {
            let command = format!("console -o -T system:blade[{}]\r", self.bay);
            session.input.write_all(command.as_bytes()).await?;
        }
        Ok(session)
    }

    /// Joins the console to this process's terminal until the user leaves. `attached` is called
    /// once we are signed in.
    pub fn attach(&self, attached: impl FnOnce()) -> Result<()> {
        let accounts = self.accounts(LastGood::default())?;
        Runtime::new()?.block_on(async {
            let mut session = self.connect(&accounts).await?;
            attached();
            let output = AsyncReadExt::chain(&session.early[..], &mut session.output);
            terminal::relay(output, &mut session.input).await?;
            drop(session);
            if matches!(self.line.way, Way::Sol { .. }) {
                let _ = accounts.try_each(|one| self.line.end_sol(one)).await;
            }
            Ok(())
        })
    }
}

/// As [`Console::attach`], for a console that the daemon holds and passes on through `stream`.
pub fn attach_shared(stream: UnixStream) -> Result<()> {
    stream.set_nonblocking(true)?;
    Runtime::new()?.block_on(async {
        let (output, input) = tokio::net::UnixStream::from_std(stream)?.into_split();
        terminal::relay(output, input).await
    })
}
