//! Metadata for a folder of the site's own packages.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{Read, Write as _};
use std::os::unix::fs::symlink;
use std::path::absolute;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};

use super::artifacts::children;
use super::compression::unpack;
use super::control::Paragraph;
use super::digest::Digest;
use super::draft::SnapshotDraft;
use super::{deb, rpm};
use crate::text::printable;

/// The fields of `Packages` that a package must not supply for itself.
const OUR_FIELDS: [&str; 6] = ["filename", "size", "md5sum", "sha1", "sha256", "sha512"];

pub fn unlisted_rpms(draft: &SnapshotDraft) -> Vec<String> {
    let files = draft
        .files
        .iter()
        .filter(|(path, entry)| path.ends_with(".rpm") && entry.package.is_none());
    files.map(|(path, _)| path.clone()).collect()
}

/// Writes gzip, SHA-256 and sqlite files, which Fedora 12's yum and today's dnf both read.
pub fn rpm_metadata(draft: &mut SnapshotDraft) -> Result<()> {
    draft.files.retain(|path, _| !path.starts_with("repodata/"));
    let artifacts = &draft.mirror.artifacts;
    let scratch = artifacts.scratch()?;
    for (path, entry) in draft
        .files
        .iter()
        .filter(|(path, _)| path.ends_with(".rpm"))
    {
        let _owner = artifacts.owner.act();
        let link = scratch.path().join(path);
        fs::create_dir_all(link.parent().unwrap_or(&link))?;
        symlink(absolute(artifacts.path(&entry.digest))?, link)?;
    }
    let output = (artifacts.owner.command("createrepo_c"))
        .args([
            "--quiet",
            "--database",
            "--checksum=sha256",
            "--general-compress-type=gz",
            ".",
        ])
        .current_dir(scratch.path())
        .stdin(Stdio::null())
        .output()
        .context("cannot run createrepo_c, which makes its metadata; install that on the head")?;
    let complaint = printable(String::from_utf8_lossy(&output.stderr).trim(), 400);
    ensure!(output.status.success(), "createrepo_c failed: {complaint}");
    for file in children(&scratch.path().join("repodata"))? {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        draft.keep(&format!("repodata/{name}"), &fs::read(&file)?)?;
    }
    rpm::add_repo(draft, "")?;
    match unlisted_rpms(draft).first() {
        Some(path) => bail!("{path} is not a whole RPM; replace or remove it"),
        None => Ok(()),
    }
}

/// Writes a flat repo, whose suite is `./`.
pub fn deb_metadata(draft: &mut SnapshotDraft) -> Result<()> {
    draft.files.retain(|path, _| {
        !path.starts_with("Packages.") && !matches!(&**path, "InRelease" | "Release.gpg")
    });
    let mut packages = String::new();
    for (path, entry) in draft
        .files
        .iter()
        .filter(|(path, _)| path.ends_with(".deb"))
    {
        let control = control(draft.mirror.artifacts.open(&entry.digest)?);
        let control =
            control.with_context(|| format!("{path} is not a whole deb; replace or remove it"))?;
        let (size, sha256) = (entry.size.unwrap_or_default(), entry.digest.hex());
        writeln!(
            packages,
            "{control}Filename: ./{path}\nSize: {size}\nSHA256: {sha256}\n"
        )?;
    }
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(packages.as_bytes())?;
    let date = jiff::Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S UTC");
    let mut release = format!("Label: {}\nDate: {date}\nSHA256:\n", draft.repo.name);
    for (name, bytes) in [
        ("Packages", packages.into_bytes()),
        ("Packages.gz", packed.finish()?),
    ] {
        writeln!(
            release,
            " {} {} {name}",
            Digest::of(&bytes).hex(),
            bytes.len()
        )?;
        draft.keep(name, &bytes)?;
    }
    draft.keep("Release", release.as_bytes())?;
    draft.suites.clear();
    deb::add_suite(draft, "./").map(drop)
}

/// The package's control paragraph, ending in a newline.
fn control(deb: File) -> Result<String> {
    let (mut archive, mut text, mut has_data) = (ar::Archive::new(deb), String::new(), false);
    while let Some(member) = archive.next_entry() {
        let mut member = member?;
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if name.starts_with("control.tar") {
            for file in tar::Archive::new(unpack(&name, &mut member)?.0).entries()? {
                let mut file = file?;
                if matches!(&*file.path_bytes(), b"./control" | b"control") {
                    file.read_to_string(&mut text)?;
                }
            }
        } else if name.starts_with("data.tar") {
            let size = member.header().size();
            has_data = std::io::copy(&mut member, &mut std::io::sink())? == size;
        }
    }
    ensure!(has_data, "its files are missing or cut short");
    let (mut control, mut ours) = (String::new(), false);
    for line in text
        .trim_start()
        .lines()
        .take_while(|line| !line.trim().is_empty())
    {
        if !line.starts_with([' ', '\t']) {
            let field = line.split(':').next().unwrap_or_default();
            ours = OUR_FIELDS.contains(&&*field.trim().to_ascii_lowercase());
        }
        if !ours {
            writeln!(control, "{line}")?;
        }
    }
    let paragraph = Paragraph::read(&mut control.as_bytes())?.unwrap_or_default();
    ensure!(
        !deb::package(&paragraph).name.is_empty(),
        "it has no `Package` field"
    );
    Ok(control)
}
