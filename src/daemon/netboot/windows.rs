//! Step 5: inside its boot window, a node's installer fetches scripts and secrets, asks to erase
//! its disk, and says when it is done.

use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};

use super::config::NodeConfigs;
use super::documents::Documents;
use super::host_keys::HostKeyIssuer;
use super::installer_logs::InstallerLogs;
use super::request::{caller, gated_transition, required, transition};
use super::tpm;
use crate::boot::is_installer;
use crate::daemon::state::{BiosReadings, Fleet, View};
use crate::inventory::{Channel, Node};
use crate::lifecycle::{Cause, Credential, Denied, Fields, Gate, Identity, Record};
use crate::render::{Disclosure, Document};
use crate::services::http::{Answer, Caller, InstallerFile, Refusal, WindowRequest};
use crate::services::syslog;
use crate::trust::{key_hash, random_secret};

/// Answers the requests that name a boot window.
pub struct Windows {
    pub fleet: Arc<Fleet>,
    pub documents: Arc<Documents>,
    pub configs: Arc<NodeConfigs>,
    pub host_keys: Arc<HostKeyIssuer>,
    pub installer_logs: Arc<InstallerLogs>,
    pub bios: Arc<BiosReadings>,
}

impl Windows {
    /// Answers one request of the installer or the diskless script that sent it.
    pub async fn answer(
        &self,
        sender: &Caller,
        token: &str,
        request: WindowRequest,
        fields: Fields<'_>,
    ) -> Answer {
        let (view, client) = (self.fleet.view(), sender.address);
        let node = caller(&view, client)?;
        if sender.channel == Channel::Clear && !allows_in_the_clear(&view, node, request) {
            return self.refuse_in_the_clear(node, token);
        }
        let new_tpm = OnceLock::new();
        let change: &(dyn Fn(&mut Record, &Gate) -> _ + Sync) = match request {
            WindowRequest::TpmWanted => return tpm::wanted(&self.fleet, node, token).await,
            WindowRequest::Tpm => return tpm::answer(&self.fleet, node, token, &fields).await,
            WindowRequest::Script if self.runs_installer(&view, node) => {
                return Err(Refusal::NotFound);
            }
            WindowRequest::Script => return self.window_script(&view, node, token).await,
            WindowRequest::Config | WindowRequest::ConfigCheck => {
                let entered = transition(&self.fleet, node, |record, _, _, now| {
                    record.enter(token, now).map(drop)
                });
                entered.await?;
                self.host_keys.provide(&view, node).await?;
                let script = self.configs.serve_config_script(&view, node).await;
                let script = script.ok_or(Refusal::Unavailable)?;
                return Ok(match request {
                    WindowRequest::Config => script,
                    _ => String::new(),
                });
            }
            WindowRequest::Secrets => return self.window_secrets(&view, node, token, sender).await,
            WindowRequest::Kexec => return self.window_kexec(&view, node, token, &fields).await,
            WindowRequest::Progress => {
                let step = required(&fields, "step")?;
                &move |record, gate| record.progress(token, &step, gate.now)
            }
            WindowRequest::Erase => {
                let (disk, said) = (required(&fields, "disk")?, Identity::parse(&fields));
                &move |record, gate| record.erase(gate, token, &disk, said.clone())
            }
            WindowRequest::Log => &|record, gate| record.enter(token, gate.now).map(drop),
            WindowRequest::Done => &|record, gate| {
                if let Some(tpm) = record.finish_with_tpm(gate, token)? {
                    new_tpm.get_or_init(|| tpm);
                }
                Ok(())
            },
            WindowRequest::Failed => {
                let reason = crate::text::redact(&required(&fields, "reason")?);
                &move |record, gate| record.give_up(token, &reason, gate.now)
            }
        };
        gated_transition(&self.fleet, node, change).await?;
        if let Some(tpm) = new_tpm.get() {
            (self.fleet).log_event(&node.name, format!("remembered its TPM, {}", tpm.key));
        }
        for line in fields.texts("log") {
            syslog::Host::logged(&*self.installer_logs, client, crate::text::redact(&line));
        }
        Ok(String::new())
    }

    /// The answer file of a distribution's own installer, or the hooks that it calls.
    pub async fn installer_file(
        &self,
        client: Ipv4Addr,
        token: &str,
        file: InstallerFile,
    ) -> Answer {
        let view = self.fleet.view();
        let node = caller(&view, client)?;
        let answers = view.cluster.system_of(node).and_then(Document::answers_of);
        let answers = answers.filter(|_| self.runs_installer(&view, node));
        let answers = answers.ok_or(Refusal::NotFound)?;
        let window = transition(&self.fleet, node, |record, _, _, now| {
            record.ask_for_answers(token, now)
        });
        let window = window.await?;
        self.host_keys.provide(&view, node).await?;
        let (document, disclosure) = match file {
            // A rescue gets nothing that could install.
            InstallerFile::Answers if window.diskless => {
                (Document::KickstartRescue, Disclosure::Masked)
            }
            InstallerFile::Hooks if window.diskless => return Err(Refusal::NotFound),
            // It gets no secret, but a bad root hash must stop the install before the erase.
            InstallerFile::Answers => (answers, Disclosure::Secrets { node_key: "" }),
            InstallerFile::Hooks => (Document::Hooks, Disclosure::Masked),
        };
        let text = self
            .documents
            .serve_with_secrets(&view, node, &window, document, disclosure)
            .await;
        text.ok_or(Refusal::Unavailable)
    }

    fn refuse_in_the_clear(&self, node: &Node, token: &str) -> Answer {
        let record = self.fleet.record(&node.name);
        if record.window().is_some_and(|window| window.token == token) {
            let why = "its installer asks in the clear, and is refused; if it has templates of your \
                       own, see the upgrade steps in the changelog";
            (self.fleet).report_fault(node, Cause::CannotServe, why.into());
        }
        Err(Refusal::Forbidden(Denied::InTheClear.to_string()))
    }

    /// Whether its netboot starts a distribution's installer, and not a build.
    fn runs_installer(&self, view: &View, node: &Node) -> bool {
        match self.fleet.record(&node.name).one_off() {
            Some(entry) => is_installer(&entry.image),
            None => (view.cluster.system_of(node).and_then(Document::answers_of)).is_some(),
        }
    }

    async fn window_script(&self, view: &View, node: &Node, token: &str) -> Answer {
        let window = transition(&self.fleet, node, |record, _, _, now| {
            record.progress(token, "its kernel called home", now)?;
            record.enter(token, now).cloned()
        });
        let window = window.await?;
        self.host_keys.provide(view, node).await?;
        let document = match window.diskless {
            true => Document::Diskless,
            false => Document::Install,
        };
        let script = self
            .documents
            .serve(view, node, Some(&window), document, Disclosure::Masked);
        script.ok_or(Refusal::Unavailable)
    }

    async fn window_kexec(
        &self,
        view: &View,
        node: &Node,
        token: &str,
        fields: &Fields<'_>,
    ) -> Answer {
        let for_firmware = self.bios.why_firmware_must_run(&view.cluster, node);
        let failure = fields.text("failed").map(|why| crate::text::redact(&why));
        let allowed = gated_transition(&self.fleet, node, |record, gate| {
            record.installer_may_kexec(gate, token, failure.as_deref(), for_firmware)
        });
        if !allowed.await? {
            return Ok(String::new());
        }
        (self.fleet).log_event(&node.name, "its system is to start by kexec".into());
        Ok("start\n".into())
    }

    async fn window_secrets(
        &self,
        view: &View,
        node: &Node,
        token: &str,
        sender: &Caller,
    ) -> Answer {
        // On the signed channel it has made a key of its own.
        let (node_key, hash) = match &sender.signer {
            Some(signer) => (String::new(), signer.clone()),
            None => {
                let key = random_secret().ok_or(Refusal::Unavailable)?;
                let hash = key_hash(&key);
                (key, hash)
            }
        };
        let (node_key, key) = (&node_key, Credential::new(hash, sender.channel));
        let window = transition(&self.fleet, node, |record, _, _, now| {
            record.issue_key(token, key, now).cloned()
        });
        let (window, secrets) = (window.await?, Disclosure::Secrets { node_key });
        self.host_keys.provide(view, node).await?;
        let script = self
            .documents
            .serve_with_secrets(view, node, &window, Document::Secrets, secrets)
            .await;
        script.ok_or(Refusal::Unavailable)
    }
}

/// An installer with no TLS says how far it is in the clear, and signs for its secrets. Any other
/// is refused from its first request, which is before it erases.
fn allows_in_the_clear(view: &View, node: &Node, request: WindowRequest) -> bool {
    match view.cluster.channel_of(node) {
        Channel::Clear => true,
        Channel::Tls => false,
        Channel::Signed => !matches!(request, WindowRequest::Config | WindowRequest::Secrets),
    }
}
