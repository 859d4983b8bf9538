//! `provision doctor`

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use console::style;
use serde::Serialize;

use super::Paths;
use crate::api::{Grade, HeadCheck, Remark};
use crate::check::doctor::examine;
use crate::text::counted;

#[derive(Args)]
pub struct Doctor {
    /// Run only these checks
    #[arg(value_name = "CHECK")]
    checks: Vec<HeadCheck>,
    /// Give up on what has not answered after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    check: HeadCheck,
    #[serde(flatten)]
    remark: Remark,
}

impl Doctor {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let mut checks = HeadCheck::value_variants().to_vec();
        checks.retain(|check| self.checks.is_empty() || self.checks.contains(check));
        let limit = Duration::from_secs(self.timeout);
        let runtime = tokio::runtime::Runtime::new()?;
        let found = runtime.block_on(examine(&paths.inventory, &paths.state, &checks, limit));
        // A check that has run out of time may still hold a thread.
        runtime.shutdown_background();

        let findings = found
            .into_iter()
            .map(|(check, remark)| Finding { check, remark });
        let findings = Vec::from_iter(findings);
        let count = |grade| {
            findings
                .iter()
                .filter(|one| one.remark.result == grade)
                .count()
        };
        let (problems, warnings) = (count(Grade::Problem), count(Grade::Warning));
        if self.json {
            let all = serde_json::json!({"problems": problems, "warnings": warnings, "findings": findings});
            writeln!(stdout(), "{all:#}")?;
        } else {
            let lines: String = findings.iter().map(Finding::lines).collect();
            let (problems, warnings) = (counted(problems, "problem"), counted(warnings, "warning"));
            writeln!(stdout(), "{lines}\n{problems}, {warnings}")?;
        }
        Ok(ExitCode::from(u8::from(problems > 0)))
    }
}

impl Finding {
    fn lines(&self) -> String {
        let grade = match self.remark.result {
            Grade::Ok => style("ok").green(),
            Grade::Skipped => style("skipped").dim(),
            Grade::Warning => style("warning").yellow(),
            Grade::Problem => style("PROBLEM").red().bold(),
        };
        let check = format!("{:?}", self.check).to_lowercase();
        let fix = self.remark.fix.iter();
        let fix: String = fix.map(|fix| format!("{:21}fix: {fix}\n", "")).collect();
        format!("{grade:7}  {check:10}  {}\n{fix}", self.remark.message)
    }
}
