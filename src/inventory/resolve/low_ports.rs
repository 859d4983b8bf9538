//! Settings that would let a node's users open ports below 1024, which the head takes for root's.
//! They are refused, and left out of an inventory that is already in service.

use super::values::entries;
use crate::inventory::Settings;
use crate::inventory::format::Value;
use crate::inventory::report::Reporter;

/// The sysctls below `net.ipv4` whose value starts with the lowest port that users get.
const SYSCTLS: [&str; 2] = ["ip_unprivileged_port_start", "ip_local_port_range"];
const FIX: &str = "remove it. A rootless container can have this sysctl in its own network namespace, and publish a port from 1024 up";

pub fn refuse(merged: &Value, settings: &mut Settings, report: &mut Reporter) {
    let mut refuse = |span| {
        let message = "this lets any user open ports below 1024, and so pass for root with the head and get the node's secrets";
        report.refusal(span, message, FIX);
    };
    for entry in merged.get("sysctls").into_iter().flat_map(entries) {
        if (entry.value.as_text()).is_some_and(|value| opens(&entry.key, value)) {
            refuse(entry.span);
        }
    }
    for argument in merged.items("kernel_args") {
        if argument.as_text().is_some_and(assigns) {
            refuse(argument.span);
        }
    }
    for script in merged.items("post") {
        if (script.as_text()).is_some_and(|text| text.lines().any(commands)) {
            refuse(script.span);
        }
    }
    for entry in merged.get("files").into_iter().flat_map(entries) {
        let text = entry.value.as_text().or(entry.value.text("text"));
        let is_bad = |line| commands(line) || (has_sysctls(&entry.key) && assigns(line));
        if text.is_some_and(|text| text.lines().any(is_bad)) {
            refuse(entry.span);
        }
    }
    (settings.config.sysctls).retain(|key, value| !opens(key, value));
    settings.kernel_args.retain(|argument| !assigns(argument));
}

/// The text of the file at `path`. If that holds sysctls, such settings become comments.
pub fn without_low_ports(path: &str, text: String) -> String {
    if !has_sysctls(path) {
        return text;
    }
    let line = |line: &str| match assigns(line) {
        true => format!("# Left out, since users could pass for root with the head: {line}"),
        false => line.to_owned(),
    };
    text.split_inclusive('\n').map(line).collect()
}

/// Whether the file at `path` holds sysctls.
pub fn has_sysctls(path: &str) -> bool {
    path == "/etc/sysctl.conf" || path.contains("/sysctl.d/")
}

/// Whether this setting gives users low ports. The kernel also reads octal and hexadecimal, so only
/// plain decimal counts as safe.
fn opens(key: &str, value: &str) -> bool {
    let unquoted = |text: &str| text.trim().replace(['"', '\''], "");
    let (key, value) = (unquoted(key).replace('-', "_"), unquoted(value));
    let name = key.rsplit(['.', '/']).next().unwrap_or_default();
    let lowest = value.split_whitespace().next().unwrap_or_default();
    let is_safe = !lowest.starts_with('0') && lowest.parse().is_ok_and(|port: u32| port >= 1024);
    SYSCTLS.contains(&name) && !is_safe
}

/// Whether a line does so by `KEY=VALUE`, as a kernel argument or a line of sysctl.conf.
fn assigns(line: &str) -> bool {
    !line.trim_start().starts_with(['#', ';'])
        && (line.split_once('=')).is_some_and(|(key, value)| opens(key, value))
}

/// Whether a line does so in one of the usual ways in a script or a unit. The node undoes any
/// other.
fn commands(line: &str) -> bool {
    if line.trim_start().starts_with('#') {
        return false;
    }
    let is_number = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
    let words = line.split(|c: char| c.is_whitespace() || "\"'=>|;&".contains(c));
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    // A container engine's `--sysctl` is for the container alone.
    let sets = |word: &&str| {
        ["sysctl", "sysctl.conf"].contains(&word.rsplit('/').next().unwrap_or_default())
            || word.contains("/sysctl.d/")
    };
    let by_name = words.iter().any(sets) && line.contains('=');
    let echoed = words.iter().skip_while(|word| **word != "echo").nth(1);
    let echoed = echoed.filter(|word| is_number(word));
    let opens_by_name = |pair: &[&str]| is_number(&pair[1]) && opens(pair[0], pair[1]);
    let opens_by_path = |word: &&str| {
        word.starts_with("/proc/sys/") && echoed.is_some_and(|value| opens(word, value))
    };
    (by_name && words.windows(2).any(opens_by_name)) || words.iter().any(opens_by_path)
}
