//! The batch system's packages in builds and snapshots.

use std::collections::{HashMap, HashSet};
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
    /// Whether a node may not see it or not prefer it, as with a backport or another release's suite.
    may_be_passed_over: bool,
}

impl Offer {
    /// What orders it among its other versions: the epoch, and then each number.
    fn rank(&self) -> Vec<u64> {
        let epoch = (!self.version.contains(':')).then_some(0);
        let numbers = self.version.split(|c: char| !c.is_ascii_digit());
        (epoch
            .into_iter()
            .chain(numbers.filter_map(|it| it.parse().ok())))
        .collect()
    }
}

/// Those of `offers` that a package manager may take: of each name the version that `wanted` pins
/// with `=`, or else the highest.
pub fn candidates<'a>(offers: &[&'a Offer], wanted: &[&str]) -> Vec<&'a Offer> {
    let is_candidate = |offer: &&Offer| {
        let mut pins = wanted.iter().filter_map(|name| name.split_once('='));
        let beats_it = |other: &&Offer| {
            other.name == offer.name && !other.may_be_passed_over && other.rank() > offer.rank()
        };
        match pins.find(|(name, _)| *name == offer.name) {
            Some((_, pin)) => offer.version.starts_with(pin.trim_end_matches('*')),
            None => !offers.iter().any(beats_it),
        }
    };
    offers.iter().copied().filter(is_candidate).collect()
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
                may_be_passed_over: false,
            };
            Some(packages.into_iter().map(offer).collect())
        })
    }

    pub fn of_repo(&self, facts: &BatchFacts, mirror: &Mirror, repo: &str, id: &str) -> Listed {
        self.of(facts, &format!("{repo}@{id}"), || {
            let snapshot = mirror.load(repo, id).ok()?;
            let suites = &snapshot.summary.suites;
            let releases = HashSet::<_>::from_iter(suites.iter().map(|it| it.split('-').next()));
            let is_mixed = releases.len() > 1 || suites.iter().any(|it| it.ends_with("backports"));
            let offers = snapshot.packages().map(|package| Offer {
                name: package.name.clone(),
                version: package.version.clone(),
                arch: package.arch.clone(),
                may_be_passed_over: is_mixed,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_version_is_taken_unless_one_is_pinned_or_it_is_a_backport() {
        let taken = |wanted, may_be_passed_over| {
            let offers = ["23.11.10-1", "24.11.5-1", "23.11.9-1"].map(|version| Offer {
                name: "slurmd".into(),
                version: version.into(),
                arch: String::new(),
                may_be_passed_over,
            });
            let taken = candidates(&offers.each_ref(), &[wanted]);
            Vec::from_iter(taken.into_iter().map(|offer| offer.version.clone()))
        };
        assert_eq!(taken("slurmd", false), ["24.11.5-1"]);
        assert_eq!(taken("slurmd=23.11.9-1", false), ["23.11.9-1"]);
        assert_eq!(taken("slurmd", true).len(), 3);
    }
}
