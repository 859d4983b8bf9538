//! `manager setup` for a management module, which goes by its command line and turns SNMP on.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use super::command_line::CommandLine;
use super::console;
use super::module::BladeCenter;
use crate::hardware::admin::{
    Admin, ControlProtocol, SetupMethod, SetupTarget, accepts_connection, read_accounts,
};
use crate::hardware::chassis::ChassisControl;
use crate::hardware::logins::{Account, LastGood, candidates, login};
use crate::inventory::{Manager, Site};

/// Sets a module up with the login of its console.
pub struct ModuleSetup;

#[async_trait]
impl SetupMethod for ModuleSetup {
    fn accounts(&self, site: &Site, manager: &Manager) -> Result<Vec<Account>> {
        let name = manager.options.console.credentials.as_ref();
        let sets = candidates(site, name.or(manager.credentials.as_ref()))?;
        ensure!(
            login(sets[0]).is_ok(),
            "a module is set up by its command line; give its `manager` `console: {{credentials: NAME}}`"
        );
        let mut accounts = read_accounts(&sets)?;
        accounts.push(factory_login());
        Ok(accounts)
    }

    fn admin(&self, target: &SetupTarget, account: &Account) -> Result<Box<dyn Admin>> {
        Ok(Box::new(command_line(target, account)))
    }

    async fn is_address_taken(&self, manager: &Manager, _: &anyhow::Error) -> bool {
        accepts_connection(manager, console::link(manager).port).await
    }

    fn control_protocol(&self) -> Option<&dyn ControlProtocol> {
        Some(&SnmpAgent)
    }
}

struct SnmpAgent;

#[async_trait]
impl ControlProtocol for SnmpAgent {
    fn name(&self) -> &'static str {
        "SNMP"
    }

    async fn probe(&self, target: &SetupTarget<'_>) -> Result<()> {
        let module = BladeCenter::new(&target.manager, &[target.credentials], LastGood::default());
        module?.io_modules().await.map(drop)
    }

    async fn enable(&self, target: &SetupTarget<'_>, account: &Account) -> Result<()> {
        let module = command_line(target, account);
        module
            .enable_snmp(target.declared_address, target.previous)
            .await
    }

    async fn audit(&self, target: &SetupTarget<'_>, account: &Account) -> Result<()> {
        let module = command_line(target, account);
        module.check_snmp(target.previous).await
    }
}

fn factory_login() -> Account {
    Account {
        user: "USERID".into(),
        password: "PASSW0RD".into(),
    }
}

fn command_line(target: &SetupTarget, account: &Account) -> CommandLine {
    let mut link = console::link(&target.manager);
    // One module after another has the factory's address, each with its own host key.
    link.known_hosts = Some(match target.manager.address == target.declared_address {
        true => target.known_hosts.to_owned(),
        false => PathBuf::from("/dev/null"),
    });
    CommandLine {
        link,
        account: account.clone(),
        snmp: target.credentials.clone(),
    }
}
