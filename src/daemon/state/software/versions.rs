//! Whether the batch system in an image or a repo can talk to the controller.

use anyhow::{Result, bail};

use super::Software;
use super::offers::{Offer, Supply, candidates};
use crate::daemon::state::view::View;
use crate::inventory::{Controller, Installer, Mismatch, Node, Repo, Role};
use crate::render::{batch_packages, gets_usual_daemon, plain_name};

const FIX: &str = "name packages of a version that suits in `batch.packages`, with their repo in `repos`, \
    or upgrade the controller first";

impl Software {
    /// Fails if it is certain that the node would get no batch software that can talk to the
    /// controller. This blocks.
    pub fn require_batch_software(
        &self,
        view: &View,
        node: &Node,
        supply: Supply,
        controller: Option<&Controller>,
    ) -> Result<()> {
        let cluster = &*view.cluster;
        let (Some(batch), Some(system)) = (&cluster.site.batch, cluster.system_of(node)) else {
            return Ok(());
        };
        let facts = batch.kind.facts();
        let wanted = batch_packages(cluster, node);
        let is_its_own = match (node.settings.role, &facts.client) {
            (Role::Compute, _) => facts.daemon.is_package,
            (Role::Login, Some(client)) if !wanted.is_empty() => client.is_package,
            _ => return Ok(()),
        };
        let post = node.settings.post.as_deref().unwrap_or_default();
        let is_replaced = |name: &String| name.starts_with(system.installer.name());
        let has_own_answers = system.native().is_some()
            && (node.settings.answers.is_some()
                || system.answers.is_some()
                || view.sources.templates.keys().any(is_replaced));
        if post.contains(batch.kind.name()) || has_own_answers {
            // Either may bring packages from elsewhere.
            return Ok(());
        }
        let build = match supply {
            Supply::Install(image, _) => self.build(image),
            Supply::Update(_) => None,
        };
        let (Supply::Install(_, snapshots) | Supply::Update(snapshots)) = supply;
        let lists = match &build {
            Some(build) => {
                (self.offers.of_build(facts, &self.images, &build.hash)).map(|it| vec![(None, it)])
            }
            None => (cluster.site.repos_of(system))
                .map(|repo| {
                    let id = snapshots.get(&repo.name)?;
                    Some((
                        repo.priority,
                        self.offers.of_repo(facts, &self.mirror, &repo.name, id)?,
                    ))
                })
                .collect(),
        };
        let Some(lists) = lists.filter(|lists| !lists.is_empty()) else {
            return Ok(());
        };
        let arches = [
            "",
            "all",
            "noarch",
            system.arch.name(),
            system.arch.debian_name(),
        ];
        let offers = lists.iter().flat_map(|(priority, list)| {
            let priority = priority.unwrap_or(Repo::USUAL_PRIORITY);
            list.iter().map(move |offer| (priority, offer))
        });
        let ranked = Vec::from_iter(
            offers.filter(|(_, it)| is_its_own(&it.name) && arches.contains(&&*it.arch)),
        );
        let is_first = |(priority, offer): &&(u32, &Offer)| {
            !(ranked.iter()).any(|(other, its)| other < priority && its.name == offer.name)
        };
        let mut offers = Vec::from_iter(ranked.iter().filter(is_first).map(|(_, offer)| *offer));
        let listed = node.settings.packages.iter().map(String::as_str);
        let wanted = Vec::from_iter(listed.chain(wanted));
        let names = Vec::from_iter(wanted.iter().copied().map(plain_name));
        // A package that only depends on the daemon's leaves open which one that is.
        if build.is_none() && names.iter().any(|name| is_its_own(name)) {
            offers.retain(|offer| names.contains(&&*offer.name));
        }
        let is_update = matches!(supply, Supply::Update(_));
        let is_kickstart = system.installer == Installer::Kickstart && !is_update;
        if offers.is_empty() && is_kickstart && gets_usual_daemon(cluster, node) {
            bail!(
                "the repos of `{}` have no {}; add the repo that has it, or name your own packages in `batch.packages`",
                system.name,
                facts.daemon.name
            );
        }
        let Some(controller) = controller else {
            return Ok(());
        };
        let judge = |offer: &&Offer| {
            let mismatch = (facts.mismatch)(&offer.version, &controller.version);
            let mismatch = mismatch.filter(|it| !is_update || *it == Mismatch::TooNew)?;
            Some(mismatch.describe(&offer.name, &offer.version, &controller.version))
        };
        let offers = candidates(&offers, if build.is_some() { &[] } else { &wanted });
        let reasons = Option::<Vec<_>>::from_iter(offers.iter().map(judge));
        match (reasons.and_then(|mut reasons| reasons.pop()), build) {
            (None, _) => Ok(()),
            (Some(why), Some(build)) => bail!("in the image `{}`, {why}; {FIX}", build.name),
            (Some(why), None) => bail!("in the repos of `{}`, {why}; {FIX}", system.name),
        }
    }
}
