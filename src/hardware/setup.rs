//! Giving a manager its declared login and address. Each step is one change on the manager, after
//! which the declared or the previous login works. So it can stop anywhere, and be run again.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::bladecenter::{BladeCenter, CommandLine, factory_login};
use super::console::Line;
use super::ipmi::Ipmi;
use super::keyring::{Account, Keyring, LastGood, NotLetIn, candidates, login};
use super::redfish::Redfish;
use crate::inventory::{Cluster, Credentials, Manager, ManagerKind};

/// A manager may take a moment over a change, and may lock an account after a few failed logins.
const LOGIN_TRIES: u32 = 3;
const PAUSE: Duration = Duration::from_secs(2);
/// For a restart, in units of the manager's `timeout`.
const RESTART: u32 = 20;

/// One manager at one address, with one login.
#[async_trait]
pub trait Admin: Send + Sync {
    async fn sign_in(&self) -> Result<()>;
    /// Refuses a login that the manager might store otherwise than it is given.
    fn vet(&self, _account: &Account) -> Result<()> {
        Ok(())
    }
    /// Changes the account's password, or makes it as an administrator's.
    async fn grant(&self, account: &Account) -> Result<()>;
    async fn retire(&self, user: &str) -> Result<()>;
    /// It may fail although it worked, since the manager leaves before it answers.
    async fn move_to(&self, place: &Place) -> Result<()>;
    /// At the new address.
    async fn settle(&self, _place: &Place) -> Result<()> {
        Ok(())
    }
}

pub struct Place {
    pub address: Ipv4Addr,
    pub mask: Ipv4Addr,
    pub gateway: Option<Ipv4Addr>,
}

#[derive(Default)]
pub struct Progress {
    /// A change was sent.
    pub begun: bool,
    pub done: Vec<String>,
}

pub struct Setup<'a> {
    manager: &'a Manager,
    credentials: &'a Credentials,
    previous: Option<&'a Credentials>,
    /// The declared one first.
    accounts: Vec<Account>,
    /// The users that SNMP and the console sign in as.
    needed: Vec<&'a String>,
    /// Where it is now, and where it is to go.
    journey: Option<(Ipv4Addr, Place)>,
    known_hosts: &'a Path,
}

impl<'a> Setup<'a> {
    /// Reads the secrets, and sends nothing. `from` is the address that it has now.
    pub fn new(
        cluster: &'a Cluster,
        manager: &'a Manager,
        from: Option<Ipv4Addr>,
        known_hosts: &'a Path,
    ) -> Result<Self> {
        let mut logins = candidates(&cluster.site, manager.credentials.as_ref())?;
        let (credentials, previous) = (logins[0], logins.get(1).copied());
        let is_module = manager.kind == ManagerKind::Bladecenter;
        if let Some(name) = (manager.options.console.credentials.as_ref()).filter(|_| is_module) {
            logins = candidates(&cluster.site, Some(name))?;
        }
        ensure!(
            login(logins[0]).is_ok(),
            "a module is set up by its command line; give its `manager` `console: {{credentials: NAME}}`"
        );
        let logins = logins.into_iter().filter(|one| login(one).is_ok());
        let mut accounts = logins.map(Account::read).collect::<Result<Vec<_>>>()?;
        accounts.extend(is_module.then(factory_login));
        let console = manager.options.console.credentials.as_ref();
        let console = console.and_then(|name| cluster.site.credentials.get(name));
        let needed = [credentials].into_iter().chain(console).flat_map(login);
        let from = from.filter(|from| *from != manager.address);
        Ok(Self {
            manager,
            credentials,
            previous,
            accounts,
            needed: needed.map(|(user, _)| user).collect(),
            journey: from
                .map(|from| journey(cluster, from, manager.address))
                .transpose()?,
            known_hosts,
        })
    }

    /// What it may change.
    pub fn describe(&self) -> String {
        let user = &self.accounts[0].user;
        let mut changes = vec![format!("give `{user}` the declared password")];
        let mut others = Vec::from_iter(self.others().map(|one| &one.user));
        others.dedup();
        changes.extend(
            others
                .iter()
                .map(|old| format!("disable `{old}` if its old password works")),
        );
        if self.manager.kind == ManagerKind::Bladecenter {
            changes.push("enable SNMP".into());
        }
        let moves = self.journey.iter();
        changes.extend(moves.map(|(from, to)| format!("move it from {from} to {}", to.address)));
        changes.join("; ")
    }

    pub async fn run(&self, progress: &mut Progress) -> Result<()> {
        let declared = &self.accounts[0];
        let (address, position) = self.locate().await?;
        if position > 0 {
            let admin = self.admin(address, &self.accounts[position])?;
            admin.vet(declared)?;
            progress.begun = true;
            let granted = admin.grant(declared).await;
            // A password that it refused is not tried, since that counts towards locking the account.
            let old = &self.accounts[position];
            if granted.is_err()
                && old.user == declared.user
                && self.admin(address, old)?.sign_in().await.is_ok()
            {
                return granted;
            }
            // If it failed, only the answer may have been lost.
            if let Err(refusal) = self.confirm_login(address).await {
                granted?;
                return Err(refusal.context("it took the new password, but does not let us in"));
            }
            (progress.done).push(format!("set the password of `{}`", declared.user));
        }
        let admin = self.admin(address, declared)?;
        let is_module = self.manager.kind == ManagerKind::Bladecenter;
        let enables_snmp = is_module && (position > 0 || self.ask_by_snmp(address).await.is_err());
        if enables_snmp {
            progress.begun = true;
            let module = self.command_line(address, declared);
            module
                .enable_snmp(self.manager.address, self.previous)
                .await?;
            // Before an old account goes. A module that is about to move may not answer us yet.
            if address == self.manager.address {
                self.confirm_snmp().await?;
            }
            progress.done.push("enabled SNMP".into());
        } else if is_module {
            let module = self.command_line(address, declared);
            module.check_snmp(self.previous).await?;
        }
        for old in self.others() {
            let as_old = self.admin(address, old)?;
            if is_let_in(&*as_old).await? {
                progress.begun = true;
                let retired = admin.retire(&old.user).await;
                retired.with_context(|| format!("cannot disable `{}`", old.user))?;
                let stays = is_let_in(&*as_old).await?;
                ensure!(
                    !stays,
                    "it took the request, but still lets `{}` in",
                    old.user
                );
                progress.done.push(format!("disabled `{}`", old.user));
            }
        }
        if let Some((_, place)) = self.journey.as_ref().filter(|(from, _)| *from == address) {
            progress.begun = true;
            self.relocate(&*admin, place).await?;
            progress.done.push(format!("moved it to {}", place.address));
            if enables_snmp {
                self.confirm_snmp().await?;
            }
        }
        Ok(())
    }

    /// The earlier logins whose users we no longer need.
    fn others(&self) -> impl Iterator<Item = &Account> + Send {
        (self.accounts.iter()).filter(|one| !self.needed.contains(&&one.user))
    }

    /// Its address now, and which login it has. An earlier run may have moved it, and then the
    /// machine at the old address is another.
    async fn locate(&self) -> Result<(Ipv4Addr, usize)> {
        let home = self.manager.address;
        let (error, from) = match (self.find_login(home).await, &self.journey) {
            (Ok(position), _) => return Ok((home, position)),
            (Err(error), None) => return Err(error),
            (Err(error), Some((from, _))) => (error, *from),
        };
        if error.is::<NotLetIn>() || self.is_taken(home, &error).await {
            bail!(
                "something has the address {home} already, so nothing was moved there: {error:#}"
            );
        }
        let position = self.find_login(from).await;
        Ok((from, position.with_context(|| format!("at {from}"))?))
    }

    async fn find_login(&self, address: Ipv4Addr) -> Result<usize> {
        for (position, account) in self.accounts.iter().enumerate() {
            if is_let_in(&*self.admin(address, account)?).await? {
                return Ok(position);
            }
        }
        bail!(NotLetIn(
            "it refused the login; name the one that it has now as `previous` in its `credentials`"
                .into()
        ))
    }

    /// `error` is what came of signing in there.
    async fn is_taken(&self, address: Ipv4Addr, error: &anyhow::Error) -> bool {
        let port = match self.manager.kind {
            ManagerKind::Ipmi => return !format!("{error:#}").contains("did not answer"),
            ManagerKind::Redfish => self.manager.port.unwrap_or(443),
            ManagerKind::Bladecenter => Line::to(self.manager).port,
        };
        let connect = TcpStream::connect((address, port));
        matches!(
            timeout(self.manager.options.timeout, connect).await,
            Ok(Ok(_))
        )
    }

    async fn confirm_login(&self, address: Ipv4Addr) -> Result<()> {
        let admin = self.admin(address, &self.accounts[0])?;
        for _ in 1..LOGIN_TRIES {
            if admin.sign_in().await.is_ok() {
                return Ok(());
            }
            sleep(PAUSE).await;
        }
        admin.sign_in().await
    }

    async fn relocate(&self, admin: &dyn Admin, place: &Place) -> Result<()> {
        let asked = match admin.move_to(place).await {
            Err(error) => format!(" (asked to move: {error:#})"),
            Ok(()) => String::new(),
        };
        let patience = self.manager.options.timeout.saturating_mul(RESTART);
        let (deadline, address) = (Instant::now() + patience, place.address);
        let there = self.admin(address, &self.accounts[0])?;
        loop {
            match there.sign_in().await {
                Ok(()) => return there.settle(place).await,
                Err(error) if error.is::<NotLetIn>() || Instant::now() >= deadline => {
                    bail!("it does not answer at {address}: {error:#}{asked}")
                }
                Err(_) => sleep(PAUSE).await,
            }
        }
    }

    async fn confirm_snmp(&self) -> Result<()> {
        let asked = self.ask_by_snmp(self.manager.address).await;
        asked.context("SNMP does not work, although it took the settings")
    }

    async fn ask_by_snmp(&self, address: Ipv4Addr) -> Result<()> {
        let module = BladeCenter::new(&self.at(address), &[self.credentials], LastGood::default());
        module?.io_modules().await.map(drop)
    }

    fn at(&self, address: Ipv4Addr) -> Manager {
        Manager {
            address,
            ..self.manager.clone()
        }
    }

    fn admin(&self, address: Ipv4Addr, account: &Account) -> Result<Box<dyn Admin>> {
        let (manager, only) = (&self.at(address), Keyring::only(account.clone()));
        Ok(match manager.kind {
            ManagerKind::Ipmi => Box::new(Ipmi::new(manager, only)),
            ManagerKind::Redfish => Box::new(Redfish::new(manager, only)?),
            ManagerKind::Bladecenter => Box::new(self.command_line(address, account)),
        })
    }

    fn command_line(&self, address: Ipv4Addr, account: &Account) -> CommandLine {
        let mut line = Line::to(&self.at(address));
        // One module after another has the factory's address, each with its own host key.
        line.known_hosts = Some(match address == self.manager.address {
            true => self.known_hosts.to_owned(),
            false => PathBuf::from("/dev/null"),
        });
        CommandLine {
            line,
            account: account.clone(),
            snmp: self.credentials.clone(),
        }
    }
}

async fn is_let_in(admin: &dyn Admin) -> Result<bool> {
    match admin.sign_in().await {
        Err(error) if error.is::<NotLetIn>() => Ok(false),
        result => result.map(|()| true),
    }
}

fn journey(cluster: &Cluster, from: Ipv4Addr, address: Ipv4Addr) -> Result<(Ipv4Addr, Place)> {
    let manager = cluster.managers().find(|(_, one)| one.address == from);
    let node = || Some(cluster.node_at(from)?.name.clone());
    if let Some(owner) = manager.map(|(name, _)| name).or_else(node) {
        bail!("{from} is the address of {owner} in the inventory, so that is left alone");
    }
    let network = cluster.network_of(address).ok_or_else(|| {
        anyhow!("{address} is in none of the `networks`; add one, for its mask and gateway")
    })?;
    let place = Place {
        address,
        mask: network.subnet.netmask(),
        gateway: network.gateway,
    };
    Ok((from, place))
}
