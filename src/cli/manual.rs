//! `provision completions` and `provision man`, both made from the command line's definition.

use std::io::{Write, stdout};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

/// What is the same for every command, in roff.
const ENDING: &str = ".SH ENVIRONMENT
PROVISION_INVENTORY and PROVISION_STATE stand in for \\-\\-inventory and \\-\\-state.
.SH EXIT STATUS
0 on success, 1 on any failure, even of one node, and 2 on wrong usage.
";

pub fn completions(mut provision: Command, shell: Shell) -> Result<ExitCode> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut provision, "provision", &mut script);
    stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// Writes a manual page for each command into `folder`.
pub fn pages(provision: Command, folder: &Path) -> Result<ExitCode> {
    let mut provision = provision.disable_help_subcommand(true);
    provision.build();
    std::fs::create_dir_all(folder)
        .and_then(|()| write_pages(&provision, folder))
        .with_context(|| format!("cannot write the pages into {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages(command: &Command, folder: &Path) -> std::io::Result<()> {
    let page = Man::new(command.clone()).source(concat!("provision ", env!("CARGO_PKG_VERSION")));
    let mut text = Vec::new();
    page.render(&mut text)?;
    text.extend(ENDING.bytes());
    std::fs::write(folder.join(page.get_filename()), text)?;
    let mut shown = command.get_subcommands().filter(|one| !one.is_hide_set());
    shown.try_for_each(|one| write_pages(one, folder))
}
