//! The stock clients that time themselves, and what they print.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use testkit::succeed;

use crate::compare::Run;
use crate::lab::{Fleet, HEAD, Lab, RELAY, Server};
use crate::table::MB;
use crate::usage::watch;

/// The number that follows the first `label`.
fn number(text: &str, label: &str) -> Result<f64> {
    let word = text
        .split_once(label)
        .and_then(|(_, rest)| rest.split_whitespace().next());
    let number = word.and_then(|word| word.trim_end_matches([',', ')']).parse().ok());
    number.with_context(|| format!("no number after `{label}` in:\n{text}"))
}

/// Whole exchanges of a BIOS behind the relay, offered at `rate`.
pub fn perfdhcp(lab: &Lab, server: &Server, fleet: Fleet, rate: f64) -> Result<Run> {
    lab.write("macs", fleet.lines(Fleet::mac_text))?;
    let seconds = lab.options.seconds();
    let (class, wait) = (
        hex::encode("PXEClient:Arch:00000:UNDI:002001"),
        Duration::from_millis(300),
    );
    let mut command = lab.command(&format!(
        "perfdhcp -4 -g single -l {RELAY} -M macs -o 60,{class} -o 93,0000 \
         -r {rate:.0} -p {seconds} -W {} {HEAD}",
        wait.as_micros()
    ));
    let (output, usage) = watch(&[server], || Ok(lab.nodes.run(|| command.output())?))?;
    // Status 3 is for lost packets.
    ensure!(
        matches!(output.status.code(), Some(0 | 3)),
        "perfdhcp: {output:?}"
    );
    let text = String::from_utf8(output.stdout)?;
    let (offers, acks) = text
        .split_once("REQUEST-ACK")
        .context("perfdhcp printed no report")?;
    let done = number(acks, "received packets:")?;
    let delay = |label| {
        (number(offers, label).unwrap_or(f64::NAN) + number(acks, label).unwrap_or(f64::NAN)) / 1e3
    };
    Ok(Run {
        done,
        failed: number(offers, "sent packets:")? - done,
        seconds: seconds.into(),
        latency: [delay("avg delay:"), delay("max delay:")],
        usage,
    })
}

/// Asks for the names in the file `queries`, with 100 under way.
pub fn dnsperf(lab: &Lab, server: &Server) -> Result<Run> {
    let seconds = lab.options.seconds();
    let mut command = lab.command(&format!(
        "dnsperf -s {HEAD} -d queries -c 16 -q 100 -t 1 -l {seconds}"
    ));
    let (text, usage) = watch(&[server], || Ok(lab.nodes.run(|| succeed(&mut command))))?;
    let done = number(&text, "Queries completed:")?;
    ensure!(
        number(&text, "NOERROR")? == done,
        "{} answered with errors:\n{text}",
        server.name
    );
    Ok(Run {
        done,
        failed: number(&text, "Queries lost:")?,
        seconds: number(&text, "Run time (s):")?,
        latency: [
            number(&text, "Average Latency (s):")?,
            number(&text, ", max")?,
        ],
        usage,
    })
}

const WRK_REPORT: &str = r#"function done(summary, latency)
  local errors = summary.errors
  print("bytes= " .. summary.bytes, "time= " .. summary.duration, "whole= " .. summary.requests,
    "mean= " .. latency.mean, "worst= " .. latency.max, "refused= " .. errors.status,
    "broken= " .. errors.connect + errors.read + errors.write + errors.timeout)
end"#;

/// Downloads one file again and again on 252 connections. An operation is a megabyte.
pub fn wrk(lab: &Lab, server: &Server, path: &str, seconds: u32) -> Result<Run> {
    lab.write("report.lua", WRK_REPORT)?;
    let connections = lab.options.shrunk(252);
    let mut command = lab.command(&format!(
        "wrk -t 1 -c {connections} -d {seconds} --timeout 60 -s report.lua http://{HEAD}{path}"
    ));
    let (text, usage) = watch(&[server], || Ok(lab.nodes.run(|| succeed(&mut command))))?;
    ensure!(
        number(&text, "refused=")? == 0.0,
        "{} answered with errors:\n{text}",
        server.name
    );
    let latency = match number(&text, "whole=")? {
        0.0 => [f64::NAN; 2],
        _ => [
            number(&text, "mean=")? / 1e6,
            number(&text, "worst=")? / 1e6,
        ],
    };
    Ok(Run {
        done: number(&text, "bytes=")? / MB,
        failed: number(&text, "broken=")?,
        seconds: number(&text, "time=")? / 1e6,
        latency,
        usage,
    })
}
