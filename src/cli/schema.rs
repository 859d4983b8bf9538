//! `provision schema`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;

use crate::inventory;

pub fn run() -> Result<ExitCode> {
    writeln!(stdout(), "{:#}", inventory::json_schema())?;
    Ok(ExitCode::SUCCESS)
}
