//! `boot --once`: propose, drain, arm.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokio::task::block_in_place;

use super::Daemon;
use super::admin::success;
use super::install::Drainer;
use super::view::View;
use crate::api::{OnceProposal, OnceRequest, Outcome};
use crate::boot::site_file;
use crate::inventory::{Boot, Node, NodeConfig, RESCUE, Role, Settings, Site};
use crate::lifecycle::{Act, OneOff, Phase, Program, Workload};
use crate::render::{Disclosure, Document, Subject};

const BOOT: Drainer = Drainer {
    command: "boot",
    reason: "one-off boot",
};

/// The node as a rescue starts it: diskless, and with nothing that would mount, purge or run jobs.
pub(super) fn for_rescue(node: &Node) -> Node {
    let settings = Settings {
        boot: Boot::Memory,
        role: Role::Service,
        partitions: Vec::new(),
        packages: Vec::new(),
        pre: None,
        post: Some(include_str!("../../templates/node/rescue.sh").into()),
        config: NodeConfig {
            directory: Some(false),
            kernel_modules: node.settings.config.kernel_modules.clone(),
            ..NodeConfig::default()
        },
        ..(*node.settings).clone()
    };
    Node {
        settings: Arc::new(settings),
        ..node.clone()
    }
}

impl Daemon {
    pub(super) async fn boot_once(self: &Arc<Self>, request: OnceRequest) -> Result<Vec<u8>> {
        match request {
            OnceRequest::Propose { nodes, entry } => {
                success(block_in_place(|| self.propose_once(&nodes, &entry))?)
            }
            OnceRequest::Arm { proposals, force } => {
                success(self.arm_once(&proposals, force).await)
            }
            OnceRequest::Cancel { nodes } => success(self.cancel_once(&nodes).await?),
        }
    }

    fn propose_once(&self, nodes: &str, name: &str) -> Result<Outcome<OnceProposal>> {
        self.find_builds()?;
        let view = self.fleet.view();
        let nodes = self.select_some(&view, nodes)?;
        let declared = (name != RESCUE).then(|| self.keep_entry(&view.cluster.site, name));
        let declared = declared.transpose()?;
        let mut outcome = Outcome::default();
        for node in nodes {
            let power = (view.cluster.slot_of(node)).filter(|_| !node.settings.protected);
            let entry = self.one_off_for(&view, node, declared.as_ref());
            let (node, macs) = (node.name.clone(), node.macs.clone());
            match entry {
                Ok(entry) => outcome.done.push(OnceProposal {
                    node,
                    macs,
                    entry,
                    power,
                }),
                Err(why) => outcome.refused.push((node, format!("{why:#}"))),
            }
        }
        Ok(outcome)
    }

    /// Sets aside its files as they are now.
    fn keep_entry(&self, site: &Site, name: &str) -> Result<OneOff> {
        let Some(entry) = site.boot_entries.get(name) else {
            let names = site.boot_entries.keys().map(String::as_str);
            let known = Vec::from_iter([RESCUE].into_iter().chain(names)).join(", ");
            bail!("there is no entry {name:?}; choose from {known}, or add it to `boot_entries`");
        };
        let file = |path: &String| {
            site_file(site, path).with_context(|| format!("{path} is not a file below `files`"))
        };
        let initrd = entry.initrd.as_ref().map(file).transpose()?;
        Ok(OneOff {
            name: name.to_owned(),
            image: self.keep_boot_files(&file(&entry.kernel)?, initrd.as_deref())?,
            program: Some(Program {
                has_initrd: initrd.is_some(),
                args: entry.kernel_args.clone(),
            }),
        })
    }

    fn one_off_for(&self, view: &View, node: &Node, declared: Option<&OneOff>) -> Result<OneOff> {
        ensure!(
            node.is_ours(),
            "it has no `system`, has `boot: external` or is unmanaged, so we do not boot it"
        );
        if let Some(why) = self.why_unbound(node) {
            bail!(why);
        }
        ensure!(
            !node.macs.is_empty(),
            "it has no `mac`; run `provision discover`, or add one"
        );
        // Its jobs are looked at once it is drained.
        let act = Act::BootOnce {
            jobs: &Workload::Idle,
            force: true,
        };
        (self
            .fleet
            .judge(&node.name, |record, gate| gate.allow(record, act)))
        .transpose()?;
        let entry = match declared {
            Some(entry) => entry.clone(),
            None => self.rescue_for(view, node)?,
        };
        self.require_loaders(view, node, &entry.image, Some(&entry))?;
        Ok(entry)
    }

    /// The build that it has, if that is still here, and otherwise the inventory's.
    fn rescue_for(&self, view: &View, node: &Node) -> Result<OneOff> {
        let target = self.target(&view.cluster, node).context(
            "a rescue needs an image; for another kind of system, add one to `boot_entries`",
        )?;
        ensure!(
            !node.settings.admin_keys.is_empty(),
            "it has no `admin_keys`, so nobody could log in"
        );
        let installed = self.fleet.record(&node.name).installed;
        let own = installed.and_then(|system| self.build(&system.image));
        let build = own.unwrap_or(target);
        let stand_in = for_rescue(node);
        let subject = Subject::preview(&view.cluster, &stand_in, Some((&build).into()));
        for document in [Document::Diskless, Document::Config, Document::Secrets] {
            let secrets = Disclosure::Secrets { node_key: "KEY" };
            subject.render(&view.templates, document, secrets)?;
        }
        Ok(OneOff {
            name: RESCUE.into(),
            image: build.hash,
            program: None,
        })
    }

    async fn arm_once(
        self: &Arc<Self>,
        proposals: &[OnceProposal],
        force: bool,
    ) -> Outcome<String> {
        let proposals = Vec::from_iter(proposals.iter().map(|one| (&*one.node, one)));
        self.drain_and_arm(proposals, BOOT, |proposal, record, gate, jobs| {
            let jobs = &jobs.of(gate.cluster, gate.node, record);
            record.agree_to_boot_once(gate, proposal, jobs, force)
        })
        .await
    }

    async fn cancel_once(&self, nodes: &str) -> Result<Outcome<(String, String)>> {
        self.cancel_each(nodes, |record, gate| {
            // An install and its failure are for `install --cancel`.
            Ok(
                match record.arming.is_some() || record.phase == Phase::Failed {
                    true => "had no one-off boot",
                    false => record.cancel(gate.now),
                },
            )
        })
        .await
    }
}
