//! An image's repos, served on loopback for as long as a command needs them.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::image::{self, BuildRepos, Builder, Image, Images, Secrets, ServedRepo};
use crate::inventory::{Arch, Cluster, ImageRecipe, Site};
use crate::mirror::{self, Hold, Mirror};
use crate::services::http::mirror::Loopback;
use crate::text::printable;

/// The repos of one build, and the server that lasts as long as this does.
pub struct Served {
    pub build_repos: BuildRepos,
    mirror: Arc<Mirror>,
    _server: Option<(Loopback, Hold)>,
}

impl Served {
    /// Chooses a snapshot of each of the recipe's repos, and serves them. `before_listening` may
    /// move this thread to another network. Upstream is still asked from here.
    pub fn start(
        site: &Site,
        recipe: &ImageRecipe,
        arch: Arch,
        state: &Path,
        before_listening: fn() -> Result<()>,
    ) -> Result<Self> {
        let mirror = Arc::new(Mirror::new(state));
        let hold = (!recipe.repos.is_empty())
            .then(|| mirror.hold())
            .transpose()?;
        let mut repos = Vec::new();
        for name in &recipe.repos {
            let (repo, pin) = (&site.repos[name], recipe.pins.get(name));
            if pin.is_none() && mirror.current_id(name)?.is_none() {
                eprintln!("taking the first snapshot of the repo {name}");
            }
            let snapshot = mirror.snapshot_for(repo, pin.map(String::as_str), arch)?;
            repos.push((repo.clone(), snapshot.id().to_owned()));
        }
        // Its threads stay in the network that they start in.
        mirror::runtime();
        before_listening()?;
        let (mut build_repos, mut _server) = (BuildRepos::default(), None);
        if let Some(hold) = hold {
            let loopback = Loopback::start(mirror.clone(), repos.clone())?;
            for (repo, snapshot) in repos {
                let url = loopback.url(&repo.name);
                build_repos.0.push(ServedRepo {
                    layout: mirror.layout(&repo, &snapshot, arch, Some(&recipe.release))?,
                    repo,
                    snapshot,
                    url,
                });
            }
            _server = Some((loopback, hold));
        }
        Ok(Self {
            build_repos,
            mirror,
            _server,
        })
    }
}

/// [`Builder::ensure`], through the mirror.
pub fn ensure_built(
    cluster: &Cluster,
    name: &str,
    arch: Arch,
    state: &Path,
    force: bool,
    secrets: Secrets,
) -> Result<Image> {
    let build = || {
        let recipe = image::declared(&cluster.site, name)?;
        // Without repos, packages come over the head's network. Without root, nothing is built.
        let needs_network = recipe.repos.is_empty() || !nix::unistd::geteuid().is_root();
        let confine = if needs_network {
            || Ok(())
        } else {
            image::leave_network
        };
        let served = Served::start(&cluster.site, recipe, arch, state, confine)?;
        let repos = &served.build_repos;
        let builder = Builder {
            cluster,
            arch,
            images: &Images::new(state),
            repos,
            secrets,
        };
        builder.ensure(name, force).inspect_err(|_| {
            // The package manager was told only that the mirror had failed.
            let warnings = (repos.0.iter()).flat_map(|one| served.mirror.warnings(&one.repo));
            warnings.for_each(|warning| eprintln!("warning: {warning}"));
        })
    };
    // A thread of its own, since the caller stays on the head's network.
    let built: Result<_> = std::thread::scope(|scope| scope.spawn(build).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    built.with_context(|| format!("cannot build the image `{}`", printable(name, 80)))
}
