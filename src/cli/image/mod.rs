//! `provision image`

mod inspect;
mod label;
mod served;

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use indicatif::HumanBytes;
use label::{label, named};
use served::Served;
pub use served::ensure_built;

use super::Paths;
use crate::api::AuditEntry;
use crate::image::{self, Image, Images, Secrets};
use crate::inventory::{self, Arch, ImageRef};
use crate::retention::{BuildUse, Roots};
use crate::text::counted;

#[derive(Subcommand)]
pub enum Command {
    /// Build an image from packages, for each processor that uses it, unless a build fits the inventory
    Build {
        /// One of the inventory's `images` [default: all but the imported ones]
        name: Option<String>,
        /// Build anyway
        #[arg(long)]
        force: bool,
        /// Build only for this processor
        #[arg(long, value_parser = arch())]
        arch: Option<Arch>,
        #[command(flatten)]
        scrub: Scrub,
    },
    /// Make a build from an OCI or Docker archive, a tarball or a folder
    Import {
        /// One of the inventory's `images`, with `imported: true`
        name: String,
        source: PathBuf,
        /// The image to take from an archive for several processors [default: each that a system uses]
        #[arg(long, value_parser = arch())]
        arch: Option<Arch>,
        #[command(flatten)]
        scrub: Scrub,
    },
    /// Run a shell or a command in a copy of a build, and keep the result as a new build
    Shell {
        #[arg(value_name = "NAME[@HASH]", value_parser = reference)]
        image: ImageRef,
        /// The processor, if the image has builds for several
        #[arg(long, value_parser = arch())]
        arch: Option<Arch>,
        #[command(flatten)]
        scrub: Scrub,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// List the builds, oldest first
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the packages and files that differ between two builds
    Diff {
        #[arg(value_name = "NAME[@HASH]", value_parser = reference)]
        from: ImageRef,
        /// By default the first is compared with the build before it
        #[arg(value_name = "NAME[@HASH]", value_parser = reference)]
        to: Option<ImageRef>,
        /// The processor, if the first image has builds for several
        #[arg(long, value_parser = arch())]
        arch: Option<Arch>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove the builds that are not the newest, pinned, on a node or changed by hand
    Gc {
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
        /// Also remove this build, although it has changes made by hand
        #[arg(long, value_name = "NAME@HASH", value_parser = reference)]
        forget: Vec<ImageRef>,
    },
}

#[derive(Args)]
pub struct Scrub {
    /// Leave keys and password hashes out, in place of refusing an image that has them
    #[arg(long)]
    scrub: bool,
}

impl From<Scrub> for Secrets {
    fn from(flag: Scrub) -> Self {
        if flag.scrub {
            Self::Scrub
        } else {
            Self::Refuse
        }
    }
}

fn arch() -> impl TypedValueParser<Value = Arch> {
    PossibleValuesParser::new(Arch::WORDS).try_map(|word| word.parse().or(Err("no such processor")))
}

fn reference(text: &str) -> Result<ImageRef, &'static str> {
    let (name, pin) = match text.split_once('@') {
        Some((_, "")) => return Err("a hash from `provision image list` must follow the @"),
        Some((name, pin)) => (name, Some(pin.to_owned())),
        None => (text, None),
    };
    let name = name.to_owned();
    Ok(ImageRef { name, pin })
}

impl Command {
    /// What the history records of it, or `None` if it only reads. The command of a `shell` is left
    /// out, since it may hold a secret.
    pub fn audit_entry(&self) -> Option<AuditEntry> {
        Some(match self {
            Self::List { .. } | Self::Diff { .. } | Self::Gc { dry_run: true, .. } => return None,
            Self::Gc { forget, .. } => {
                (forget.iter()).fold(AuditEntry::new("image gc"), |entry, build| {
                    entry
                        .with("--forget", true)
                        .of(&build.name, build.pin.as_ref())
                })
            }
            Self::Build { name, force, .. } => (AuditEntry::new("image build"))
                .with(name.as_deref().unwrap_or_default(), name.is_some())
                .with("--force", *force),
            Self::Import { name, source, .. } => {
                AuditEntry::new(format!("image import {name} {}", source.display()))
            }
            Self::Shell { image, .. } => {
                AuditEntry::new("image shell").of(&image.name, image.pin.as_ref())
            }
        })
    }

    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let images = Images::new(&paths.state);
        match self {
            Self::Build {
                name,
                force,
                arch,
                scrub,
            } => build(paths, name, arch, force, scrub.into())?,
            Self::Import {
                name,
                source,
                arch,
                scrub,
            } => {
                let (_, cluster) = inventory::load(&paths.inventory, &paths.state)?;
                let builds = image::import(&cluster, &name, arch, &images, &source, scrub.into());
                let builds =
                    builds.with_context(|| format!("cannot import {}", source.display()))?;
                builds.iter().try_for_each(print)?;
            }
            Self::Shell {
                image,
                arch,
                scrub,
                command,
            } => shell(paths, &image, arch, &command, scrub.into())?,
            Self::List { json } => inspect::list(&images, json)?,
            Self::Diff {
                from,
                to,
                arch,
                json,
            } => inspect::diff(&images, &from, to.as_ref(), arch, json)?,
            Self::Gc { dry_run, forget } => collect(paths, &images, &forget, dry_run)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(image: &Image) -> Result<()> {
    Ok(writeln!(stdout(), "{}", label(image))?)
}

fn build(
    paths: &Paths,
    name: Option<String>,
    arch: Option<Arch>,
    force: bool,
    secrets: Secrets,
) -> Result<()> {
    let (_, cluster) = inventory::load(&paths.inventory, &paths.state)?;
    let site = &cluster.site;
    let mut recipes = match &name {
        Some(name) => vec![image::declared(site, name)?],
        None => site.images.values().filter(|it| !it.imported).collect(),
    };
    // Parents first, so that a child starts from what --force has just made.
    recipes.sort_by_key(|recipe| recipe.ancestors.len());
    let mut wanted = Vec::new();
    for recipe in recipes {
        let mut arches = image::arches(site, &recipe.name);
        match arch {
            Some(arch) if name.is_some() => arches = vec![arch],
            _ => arches.retain(|one| arch.is_none_or(|arch| arch == *one)),
        }
        wanted.extend(arches.into_iter().map(|arch| (recipe, arch)));
    }
    let for_arch = arch.map(|arch| format!(" for {arch}")).unwrap_or_default();
    ensure!(
        !wanted.is_empty(),
        "the inventory has no `images` to build{for_arch}"
    );
    let before = Images::new(&paths.state).list()?;
    for (recipe, arch) in wanted {
        let name = &recipe.name;
        let image = ensure_built(&cluster, name, arch, &paths.state, force, secrets)?;
        if recipe.imported {
            eprintln!("{name} is imported, so only `provision image import` renews it");
        } else if before.contains(&image) {
            eprintln!("{name} already fits the inventory; --force builds it again");
        } else if before.iter().any(|earlier| earlier.hash == image.hash) {
            eprintln!("an earlier build of {name} fits the inventory, and is now its newest");
        }
        print(&image)?;
    }
    Ok(())
}

fn shell(
    paths: &Paths,
    wanted: &ImageRef,
    arch: Option<Arch>,
    command: &[OsString],
    secrets: Secrets,
) -> Result<()> {
    let (_, cluster) = inventory::load(&paths.inventory, &paths.state)?;
    let images = Images::new(&paths.state);
    let mut recipe = image::declared(&cluster.site, &wanted.name)?.clone();
    let parent = named(&images.list()?, wanted, arch)?.clone();
    recipe.pins.extend(parent.snapshots.clone());
    let served = Served::start(
        &cluster.site,
        &recipe,
        parent.arch,
        &paths.state,
        image::leave_network,
    )?;
    match image::shell(
        &cluster,
        &parent,
        &images,
        &served.build_repos,
        command,
        secrets,
    )? {
        Some(image) => print(&image)?,
        None => eprintln!("nothing has changed, so there is no new build"),
    }
    Ok(())
}

fn collect(paths: &Paths, images: &Images, forget: &[ImageRef], dry_run: bool) -> Result<()> {
    let _lock = images.lock()?;
    let builds = images.list()?;
    let forgotten = forget.iter().map(|wanted| image::pick(&builds, wanted));
    let forgotten = forgotten.collect::<Result<Vec<_>>>()?;
    let roots = Roots::read(&paths.inventory, &paths.state)?;
    let (mut count, mut bytes) = (0, 0);
    for (image, usage) in roots.builds(&builds) {
        let (label, is_named) = (label(image), forgotten.contains(&image));
        if usage == BuildUse::Needed {
            if is_named {
                eprintln!("note: {label} stays, since it is the newest or in use");
            }
        } else if usage == BuildUse::ChangedByHand && !is_named {
            eprintln!(
                "note: {label} is unused, but was changed by hand; `--forget {label}` removes it"
            );
        } else {
            if !dry_run {
                images.remove(image)?;
            }
            print(image)?;
            let extras: u64 = image.extras.values().map(|extra| extra.size).sum();
            (count, bytes) = (count + 1, bytes + image.root_size + extras);
        }
    }
    let verb = if dry_run { "would remove" } else { "removed" };
    eprintln!("{verb} {}: {}", counted(count, "build"), HumanBytes(bytes));
    Ok(())
}
