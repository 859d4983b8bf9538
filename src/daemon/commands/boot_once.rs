//! `boot --once`: propose, and arm what the admin agrees to.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokio::task::block_in_place;

use super::arming::{Arming, Drainer};
use super::handler::Handler;
use crate::api::{Outcome, call};
use crate::boot::site_file;
use crate::daemon::netboot::Rescue;
use crate::daemon::state::{Fleet, Rescuer, Rescuers, Selector, Software, View};
use crate::inventory::{Node, RESCUE, Site};
use crate::lifecycle::OnceProposal;
use crate::lifecycle::{Act, Gate, OneOff, Program, Record, Workload};
use crate::render::{Disclosure, Document, Subject};

const BOOT: Drainer = Drainer {
    command: "boot",
    reason: "one-off boot",
};

/// Proposes, arms and cancels one-off boots.
pub struct OneOffBoots {
    pub fleet: Arc<Fleet>,
    pub selector: Arc<Selector>,
    pub software: Arc<Software>,
    pub arming: Arc<Arming>,
}

impl Handler<call::ProposeBoot> for OneOffBoots {
    async fn handle(&self, call: call::ProposeBoot) -> Result<Outcome<OnceProposal>> {
        block_in_place(|| self.propose(&call.nodes, &call.entry))
    }
}

impl Handler<call::Boot> for OneOffBoots {
    async fn handle(&self, call: call::Boot) -> Result<Outcome<String>> {
        let proposals = Vec::from_iter(call.proposals.iter().map(|one| (&*one.node, one)));
        let armed = self
            .arming
            .drain_and_arm(proposals, BOOT, |proposal, record, gate, jobs| {
                let jobs = &jobs.of(gate.cluster, gate.node, record);
                record.agree_to_boot_once(gate, proposal, jobs, call.force)
            });
        Ok(armed.await)
    }
}

impl Handler<call::CancelBoot> for OneOffBoots {
    async fn handle(&self, call: call::CancelBoot) -> Result<Outcome<(String, String)>> {
        let cancel = |record: &mut Record, gate: &Gate| Ok(record.cancel_once(gate.now));
        self.arming.cancel_each(&call.nodes, cancel).await
    }
}

impl OneOffBoots {
    fn propose(&self, nodes: &str, name: &str) -> Result<Outcome<OnceProposal>> {
        self.software.find_builds()?;
        let view = self.fleet.view();
        let nodes = self.selector.select_some(&view, nodes)?;
        let declared = (name != RESCUE).then(|| self.keep_entry(&view.cluster.site, name));
        let declared = declared.transpose()?;
        let mut rescuers = Rescuers::new(&self.software, &view.cluster);
        let mut outcome = Outcome::default();
        for node in nodes {
            let power = (view.cluster.slot_of(node)).filter(|_| !node.settings.protected);
            let entry = self.one_off_for(&view, node, declared.as_ref(), &mut rescuers);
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

    /// Sets aside the files of one of the inventory's `boot_entries`, as they are now.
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
            image: self
                .software
                .keep_boot_files(&file(&entry.kernel)?, initrd.as_deref())?,
            program: Some(Program {
                has_initrd: initrd.is_some(),
                args: entry.kernel_args.clone(),
            }),
        })
    }

    fn one_off_for(
        &self,
        view: &View,
        node: &Node,
        declared: Option<&OneOff>,
        rescuers: &mut Rescuers,
    ) -> Result<OneOff> {
        ensure!(
            node.is_ours(),
            "it has no `system`, has `boot: external` or is unmanaged, so we do not boot it; \
             give it a `system` and `boot: disk`, which installs nothing"
        );
        self.fleet.require_bound(node)?;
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
            None => self.rescue_for(view, node, rescuers)?,
        };
        self.software
            .require_loaders(view, node, &entry.image, Some(&entry))?;
        Ok(entry)
    }

    fn rescue_for(&self, view: &View, node: &Node, rescuers: &mut Rescuers) -> Result<OneOff> {
        ensure!(
            !node.settings.admin_keys.is_empty(),
            "it has no `admin_keys`, so nobody could log in"
        );
        let rescuer = rescuers.choose(node, &self.fleet.record(&node.name))?;
        let (image, build, documents) = match &rescuer {
            Rescuer::Build(build) => (
                &build.hash,
                Some(&**build),
                &[Document::Diskless, Document::Config][..],
            ),
            Rescuer::Installer(id) => (id, None, &[Document::KickstartRescue][..]),
        };
        let rescue = Rescue::new(&view.cluster, node, build);
        let subject = Subject::preview(rescue.cluster(), rescue.node(), build.map(Into::into));
        for &document in documents.iter().chain(&[Document::Secrets]) {
            let secrets = Disclosure::Secrets { node_key: "KEY" };
            subject.render(&view.templates, document, secrets)?;
        }
        Ok(OneOff {
            name: RESCUE.into(),
            image: image.clone(),
            program: None,
        })
    }
}
