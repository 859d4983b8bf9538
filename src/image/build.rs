//! Building an image: reusing a build, or starting from a parent's or from nothing.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};

use super::build_root::BuildRoot;
use super::contents::Heritage;
use super::files::Files;
use super::install::Installer;
use super::recipe::Recipe;
use super::stand_ins::StandIns;
use super::store::Origin;
use super::tree::{inside, remove};
use super::{BuildRepos, Image, Images, Secrets, needs};
use crate::inventory::{Arch, Cluster};

/// The keys that DKMS makes for itself, to sign what it builds.
const SIGNING_KEYS: [&str; 4] = [
    "/var/lib/dkms/mok.key",
    "/var/lib/dkms/mok.pub",
    "/var/lib/shim-signed/mok/MOK.priv",
    "/var/lib/shim-signed/mok/MOK.der",
];

/// Makes builds for one processor.
pub struct Builder<'a> {
    pub cluster: &'a Cluster,
    pub arch: Arch,
    pub images: &'a Images,
    /// The repos of the image that is asked for, which has all that its parents' builds need.
    pub repos: &'a BuildRepos,
    pub secrets: Secrets,
}

/// A recipe with all its inputs read.
struct Plan {
    recipe: Recipe,
    files: Files,
    repos: BuildRepos,
    snapshots: BTreeMap<String, String>,
    /// The build of the imported image that it extends.
    import: Option<Image>,
    /// The digest of what the recipe asks for, without and with what its nodes need.
    own_digest: String,
    digest: String,
}

/// The build that another starts from.
struct Base {
    build: Image,
    plan: Plan,
    heritage: Heritage,
}

impl Builder<'_> {
    /// Makes a build that fits the inventory and the snapshots the image's newest: one that exists,
    /// unless `force`, or else a new one. An imported image is never built.
    pub fn ensure(&self, name: &str, force: bool) -> Result<Image> {
        let plan = self.plan(name)?;
        if plan.recipe.declared.imported {
            return self.imported(name);
        }
        let fitting = || -> Result<Option<Image>> {
            let fits = |it: &Image| it.recipe == plan.digest && it.snapshots == plan.snapshots;
            Ok(self.builds_of(name)?.find(|it| !force && fits(it)))
        };
        if let Some(image) = fitting()? {
            if self.builds_of(name)?.next().as_ref() == Some(&image) {
                return Ok(image);
            }
            let _lock = self.images.lock()?;
            return self.images.make_newest(&image);
        }
        let base = self.base_for(&plan)?;
        let mut work = BuildRoot::new(self.images)?;
        // The build that we waited for may have been this one.
        if let Some(image) = fitting()? {
            return self.images.make_newest(&image);
        }
        work.set_arch(self.arch)?;
        work.proxied = plan.recipe.uses_heads_sources();
        self.build(&work, &plan, base.as_ref())
    }

    fn plan(&self, name: &str) -> Result<Plan> {
        let recipe = Recipe::new(self.cluster, name, self.arch)?;
        let files = Files::read(&recipe.declared.files)?;
        let import = recipe.declared.import.as_deref();
        let import = import.map(|name| self.imported(name)).transpose()?;
        let repos = self.repos.only(&recipe.declared.repos);
        let inputs = [
            files.digest(),
            repos.choices(),
            import.iter().map(|build| &*build.hash).collect(),
        ];
        let (own_digest, digest) = recipe.digests(&inputs);
        Ok(Plan {
            recipe,
            files,
            snapshots: repos.snapshots(),
            repos,
            import,
            own_digest,
            digest,
        })
    }

    /// The image's builds, newest first.
    fn builds_of(&self, name: &str) -> Result<impl Iterator<Item = Image>> {
        let all = self.images.list()?.into_iter().rev();
        Ok(all.filter(move |image| image.name == name && image.arch == self.arch))
    }

    fn imported(&self, name: &str) -> Result<Image> {
        self.builds_of(name)?.next().with_context(|| {
            let arch = self.arch;
            format!(
                "`{name}` is `imported`, and has no {arch} build; \
                 run `provision image import {name} SOURCE`"
            )
        })
    }

    /// A build of the nearest ancestor to which the plan only adds. It is made if there is none.
    fn base_for(&self, child: &Plan) -> Result<Option<Base>> {
        for name in &child.recipe.declared.ancestors {
            let parent = Recipe::new(self.cluster, name, self.arch)?;
            if parent.declared.imported || !child.recipe.adds_to(&parent) {
                continue;
            }
            let plan = self.plan(name)?;
            // What the parent's `run` has made of its files cannot be undone.
            let keeps_files = match parent.declared.run.is_empty() {
                true => child.files.cover(&plan.files),
                false => child.files.include(&plan.files),
            };
            if !keeps_files {
                continue;
            }
            let mut found = self.made_by(&plan)?;
            if found.is_none() {
                let made = self.ensure(name, false);
                made.with_context(|| format!("cannot build its parent `{name}`"))?;
                found = self.made_by(&plan)?;
            }
            if let Some((build, heritage)) = found {
                return Ok(Some(Base {
                    build,
                    plan,
                    heritage,
                }));
            }
        }
        let Some(build) = child.import.clone() else {
            return Ok(None);
        };
        Ok(Some(Base {
            plan: self.plan(&build.name)?,
            build,
            heritage: Heritage::default(),
        }))
    }

    /// The newest build that is just what the plan's recipe makes, for whichever nodes.
    fn made_by(&self, plan: &Plan) -> Result<Option<(Image, Heritage)>> {
        let builds = self.builds_of(&plan.recipe.declared.name)?;
        let mut builds = builds.filter(|build| build.snapshots == plan.snapshots);
        Ok(builds.find_map(|build| {
            let heritage = self.images.contents(&build.hash).ok()?.heritage;
            (heritage.recipe == plan.own_digest).then_some((build, heritage))
        }))
    }

    fn build(&self, work: &BuildRoot, plan: &Plan, base: Option<&Base>) -> Result<Image> {
        let (recipe, tree) = (&plan.recipe, work.path("tree"));
        let (name, arch) = (&recipe.declared.name, self.arch);
        let installs = base.is_none_or(|base| {
            base.plan.recipe.packages != recipe.packages
                || base.heritage.wanted_by_nodes != recipe.node_packages
        });
        if installs {
            Installer::require_tools(recipe)?;
        }
        match base {
            Some(Base { build, .. }) => eprintln!(
                "building the image {name} for {arch}, from {}@{}",
                build.name, build.hash
            ),
            None => eprintln!("building the image {name} for {arch}, which takes a few minutes"),
        }
        if let Some(edited) = self
            .builds_of(name)?
            .next()
            .filter(|it| it.parent.is_some())
        {
            let hash = edited.hash;
            eprintln!("  note: it will not have what was changed by hand in {name}@{hash}");
        }

        let (no_files, no_heritage) = Default::default();
        let inherited = base.map_or(&no_files, |base| &base.plan.files);
        let parent: &Heritage = base.map_or(&no_heritage, |base| &base.heritage);
        let mut stamps = Default::default();
        if let Some(base) = base {
            work.unpack(&base.build)?;
            stamps = inherited.stamps(&tree)?;
        }
        let mut stand_ins = StandIns::new(tree.clone());
        let mut added_for_nodes = parent.added_for_nodes.clone();
        if installs {
            let installer = Installer::new(work, recipe, &plan.repos)?;
            if base.is_none() {
                installer.bootstrap()?;
            }
            added_for_nodes = installer.install(parent, &mut stand_ins)?;
        }
        plan.files.write(&tree, inherited, &stamps)?;
        let done = base.map_or(0, |base| base.plan.recipe.declared.run.len());
        for script in &recipe.declared.run[done..] {
            let kernel = inside(&tree, || needs::check(false))?;
            stand_ins.name_kernel(&kernel.version)?;
            run(work, plan, script, &kernel.version).context("its `run` failed")?;
        }
        stand_ins.remove()?;
        inside(&tree, || {
            Ok((SIGNING_KEYS.iter()).try_for_each(|key| remove(key.as_ref()))?)
        })?;
        if !recipe.declared.files.is_empty() || !recipe.declared.run.is_empty() {
            // Either may have brought a module.
            let kernel = inside(&tree, || needs::check(false))?;
            work.run_inside(&["depmod", &kernel.version])?;
        }

        let mut origin = Origin {
            snapshots: plan.snapshots.clone(),
            base: base.map(|base| base.build.hash.clone()),
            ..Origin::default()
        };
        origin.contents.heritage = Heritage {
            recipe: plan.own_digest.clone(),
            wanted_by_nodes: recipe.node_packages.clone(),
            added_for_nodes,
        };
        work.complete(recipe, &plan.digest, origin, self.secrets)
    }
}

fn run(work: &BuildRoot, plan: &Plan, script: &str, kernel: &str) -> Result<()> {
    // The caller has left the head's network if there are repos to reach.
    let namespaces: &[&str] = if plan.repos.0.is_empty() {
        &["--net"]
    } else {
        &[]
    };
    let mut command = work.command(namespaces);
    work.offer_repos(&plan.recipe, &plan.repos, &mut command)?;
    fs::write(work.path("share/run.sh"), script)?;
    let start = "echo \"I: running the recipe's script\"; exec sh -e /run/provision/run.sh";
    command.args(["setsid", "--wait", "sh", "enter.sh", "sh", "-c", start]);
    command.envs([("KERNEL", kernel), ("DEBIAN_FRONTEND", "noninteractive")]);
    work.run_logged(command)
}
