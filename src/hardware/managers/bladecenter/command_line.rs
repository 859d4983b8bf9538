//! A management module's accounts, SNMP access and address, by its command line. A new module
//! speaks no SNMP.

use std::net::{Ipv4Addr, UdpSocket};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use secrecy::ExposeSecret;

use super::communities::Communities;
use crate::hardware::admin::{Admin, LanSettings};
use crate::hardware::console::{ConsoleLink, Session};
use crate::hardware::logins::Account;
use crate::inventory::Credentials;
use crate::text::printable;

const LONGEST_WORD: usize = 15;

/// A module's command line, with one account.
pub struct CommandLine {
    pub link: ConsoleLink,
    pub account: Account,
    /// What SNMP is to accept.
    pub snmp: Credentials,
}

/// A session whose commands go to the primary module.
struct Shell {
    session: Session,
    target: String,
}

impl Shell {
    async fn run(&mut self, command: &str) -> Result<String> {
        let said = self
            .session
            .ask(&format!("{command} {}", self.target))
            .await?;
        // The echo may have a password.
        Ok(said
            .rsplit(&self.target)
            .next()
            .unwrap_or_default()
            .to_owned())
    }

    async fn change(&mut self, command: &str, secrets: &[&str]) -> Result<()> {
        let said = self.run(command).await?;
        let is_consent = |line: &str| line.trim() == "OK" || line.contains("will become active");
        if said.lines().any(is_consent) {
            return Ok(());
        }
        let said = (secrets.iter()).fold(said, |said, secret| said.replace(secret, "***"));
        let said = Vec::from_iter(said.split_whitespace()).join(" ");
        let verb = command.split(' ').next().unwrap_or_default();
        bail!("it refused the command `{verb}`: {}", printable(&said, 200))
    }

    /// An account's number, from lines such as `1. USERID` and `2. <not used>`.
    async fn number_of(&mut self, user: &str) -> Result<Option<u8>> {
        let list = self.run("users").await?;
        Ok(list.lines().find_map(|line| {
            let (number, name) = line.trim().split_once(". ")?;
            number.parse().ok().filter(|_| name.trim() == user)
        }))
    }
}

/// Refuses all but a plain word, since the command line has no quoting that we could rely on.
fn require_word(what: &str, text: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,:%@/".contains(c);
    ensure!(
        (1..=LONGEST_WORD).contains(&text.len())
            && text.chars().all(is_plain)
            && !text.starts_with('-'),
        "a management module's {what} may have {LONGEST_WORD} letters, digits and `_-+=.,:%@/`, and no `-` first"
    );
    Ok(())
}

impl CommandLine {
    async fn shell(&self) -> Result<Shell> {
        let mut session = self.link.sign_in(&self.account).await?;
        let parts = session.ask("list -l 2").await?;
        let is_second = |line: &str| line.contains("mm[2]") && line.contains("primary");
        let bay = if parts.lines().any(is_second) { 2 } else { 1 };
        let target = format!("-T system:mm[{bay}]");
        Ok(Shell { session, target })
    }

    /// The options that make it the SNMPv3 user, if it is to be that.
    fn snmp_options(&self, account: &Account) -> String {
        let cipher = match &self.snmp {
            Credentials::SnmpV3 { user, privacy, .. } if *user == account.user => privacy,
            _ => return String::new(),
        };
        let password = account.password.expose_secret();
        format!(" -ap sha -pp {cipher} -ppw {password} -at write")
    }

    /// Our address as the module will see it. No packet is sent.
    fn head_towards(address: Ipv4Addr) -> Result<std::net::IpAddr> {
        let socket = UdpSocket::bind("0.0.0.0:0")?;
        let route = socket.connect((address, 161));
        route.with_context(|| format!("the head has no route to {address}"))?;
        Ok(socket.local_addr()?.ip())
    }

    /// Turns SNMP on for the head, replacing a `previous` community. `address` is the one that the
    /// module will have.
    pub async fn enable_snmp(
        &self,
        address: Ipv4Addr,
        previous: Option<&Credentials>,
    ) -> Result<()> {
        if let Credentials::SnmpV1 { community } = &self.snmp {
            let (community, previous) = (community.read_text()?, read_community(previous)?);
            let (community, head) = (community.expose_secret(), Self::head_towards(address)?);
            require_word("`community`", community)?;
            let mut shell = self.shell().await?;
            let previous = previous.as_ref().map(ExposeSecret::expose_secret);
            let listing = shell.run("snmp").await?;
            let options =
                Communities::read(&listing, community, previous).options(&head.to_string())?;
            shell
                .change(&format!("snmp {options}"), &[community])
                .await?;
            return shell.change("snmp -a -on", &[]).await;
        }
        let account = Account::read(&self.snmp)?;
        self.validate(&account)?;
        self.grant(&account).await?;
        self.shell().await?.change("snmp -a3 -on", &[]).await
    }

    /// Refuses a community that is open to others. That ours answers does not rule this out.
    pub async fn check_snmp(&self, previous: Option<&Credentials>) -> Result<()> {
        let Some(ours) = read_community(Some(&self.snmp))? else {
            return Ok(());
        };
        let previous = read_community(previous)?;
        let previous = previous.as_ref().map(ExposeSecret::expose_secret);
        let listing = self.shell().await?.run("snmp").await?;
        Communities::read(&listing, ours.expose_secret(), previous).check()
    }
}

fn read_community(credentials: Option<&Credentials>) -> Result<Option<secrecy::SecretString>> {
    match credentials {
        Some(Credentials::SnmpV1 { community }) => Ok(Some(community.read_text()?)),
        _ => Ok(None),
    }
}

#[async_trait]
impl Admin for CommandLine {
    async fn sign_in(&self) -> Result<()> {
        self.link.sign_in(&self.account).await.map(drop)
    }

    fn validate(&self, account: &Account) -> Result<()> {
        require_word("`user`", &account.user)?;
        require_word("`password`", account.password.expose_secret())?;
        let old = self.account.password.expose_secret();
        ensure!(
            old.chars().all(|c| c.is_ascii_graphic()),
            "its previous password has a space or a character that its command line may not take"
        );
        Ok(())
    }

    async fn grant(&self, account: &Account) -> Result<()> {
        let mut shell = self.shell().await?;
        let (user, new) = (&account.user, account.password.expose_secret());
        let old = self.account.password.expose_secret();
        let (number, login) = match shell.number_of(user).await? {
            Some(number) if *user != self.account.user => (number, format!(" -p {new} -a super")),
            Some(number) if new == old => (number, String::new()),
            Some(number) => (number, format!(" -op {old} -p {new}")),
            None => {
                let free = shell.number_of("<not used>").await?;
                let free = free.context("it has no free account")?;
                (free, format!(" -n {user} -p {new} -a super"))
            }
        };
        // In one command, or SNMPv3 would for a time have one old key and one new.
        let command = format!("users -{number}{login}{}", self.snmp_options(account));
        shell.change(&command, &[new, old]).await
    }

    async fn retire(&self, user: &str) -> Result<()> {
        let mut shell = self.shell().await?;
        let number = shell.number_of(user).await?;
        let number = number.context("it does not list that account")?;
        shell.change(&format!("users -{number} -clear"), &[]).await
    }

    async fn move_to(&self, lan: &LanSettings) -> Result<()> {
        let mut shell = self.shell().await?;
        let LanSettings { address, mask, .. } = lan;
        let gateway = lan.gateway.unwrap_or(Ipv4Addr::UNSPECIFIED);
        let command = format!("ifconfig -eth0 -c static -i {address} -s {mask} -g {gateway}");
        shell.change(&command, &[]).await?;
        // The blades run on. It may hang up before it answers.
        shell.run("reset").await.map(drop)
    }
}
