//! A node's serial console: IPMI's Serial over LAN, or a management module's command line.

mod login;
mod terminal;

use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use login::Login;
use serde::{Deserialize, Serialize};

use super::ipmi::{IPMI_PORT, Ipmitool};
use super::machine::slot_of;
use super::{credentials, login};
use crate::inventory::{Cluster, ManagerKind, Node, Secret};

/// How to reach one. The daemon works it out, and the command that attaches reads the secret.
#[derive(Debug, Serialize, Deserialize)]
pub struct Console {
    way: Way,
    address: Ipv4Addr,
    port: u16,
    user: String,
    password: Secret,
    timeout: Duration,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Way {
    Sol { cipher_suite: Option<u8> },
    Ssh { bay: u32 },
    Telnet { bay: u32 },
}

impl Console {
    pub fn of(cluster: &Cluster, node: &Node) -> Result<Self> {
        let manager = cluster.manager_of(node).context("it has no `manager`")?;
        let (options, bay) = (&manager.options, slot_of(manager, node)?);
        let sol = Way::Sol {
            cipher_suite: options.cipher_suite,
        };
        let (way, usual_port) = match manager.kind {
            ManagerKind::Ipmi => (sol, manager.port.unwrap_or(IPMI_PORT)),
            ManagerKind::Redfish => (sol, IPMI_PORT),
            ManagerKind::Bladecenter if options.console.telnet => (Way::Telnet { bay }, 23),
            ManagerKind::Bladecenter => (Way::Ssh { bay }, 22),
        };
        let name = options
            .console
            .credentials
            .as_ref()
            .or(manager.credentials.as_ref());
        let Ok((user, password)) = login(credentials(&cluster.site, name)?) else {
            bail!(
                "a console needs a `user` and `password`; give the `manager` \
                 `console: {{credentials: NAME}}`"
            );
        };
        Ok(Self {
            way,
            address: manager.address,
            port: options.console.port.unwrap_or(usual_port),
            user: user.clone(),
            password: password.clone(),
            timeout: options.timeout,
        })
    }

    /// Joins the console to this process's terminal until the user leaves. `attached` is called
    /// once we are signed in.
    pub fn attach(&self, attached: impl FnOnce()) -> Result<()> {
        let (address, port) = (self.address.to_string(), self.port.to_string());
        let patience = self.timeout.saturating_mul(4);
        let (command, bay) = match self.way {
            Way::Sol { cipher_suite } => return self.attach_by_ipmi(cipher_suite, attached),
            Way::Ssh { bay } => {
                let mut ssh = terminal::command("ssh");
                ssh.args(["-e", "none", "-o", "StrictHostKeyChecking=accept-new"]);
                ssh.args(["-l", &self.user, "-p", &port, &address]);
                (ssh, bay)
            }
            Way::Telnet { bay } => {
                let mut telnet = terminal::command("telnet");
                telnet.args(["-E", &address, &port]);
                (telnet, bay)
            }
        };
        let login = Login::module(&self.user, self.password.read_text()?, bay);
        terminal::relay(command, login, patience, attached)
    }

    fn attach_by_ipmi(&self, cipher_suite: Option<u8>, attached: impl FnOnce()) -> Result<()> {
        let tool = Ipmitool::new(
            self.address,
            self.port,
            cipher_suite,
            &self.user,
            &self.password,
        )?;
        // A BMC has one session, and keeps it when its client dies. With none, this fails.
        let end_session = || {
            let mut command = Command::new("ipmitool");
            tool.sign_in(&mut command);
            command.args(["sol", "deactivate"]).stdin(Stdio::null());
            drop(command.output());
        };
        end_session();
        let mut command = terminal::command("ipmitool");
        tool.sign_in(&mut command);
        command.args(["sol", "activate"]);
        terminal::relay(
            command,
            Login::sol(),
            self.timeout.saturating_mul(4),
            attached,
        )?;
        end_session();
        Ok(())
    }
}
