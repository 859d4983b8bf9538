//! From another tool's files to an inventory. Each reader fills a [`Parsed`]; `settle` takes out what
//! `check` would refuse, and `write` folds the rest into ranges.

mod dhcpd;
mod networks;
mod options;
mod parsed;
mod settle;
mod table;
#[cfg(test)]
mod tests;
mod warewulf;
mod write;
mod xcat;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
pub use options::ImportOptions;
use parsed::Parsed;

const MAX_BYTES: u64 = 256 << 20;

/// The tool whose files are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Warewulf 4's nodes.conf
    Warewulf,
    /// What xCAT's `lsdef -z` prints
    Xcat,
    /// ISC dhcpd.conf
    Dhcpd,
    /// A table of names, MACs and addresses
    Csv,
}

/// An inventory made from another tool's files. Its messages are safe to print, and quote no value
/// that could be a secret.
pub struct Imported {
    pub yaml: String,
    pub nodes: usize,
    /// Nodes, or values of theirs, that are missing from the result because of a mistake.
    pub lost: Vec<String>,
    /// What has no place in an inventory, and what had to be assumed.
    pub notes: Vec<String>,
}

pub fn import(format: Format, files: &[PathBuf], options: &ImportOptions) -> Result<Imported> {
    let mut parsed = Parsed::default();
    let mut hosts = dhcpd::Hosts::default();
    for file in files {
        let read = match format {
            Format::Warewulf => warewulf::read(file, &mut parsed),
            Format::Xcat => read_text(file).and_then(|text| xcat::read(&text, &mut parsed)),
            Format::Dhcpd => read_text(file).and_then(|text| hosts.read(&text, files, &mut parsed)),
            Format::Csv => read_text(file).and_then(|text| table::read(&text, &mut parsed)),
        };
        read.with_context(|| format!("cannot import {}", file.display()))?;
    }
    hosts.add_to(&mut parsed);
    // Two such names could not be told apart.
    let is_garbled = |name: &String| name.contains(char::REPLACEMENT_CHARACTER);
    let garbled = (parsed.machines.iter()).find(|one| one.profile.as_ref().is_some_and(is_garbled));
    if let Some(machine) = garbled {
        let name = crate::text::printable(&machine.name, 80);
        bail!("the profile of {name} is not UTF-8; save the file as UTF-8");
    }
    let site = settle::settle(&mut parsed, options)?;
    ensure!(
        !site.machines.is_empty(),
        "found no node with a name and an address{}",
        String::from_iter(parsed.lost.iter().take(20).map(|why| format!("\n  {why}")))
    );
    Ok(Imported {
        yaml: write::inventory(&site),
        nodes: site.machines.len(),
        notes: parsed.all_notes(),
        lost: parsed.lost,
    })
}

/// A file's text. Names and addresses are ASCII, so a remark in another encoding may be garbled.
fn read_text(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    (File::open(file)?.take(MAX_BYTES + 1)).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "it is past the limit of {} MiB",
        MAX_BYTES >> 20
    );
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
