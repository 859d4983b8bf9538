//! `provision image`

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Subcommand;
use indicatif::HumanBytes;

use super::Paths;
use super::table::aligned;
use crate::image::{Image, Images, ensure_built};
use crate::inventory;

#[derive(Subcommand)]
pub enum Command {
    /// Build an image from the head's apt sources, unless its newest build fits the inventory
    Build {
        /// One of the inventory's `images` [default: all of them]
        name: Option<String>,
        /// Build anyway, to pick up package updates
        #[arg(long)]
        force: bool,
    },
    /// List the builds, oldest first
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        match self {
            Self::Build { name, force } => build(paths, name, force)?,
            Self::List { json } => list(paths, json)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn build(paths: &Paths, name: Option<String>, force: bool) -> Result<()> {
    let (_, cluster) = inventory::load(&paths.inventory, &paths.state)?;
    let images = Images::new(&paths.state);
    let names = match name {
        Some(name) => vec![name],
        None => cluster.site.images.keys().cloned().collect(),
    };
    ensure!(!names.is_empty(), "the inventory has no `images`");
    let before = images.list()?;
    for name in names {
        let image = ensure_built(&cluster, &name, &images, force)?;
        if before.contains(&image) {
            eprintln!("{name} already fits the inventory; --force builds it with today's packages");
        }
        writeln!(std::io::stdout(), "{name}@{}", image.hash)?;
    }
    Ok(())
}

fn list(paths: &Paths, json: bool) -> Result<()> {
    let (images, damaged) = Images::new(&paths.state).scan()?;
    for why in damaged {
        eprintln!("warning: {why}");
    }
    let mut out = std::io::stdout().lock();
    if json {
        writeln!(out, "{:#}", serde_json::json!({ "images": images }))?;
    } else if images.is_empty() {
        eprintln!("there are no images; run `provision image build`");
    } else {
        let row = |image: &Image| {
            vec![
                image.name.clone(),
                image.hash.clone(),
                format!("{:.0}", image.built),
                HumanBytes(image.root_size).to_string(),
            ]
        };
        let rows = images.iter().map(row).collect();
        write!(out, "{}", aligned(&["NAME", "HASH", "BUILT", "SIZE"], rows))?;
    }
    Ok(())
}
