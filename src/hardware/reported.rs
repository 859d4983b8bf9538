//! Texts and addresses as managers report them, without the placeholders.

use crate::inventory::HardwareAddress;
use crate::text::printable;

/// A manager's text, unless it only says that there is none.
pub fn meaningful(text: &str) -> Option<String> {
    const PLACEHOLDERS: [&str; 8] = [
        "",
        "not available",
        "not installed",
        "(no name)",
        "(no description)",
        "(no revision)",
        "(no build id)",
        "to be filled by o.e.m.",
    ];
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    (!PLACEHOLDERS.contains(&text.to_lowercase().as_str())).then(|| printable(text, 200))
}

/// The MAC of a port that is in use. Managers show an unused port as all zeros or all ones.
pub fn port_address(text: &str) -> Option<HardwareAddress> {
    let address: HardwareAddress = text.trim().parse().ok()?;
    let all = |value| address.bytes().iter().all(|&byte| byte == value);
    (!all(0) && !all(0xff)).then_some(address)
}
