//! `provision web`

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Paths;
use crate::api::{ask, call};

#[derive(Args)]
pub struct Web {
    /// Replace the token, which shuts out every page and tool that has the old one
    #[arg(long)]
    new_token: bool,
    /// Print JSON, with the URL and the token apart
    #[arg(long)]
    json: bool,
}

impl Web {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let new_token = self.new_token;
        let web = ask(&paths.state, call::Web { new_token })?;
        let mut out = std::io::stdout();
        if self.json {
            writeln!(out, "{}", serde_json::to_string(&web)?)?;
            return Ok(ExitCode::SUCCESS);
        }
        writeln!(out, "{}", web.link)?;
        if let Some(port) = web.url.strip_prefix("http://127.0.0.1:")
            && out.is_terminal()
        {
            let head = nix::unistd::gethostname().unwrap_or_default();
            let head = head.to_string_lossy();
            eprintln!("From another machine, first run: ssh -N -L {port}:127.0.0.1:{port} {head}");
        }
        Ok(ExitCode::SUCCESS)
    }
}
