//! The head's side of the node protocol. Nothing is acknowledged before it is on disk.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use async_trait::async_trait;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::Daemon;
use super::booting::random_secret;
use super::fleet::Failure;
use super::view::View;
use crate::boot::{self, Config};
use crate::image::Part;
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Delivery, Denied, Fields, Gate, Identity, Record, Report, Sighting};
use crate::render::{Disclosure, Document};
use crate::services::http::{Answer, Host, InstallerFile, Refusal, WindowRequest};
use crate::services::syslog;
use crate::services::tftp::{self, Content};
use crate::text::printable;

impl Daemon {
    async fn transition<T>(
        &self,
        node: &Node,
        change: impl FnOnce(&mut Record, &Cluster, &Node, Timestamp) -> Result<T, Denied>,
    ) -> Result<T, Refusal> {
        self.gated_transition(node, |record, gate| {
            change(record, gate.cluster, gate.node, gate.now)
        })
        .await
    }

    async fn gated_transition<T>(
        &self,
        node: &Node,
        change: impl FnOnce(&mut Record, &Gate) -> Result<T, Denied>,
    ) -> Result<T, Refusal> {
        let denied = match self.fleet.commit(&node.name, change).await {
            Ok(result) => return Ok(result),
            Err(Failure::Gone) => return Err(Refusal::NotFound),
            Err(Failure::Unstored(_)) => return Err(Refusal::Unavailable),
            Err(Failure::Refused(denied)) => denied,
        };
        (self.fleet).annotate(&node.name, format!("refused a request: {denied}"));
        // Any user on a node that is in touch could send this.
        if denied == Denied::WrongKey && self.fleet.record(&node.name).is_out_of_touch() {
            let cause = crate::lifecycle::Cause::WrongKey;
            self.fleet.hint(&node.name, cause.because(cause.title()));
        }
        Err(Refusal::Forbidden(denied.to_string()))
    }

    /// Like [`caller`], but also a node that we adopted and do not boot.
    fn reporter<'a>(&self, view: &'a View, client: Ipv4Addr) -> Result<&'a Node, Refusal> {
        let is_known =
            |node: &&Node| node.is_ours() || self.fleet.record(&node.name).may_sign_in(node);
        let node = view.cluster.node_at(client).filter(is_known);
        node.ok_or_else(|| stranger(client))
    }

    async fn window_script(&self, view: &View, node: &Node, token: &str) -> Answer {
        let window = self.transition(node, |record, _, _, now| {
            record.progress(token, "its kernel called home", now)?;
            record.enter(token, now).cloned()
        });
        let window = window.await?;
        self.provide_host_key(view, node).await?;
        let document = match window.diskless {
            true => Document::Diskless,
            false => Document::Install,
        };
        let script = self.serve_document(view, node, Some(&window), document, Disclosure::Masked);
        script.ok_or(Refusal::Unavailable)
    }

    async fn window_secrets(&self, view: &View, node: &Node, token: &str) -> Answer {
        let node_key = &random_secret().ok_or(Refusal::Unavailable)?;
        let window = self.transition(node, |record, _, _, now| {
            let window = record.enter(token, now)?;
            window.next_key = Some(key_hash(node_key));
            Ok(window.clone())
        });
        let (window, secrets) = (window.await?, Disclosure::Secrets { node_key });
        self.provide_host_key(view, node).await?;
        let script = self.serve_document(view, node, Some(&window), Document::Secrets, secrets);
        script.ok_or(Refusal::Unavailable)
    }
}

/// A key is random, so a plain hash hides it.
pub(super) fn key_hash(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

fn caller(view: &View, client: Ipv4Addr) -> Result<&Node, Refusal> {
    let node = view.cluster.node_at(client).filter(|node| node.is_ours());
    node.ok_or_else(|| stranger(client))
}

fn stranger(client: Ipv4Addr) -> Refusal {
    Refusal::Forbidden(format!("{client} is not the address of one of our nodes"))
}

fn required(fields: &Fields, name: &str) -> Answer {
    let missing = || Refusal::BadRequest(format!("`{name}` is missing"));
    fields.text(name).ok_or_else(missing)
}

#[async_trait]
impl Host for Daemon {
    fn ipxe_script(&self, client: Ipv4Addr) -> Answer {
        let view = self.fleet.view();
        let script = self.serve_config(&view, caller(&view, client)?, Config::Ipxe);
        Ok(script?)
    }

    fn boot_file(&self, client: Ipv4Addr, path: &str) -> Result<Content, Refusal> {
        Ok(tftp::Host::find(self, client, path)?)
    }

    fn not_found(&self, client: Ipv4Addr, path: &str) {
        let view = self.fleet.view();
        let node = view.cluster.node_at(client);
        if let Some(node) = node.filter(|node| self.fleet.has_window(&node.name)) {
            let file = printable(path, 200);
            self.fleet.saw(&node.name, &Sighting::NotOnHttp { file });
        }
    }

    fn site_file(&self, path: &str) -> Option<PathBuf> {
        boot::site_file(&self.fleet.view().cluster.site, path)
    }

    fn image_file(&self, hash: &str, part: &str) -> Option<PathBuf> {
        match part {
            "kernel" => self.boot_path(hash, Delivery::Kernel),
            "initrd" => self.boot_path(hash, Delivery::Initrd),
            "root" => Some(self.images.path(&self.build(hash)?.hash, Part::Root)),
            _ => None,
        }
    }

    async fn delivered(&self, client: Ipv4Addr, hash: &str, file: Delivery) {
        if let Ok(node) = caller(&self.fleet.view(), client) {
            let delivery = self.transition(node, |record, _, _, now| {
                record.delivered(hash, file, now);
                Ok(())
            });
            // If the disk is failing, the installer's first request hears of it.
            let _ = delivery.await;
        }
    }

    async fn installer_file(&self, client: Ipv4Addr, token: &str, file: InstallerFile) -> Answer {
        let view = self.fleet.view();
        let node = caller(&view, client)?;
        let answers = view.cluster.system_of(node).and_then(Document::answers_of);
        let answers = answers.ok_or(Refusal::NotFound)?;
        let window = self.transition(node, |record, _, _, now| record.ask_for_answers(token, now));
        let window = window.await?;
        self.provide_host_key(&view, node).await?;
        let (document, disclosure) = match file {
            // It gets no secret, but a bad root hash must stop the install before the erase.
            InstallerFile::Answers => (answers, Disclosure::Secrets { node_key: "" }),
            InstallerFile::Hooks => (Document::Hooks, Disclosure::Masked),
        };
        let text = self.serve_document(&view, node, Some(&window), document, disclosure);
        text.ok_or(Refusal::Unavailable)
    }

    async fn window(
        &self,
        client: Ipv4Addr,
        token: &str,
        request: WindowRequest,
        fields: Fields<'_>,
    ) -> Answer {
        let view = self.fleet.view();
        let node = caller(&view, client)?;
        let change: &(dyn Fn(&mut Record, &Gate) -> _ + Sync) = match request {
            WindowRequest::Script
                if view
                    .cluster
                    .system_of(node)
                    .and_then(Document::answers_of)
                    .is_some() =>
            {
                return Err(Refusal::NotFound);
            }
            WindowRequest::Script => return self.window_script(&view, node, token).await,
            WindowRequest::Config => {
                let entered =
                    self.transition(node, |record, _, _, now| record.enter(token, now).map(drop));
                entered.await?;
                self.provide_host_key(&view, node).await?;
                return self
                    .serve_config_script(&view, node)
                    .ok_or(Refusal::Unavailable);
            }
            WindowRequest::Secrets => return self.window_secrets(&view, node, token).await,
            WindowRequest::Progress => {
                let step = required(&fields, "step")?;
                &move |record, gate| record.progress(token, &step, gate.now)
            }
            WindowRequest::Erase => {
                let (disk, said) = (required(&fields, "disk")?, Identity::parse(&fields));
                &move |record, gate| record.erase(gate, token, &disk, said.clone())
            }
            WindowRequest::Log => &|record, gate| record.enter(token, gate.now).map(drop),
            WindowRequest::Done => &|record, gate| record.finish(token, gate.now),
            WindowRequest::Failed => {
                let reason = crate::text::redact(&required(&fields, "reason")?);
                &move |record, gate| record.give_up(token, &reason, gate.now)
            }
        };
        self.gated_transition(node, change).await?;
        for line in fields.texts("log") {
            syslog::Host::logged(self, client, crate::text::redact(&line));
        }
        Ok(String::new())
    }

    async fn hello(&self, client: Ipv4Addr, fields: Fields<'_>) -> Answer {
        let view = self.fleet.view();
        let node = self.reporter(&view, client)?;
        let key = key_hash(&required(&fields, "key")?);
        let boot = required(&fields, "boot")?;
        let jobs = self.jobs_before_errand(&view.cluster, &node.name).await;
        let hello = self.gated_transition(node, |record, gate| {
            let wanted = record.hello(&key, gate.node, &boot, gate.now)?;
            Ok((
                wanted,
                self.errand_script(record, gate, jobs.as_deref(), &boot),
            ))
        });
        let (wanted, errand) = hello.await?;
        if let Some(script) = errand {
            return Ok(script);
        }
        let config = self.due_config(&view, node, &boot);
        if !wanted && config.is_none() {
            return Ok(String::new());
        }
        let script = self.serve_document(&view, node, None, Document::Report, Disclosure::Masked);
        Ok(config.unwrap_or_default() + &script.ok_or(Refusal::Unavailable)?)
    }

    async fn report(&self, client: Ipv4Addr, fields: Fields<'_>) -> Answer {
        let view = self.fleet.view();
        let key = key_hash(&required(&fields, "key")?);
        let node = self.reporter(&view, client)?;
        if let Some(said) = fields.text("errand") {
            let noted = self.transition(node, |record, _, _, now| {
                record.reported_errand(&key, &said, now)
            });
            noted.await?;
            self.rollouts.wake.notify_one();
            return Ok(String::new());
        }
        let report = Report::parse(&fields).map_err(Refusal::BadRequest)?;
        self.count_failures(node, &report);
        let reported = self.transition(node, |record, cluster, node, now| {
            self.take_report(record, (cluster, node), &key, report, now)?;
            Ok(record.config_reported(node, &fields, now))
        });
        if let Some(news) = reported.await? {
            (self.fleet).tell(&node.name, format!("applied its configuration; {news}"));
        }
        Ok(String::new())
    }
}
