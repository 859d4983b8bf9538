//! Signing in with `ipmitool` and reading its failures, for IPMI requests and Serial over LAN.

use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::{Result, anyhow, ensure};
use secrecy::ExposeSecret;

use super::limiter::NoAnswer;
use super::logins::{Account, LoginRefused};
use crate::text::printable;

/// What a BMC says when it is worth asking again.
const BUSY: [&str; 4] = [
    "insufficient resources for session",
    "Node busy",
    "Out of space",
    "BMC initialization in progress",
];

/// The BMC answered a request with a completion code that is not success.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(String);

/// How to run `ipmitool` against one BMC.
pub struct Ipmitool {
    pub address: Ipv4Addr,
    pub port: u16,
    pub cipher_suite: Option<u8>,
}

impl Ipmitool {
    /// Adds the options to a command that ends in `ipmitool`. The password goes by the environment.
    pub fn sign_in(&self, command: &mut Command, account: &Account) -> Result<()> {
        let password = account.password.expose_secret();
        ensure!(
            password.len() <= 20,
            "its `password` has more than the 20 bytes that IPMI allows"
        );
        command.args(["-I", "lanplus", "-E", "-U", &account.user]);
        command.args([
            "-H",
            &self.address.to_string(),
            "-p",
            &self.port.to_string(),
        ]);
        if let Some(suite) = self.cipher_suite {
            command.args(["-C", &suite.to_string()]);
        }
        command.env("IPMITOOL_PASSWORD", password);
        Ok(())
    }
}

/// Whether ipmitool's output shows a BMC that is worth asking again.
pub fn is_busy(said: &str) -> bool {
    BUSY.iter().any(|sign| said.contains(sign))
}

/// The error for what ipmitool printed as it failed.
pub fn explain(said: &str) -> anyhow::Error {
    let says = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    if says(&["cipher suite", "algorithm"]) && says(&["Error in open session response"]) {
        anyhow!("its manager refused the cipher suite; set `cipher_suite` to 17 or 3")
    } else if says(&["RAKP", "Set Session Privilege Level"]) && !is_busy(said) {
        LoginRefused::check("`user` and `password`, and that it is an administrator").into()
    } else if says(&["Get Auth Capabilities error", "Could not open socket"]) {
        let message = "its manager did not answer; check its address, and that IPMI over LAN is on";
        NoAnswer(message.into()).into()
    } else {
        // It dumps a request's bytes, which may be a new password.
        let is_dump = |line: &str| line.chars().all(|c| c == ' ' || c.is_ascii_hexdigit());
        let lines = Vec::from_iter(said.lines().map(str::trim).filter(|line| !is_dump(line)));
        let last = &lines[lines.len().saturating_sub(2)..];
        let detail = printable(&last.join("; "), 300);
        let message = format!("ipmitool failed: {detail}");
        if detail.contains("rsp=") {
            Rejected(message).into()
        } else {
            anyhow!(message)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_does_not_quote_the_bytes_of_the_request() {
        let said = "RAW REQUEST (18 bytes)\n 02 02 73 33 63 72 33 74\n 00 00\nUnable to send\n";
        assert_eq!(
            explain(said).to_string(),
            "ipmitool failed: RAW REQUEST (18 bytes); Unable to send"
        );
    }

    #[test]
    fn silence_a_refused_login_and_a_rejected_request_are_told_apart() {
        assert!(explain("Get Auth Capabilities error").is::<NoAnswer>());
        assert!(explain("RAKP 2 HMAC is invalid").is::<LoginRefused>());
        assert!(explain("Unable to send RAW command (cmd=0x8 rsp=0x80)").is::<Rejected>());
        assert!(!explain("Unable to send RAW command (cmd=0x8)").is::<Rejected>());
    }
}
