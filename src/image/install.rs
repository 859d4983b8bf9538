//! Bringing a tree's packages to what a recipe asks for, with the head's apt or dnf.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::apt_sources::{AptSources, apt_settings};
use super::build_root::{BuildRoot, SHARE};
use super::contents::Heritage;
use super::recipe::Recipe;
use super::stand_ins::StandIns;
use super::tree::inside;
use super::{BuildRepos, head, kernel, needs};
use crate::inventory::PackageFormat;

/// A package manager at work on the tree. `apt.sh` and `dnf.sh` take the same orders.
pub struct Installer<'a> {
    work: &'a BuildRoot<'a>,
    recipe: &'a Recipe,
}

impl<'a> Installer<'a> {
    pub fn require_tools(recipe: &Recipe) -> Result<()> {
        if recipe.format() == PackageFormat::Rpm {
            return head::require(&["dnf", "rpm"]);
        }
        ensure!(
            head::has("apt-get"),
            "deb packages are installed with apt, which this machine lacks; \
             make the tree on a Debian machine, and give it to `provision image import`"
        );
        head::require(&["mmdebstrap"])
    }

    /// Tells the package manager of the repos.
    pub fn new(work: &'a BuildRoot<'a>, recipe: &'a Recipe, repos: &BuildRepos) -> Result<Self> {
        let release = &recipe.declared.release;
        let excluded = recipe.packages.removals.iter().map(|it| format!("{it}\n"));
        fs::write(work.path("excluded"), String::from_iter(excluded))?;
        let share = work.new_share()?;
        if recipe.format() == PackageFormat::Rpm {
            let seen = format!("/tree{SHARE}");
            repos.write(release, recipe.arch, &share, Path::new(&seen))?;
            return Ok(Self { work, recipe });
        }
        // The tree's programs can write to `share`, and apt is not confined.
        let folder = work.path("repos");
        fs::create_dir(&folder)?;
        repos.write(release, recipe.arch, &folder, &folder)?;
        let mut settings = "Acquire::Retries \"3\";\n".to_owned();
        // With repos, an install points the node at the head.
        let mut for_nodes = String::new();
        if recipe.uses_heads_sources() {
            let sources = AptSources::of_head(release)?;
            fs::write(folder.join("sources.list"), sources.for_build())?;
            (settings, for_nodes) = (apt_settings()?, sources.for_nodes());
        }
        settings += &fs::read_to_string(folder.join("repos.conf")).unwrap_or_default();
        fs::write(work.path("apt.conf"), settings)?;
        if recipe.declared.import.is_none() {
            fs::write(work.path("node-sources.list"), for_nodes)?;
        }
        Ok(Self { work, recipe })
    }

    /// Makes the least tree in which packages can be installed.
    pub fn bootstrap(&self) -> Result<()> {
        let Recipe { declared, arch, .. } = self.recipe;
        if self.recipe.format() == PackageFormat::Rpm {
            return Ok(fs::create_dir(self.work.path("tree"))?);
        }
        let base = Vec::from_iter(self.recipe.packages.base.iter().map(String::as_str)).join(",");
        let arch = arch.debian_name();
        (self.work).run(&["sh", "bootstrap.sh", &declared.release, arch, &base])
    }

    /// Installs and removes, and returns the packages that are there only for the image's nodes.
    /// `parent` describes the build that the tree comes from.
    pub fn install(&self, parent: &Heritage, stand_ins: &mut StandIns) -> Result<BTreeSet<String>> {
        let (recipe, tree) = (self.recipe, self.work.path("tree"));
        let (packages, is_rpm) = (&recipe.packages, recipe.format() == PackageFormat::Rpm);
        if is_rpm {
            stand_ins.make_no_initrd()?;
        } else {
            stand_ins.start_no_daemon()?;
        }
        self.run(&["open"])?;
        let mut for_nodes = parent.added_for_nodes.clone();
        if !parent.wanted_by_nodes.is_subset(&recipe.node_packages) {
            self.order("remove", &std::mem::take(&mut for_nodes))?;
        }
        self.order("remove", &packages.removals)?;
        let streams = packages.streams.iter();
        let streams = Vec::from_iter(streams.map(|(module, stream)| format!("{module}:{stream}")));
        self.order("streams", &streams)?;

        // The kernel comes first, so that it is known when a driver's package asks for it.
        let mut wanted = &packages.base | &packages.kernel;
        if parent.recipe.is_empty() {
            self.order("install", &wanted)?;
        }
        self.order("hold", &packages.held)?;
        if let Ok(kernel) = inside(&tree, || needs::check(false)) {
            stand_ins.name_kernel(&kernel.version)?;
        }
        // Each order repeats the earlier ones' packages, so that it cannot displace one.
        if !packages.listed.is_empty() {
            wanted.extend(packages.listed.iter().cloned());
            self.order("install", &wanted)?;
        }
        if parent.recipe.is_empty() {
            self.order("optional", &packages.firmware)?;
        }
        let before = self.installed()?;
        wanted.extend(recipe.node_packages.iter().cloned());
        self.order("install", &wanted)?;
        for_nodes.extend(&self.installed()? - &before);
        self.run(&["close"])?;
        if is_rpm && packages.held.is_some() {
            inside(&tree, kernel::hold_rpms)?;
        }
        Ok(for_nodes)
    }

    fn installed(&self) -> Result<BTreeSet<String>> {
        self.run(&["list"])?;
        let names = fs::read_to_string(self.work.path("installed"))?;
        Ok(names.lines().map(String::from).collect())
    }

    /// Gives an order, unless it has nothing to work on.
    fn order<'w>(&self, order: &str, words: impl IntoIterator<Item = &'w String>) -> Result<()> {
        let words = Vec::from_iter(words.into_iter().map(String::as_str));
        match words.is_empty() {
            true => Ok(()),
            false => self.run(&[&[order], &words[..]].concat()),
        }
    }

    fn run(&self, words: &[&str]) -> Result<()> {
        let Recipe { declared, arch, .. } = self.recipe;
        let (script, arch) = match self.recipe.format() {
            PackageFormat::Deb => ("apt.sh", arch.debian_name()),
            PackageFormat::Rpm => ("dnf.sh", arch.rpm_name()),
        };
        (self.work).run(&[&["sh", script, &declared.release, arch], words].concat())
    }
}
