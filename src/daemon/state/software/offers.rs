//! The batch system's packages in builds and snapshots.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::image::Images;
use crate::inventory::BatchFacts;
use crate::lifecycle::Snapshots;
use crate::mirror::Mirror;

/// Where a node is to get its packages from.
#[derive(Clone, Copy)]
pub enum Supply<'a> {
    /// A build or an installer, and the snapshots that go with it.
    Install(&'a str, &'a Snapshots),
    /// An upgrade in place, which takes no package back.
    Update(&'a Snapshots),
}

/// One of the batch system's packages. `arch` is empty for an image's.
pub struct Offer {
    pub name: String,
    pub version: String,
    pub arch: String,
}

/// Those of one build or snapshot. `None` if it has no list of packages.
type Listed = Option<Arc<[Offer]>>;

/// Neither a build nor a snapshot ever changes, so each is read once. That blocks.
#[derive(Default)]
pub struct Offers(Mutex<HashMap<String, Listed>>);

impl Offers {
    pub fn of_build(&self, facts: &BatchFacts, images: &Images, hash: &str) -> Listed {
        self.of(facts, hash, || {
            let packages = images.contents(hash).ok()?.packages;
            // dpkg's list has `NAME:ARCH`, and rpm's `NAME.ARCH`.
            let offer = |(name, version): (String, String)| Offer {
                name: name.split([':', '.']).next().unwrap_or_default().into(),
                version,
                arch: String::new(),
            };
            Some(packages.into_iter().map(offer).collect())
        })
    }

    pub fn of_repo(&self, facts: &BatchFacts, mirror: &Mirror, repo: &str, id: &str) -> Listed {
        self.of(facts, &format!("{repo}@{id}"), || {
            let snapshot = mirror.load(repo, id).ok()?;
            let offers = snapshot.packages().map(|package| Offer {
                name: package.name.clone(),
                version: package.version.clone(),
                arch: package.arch.clone(),
            });
            Some(offers.collect())
        })
    }

    fn of(
        &self,
        facts: &BatchFacts,
        source: &str,
        read: impl FnOnce() -> Option<Vec<Offer>>,
    ) -> Listed {
        let is_wanted = |offer: &Offer| {
            (facts.daemon.is_package)(&offer.name)
                || (facts.client.as_ref()).is_some_and(|client| (client.is_package)(&offer.name))
        };
        let read = || {
            let all = read().filter(|all| !all.is_empty())?;
            Some(all.into_iter().filter(is_wanted).collect())
        };
        let mut known = self.0.lock();
        let found = known.entry(format!("{} {source}", facts.title));
        found.or_insert_with(read).clone()
    }
}
