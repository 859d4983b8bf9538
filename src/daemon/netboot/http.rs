//! What the HTTP service asks of the daemon: files from here, and the node protocol from the steps
//! that follow.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use rustls::ServerConfig;

use super::agents::Agents;
use super::loaders::Loaders;
use super::request::{caller, transition};
use super::swarms::Swarms;
use super::windows::Windows;
use crate::boot::{self, Config};
use crate::daemon::state::{ClusterCa, Fleet, Software, Transfers};
use crate::lifecycle::{Delivery, Fields, WireEvent};
use crate::services::http::{Answer, Caller, Host, InstallerFile, Refusal, WindowRequest};
use crate::services::tftp::{self, Content};
use crate::text::printable;
use crate::trust::SignedRequest;

/// The HTTP service's way to each step of a boot.
pub struct HttpHost {
    pub fleet: Arc<Fleet>,
    pub software: Arc<Software>,
    pub ca: Arc<ClusterCa>,
    pub loaders: Arc<Loaders>,
    pub windows: Arc<Windows>,
    pub agents: Arc<Agents>,
    pub transfers: Arc<Transfers>,
    pub swarms: Arc<Swarms>,
}

#[async_trait]
impl Host for HttpHost {
    fn ca(&self) -> Option<Arc<String>> {
        self.ca.get()
    }

    fn tls(&self) -> Option<Arc<ServerConfig>> {
        self.ca.tls()
    }

    fn seal(&self, request: &SignedRequest, answer: String) -> Result<Vec<u8>, Refusal> {
        let sealed = (self.ca.signing_key()).and_then(|key| key.seal(request, answer));
        sealed.map_err(|error| {
            tracing::error!("cannot sign an answer: {error:#}");
            Refusal::Unavailable
        })
    }

    fn ipxe_script(&self, client: Ipv4Addr) -> Answer {
        let view = self.fleet.view();
        let script = self
            .loaders
            .serve_config(&view, caller(&view, client)?, Config::Ipxe);
        Ok(script?)
    }

    fn boot_file(&self, client: Ipv4Addr, path: &str) -> Result<Content, Refusal> {
        Ok(tftp::Host::find(&*self.loaders, client, path)?)
    }

    fn not_found(&self, client: Ipv4Addr, path: &str) {
        let view = self.fleet.view();
        let node = view.cluster.node_at(client);
        if let Some(node) = node.filter(|node| self.fleet.has_window(&node.name)) {
            let file = printable(path, 200);
            self.fleet.saw(&node.name, &WireEvent::NotOnHttp { file });
        }
    }

    fn site_file(&self, path: &str) -> Option<PathBuf> {
        boot::site_file(&self.fleet.view().cluster.site, path)
    }

    fn image_file(&self, hash: &str, part: &str) -> Option<PathBuf> {
        self.software.part_path(hash, part)
    }

    async fn delivered(&self, client: Ipv4Addr, hash: &str, file: Delivery) {
        if let Ok(node) = caller(&self.fleet.view(), client) {
            self.swarms.expect(hash);
            let delivery = transition(&self.fleet, node, |record, _, _, now| {
                record.delivered(hash, file, now);
                Ok(())
            });
            // If the disk is failing, the installer's first request hears of it.
            let _ = delivery.await;
        }
    }

    async fn installer_file(&self, client: Ipv4Addr, token: &str, file: InstallerFile) -> Answer {
        self.windows.installer_file(client, token, file).await
    }

    async fn window(
        &self,
        caller: &Caller,
        token: &str,
        request: WindowRequest,
        fields: Fields<'_>,
    ) -> Answer {
        let answer = self.windows.answer(caller, token, request, fields).await?;
        if request == WindowRequest::Script
            && let Some(node) = self.fleet.view().cluster.node_at(caller.address)
        {
            self.transfers.forget(&node.name);
        }
        Ok(answer)
    }

    async fn hello(&self, caller: &Caller, fields: Fields<'_>) -> Answer {
        self.agents.hello(caller, fields).await
    }

    async fn report(&self, caller: &Caller, fields: Fields<'_>) -> Answer {
        self.agents.report(caller, fields).await
    }

    async fn next_key(&self, caller: &Caller, fields: Fields<'_>) -> Answer {
        self.agents.next_key(caller, fields).await
    }
}
