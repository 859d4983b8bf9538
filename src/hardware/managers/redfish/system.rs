//! Finding a machine's resources in a Redfish service.

use std::net::Ipv4Addr;

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::http::{Resource, Service};
use crate::hardware::logins::{Account, Logins};
use crate::inventory::{BootMode, Manager};
use crate::text::printable;

pub const MOST_PORTS: usize = 64;

/// A client of one system of one service.
pub struct Redfish {
    pub service: Service,
    pub address: Ipv4Addr,
    system_id: Option<String>,
    system_path: OnceCell<String>,
    pub boot_mode: Option<BootMode>,
}

impl Redfish {
    pub fn new(manager: &Manager, accounts: Logins<Account>) -> Result<Self> {
        Ok(Self {
            service: Service::new(manager, accounts)?,
            address: manager.address,
            system_id: manager.options.system.clone(),
            system_path: OnceCell::new(),
            boot_mode: manager.options.firmware,
        })
    }

    pub async fn system(&self) -> Result<Resource> {
        let path = self.system_path.get_or_try_init(|| self.find_system());
        self.service.get(path.await?).await
    }

    /// The system's path. Of several we never guess: the other may be someone else's machine.
    async fn find_system(&self) -> Result<String> {
        let systems = self.service.get("/redfish/v1/Systems").await?;
        let wanted = |path: &&str| {
            self.system_id
                .as_ref()
                .is_none_or(|wanted| wanted == id(path))
        };
        if let [path] = Vec::from_iter(members(&systems.body).filter(wanted))[..] {
            return Ok(path.to_owned());
        }
        let ids = Vec::from_iter(members(&systems.body).map(id)).join(", ");
        ensure!(!ids.is_empty(), "its manager lists no system");
        bail!(
            "give its `manager` a `system`, one of: {}",
            printable(&ids, 200)
        )
    }

    pub async fn follow(&self, reference: &Value) -> Result<Option<Resource>> {
        match link(reference) {
            Some(path) => self.service.get(path).await.map(Some),
            None => Ok(None),
        }
    }

    /// The BMC itself.
    pub async fn manager_of(&self, system: &Value) -> Result<Option<Resource>> {
        self.follow(&system["Links"]["ManagedBy"][0]).await
    }

    /// The first members of a collection.
    pub async fn each_of(&self, collection: &Value, most: usize) -> Result<Vec<Resource>> {
        let collection = self.follow(collection).await?;
        let collection = collection.map(|one| one.body).unwrap_or_default();
        let mut all = Vec::new();
        for path in Vec::from_iter(members(&collection).take(most)) {
            all.push(self.service.get(path).await?);
        }
        Ok(all)
    }
}

pub fn link(reference: &Value) -> Option<&str> {
    reference["@odata.id"].as_str()
}

pub fn id(path: &str) -> &str {
    path.trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or(path)
}

pub fn members(collection: &Value) -> impl Iterator<Item = &str> {
    collection["Members"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(link)
}
