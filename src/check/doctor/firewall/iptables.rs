//! What `iptables-save` prints, said as `nft --json` would say it.

use serde_json::{Value, json};

/// Targets after which a packet goes on to the next rule.
const HARMLESS: [&str; 9] = [
    "LOG", "NFLOG", "MARK", "CONNMARK", "CT", "NOTRACK", "CHECKSUM", "TCPMSS", "DSCP",
];

pub fn as_nft(family: &str, saved: &str) -> Vec<Value> {
    let (mut objects, mut table) = (Vec::new(), "");
    for line in saved.lines() {
        match words(line)[..] {
            [heading] if heading.starts_with('*') => table = &heading[1..],
            [name, policy, ..] if name.starts_with(':') => objects.push(json!({"chain": {
                "family": family, "table": table, "name": name[1..],
                "type": if table == "nat" { "nat" } else { "filter" },
                "hook": (policy != "-").then(|| name[1..].to_lowercase()),
                "policy": policy.to_lowercase(),
            }})),
            ["-A", chain, ref options @ ..] => objects.push(json!({"rule": {
                "family": family, "table": table, "chain": chain, "expr": statements(options),
            }})),
            _ => {}
        }
    }
    objects
}

/// Splits a line into words. A quoted comment is one word, whatever is in it.
fn words(line: &str) -> Vec<&str> {
    let (mut quoted, mut escaped) = (false, false);
    let separates = |c: char| {
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        c == ' ' && !quoted
    };
    line.split(separates)
        .filter(|word| !word.is_empty())
        .collect()
}

fn statements(options: &[&str]) -> Vec<Value> {
    let mut statements = Vec::new();
    for (at, &option) in options
        .iter()
        .enumerate()
        .filter(|(_, word)| word.starts_with('-'))
    {
        let value = options.get(at + 1).copied().unwrap_or_default();
        let payload = |protocol, field| json!({"payload": {"protocol": protocol, "field": field}});
        let names = || json!(Vec::from_iter(value.split(',').map(str::to_lowercase)));
        let (left, right) = match option {
            "-j" | "-g" => {
                statements.extend(verdict(option, value));
                break;
            }
            "-m" | "--comment" | "--limit" | "--limit-burst" => continue,
            "-i" => (
                json!({"meta": {"key": "iifname"}}),
                json!(value.replace('+', "*")),
            ),
            "-p" => (json!({"meta": {"key": "l4proto"}}), names()),
            "-s" => (payload("ip", "saddr"), prefix(value)),
            "-d" => (payload("ip", "daddr"), prefix(value)),
            "--sport" | "--sports" => (payload("th", "sport"), ports(value)),
            "--dport" | "--dports" => (payload("th", "dport"), ports(value)),
            "--state" | "--ctstate" => (json!({"ct": {"key": "state"}}), names()),
            "--dst-type" => (
                json!({"fib": {"result": "type", "flags": ["daddr"]}}),
                names(),
            ),
            _ => (Value::Null, Value::Null),
        };
        let op = if options[..at].last() == Some(&"!") {
            "!="
        } else {
            "=="
        };
        statements.push(json!({"match": {"op": op, "left": left, "right": right}}));
    }
    statements
}

fn verdict(option: &str, target: &str) -> Option<Value> {
    Some(match target {
        "ACCEPT" | "DROP" | "REJECT" | "RETURN" => json!({target.to_lowercase(): null}),
        _ if HARMLESS.contains(&target) => return None,
        _ if option == "-g" => json!({"goto": {"target": target}}),
        _ => json!({"jump": {"target": target}}),
    })
}

fn prefix(text: &str) -> Value {
    let (address, length) = text.split_once('/').unwrap_or((text, "32"));
    json!({"prefix": {"addr": address, "len": length.parse::<u8>().ok()}})
}

/// Converts a list of ports such as `53,67:69`.
fn ports(text: &str) -> Value {
    let range = |part: &str| {
        let (first, last) = part.split_once(':').unwrap_or((part, part));
        json!({"range": [first.parse::<u16>().ok(), last.parse::<u16>().ok()]})
    };
    text.split(',').map(range).collect()
}
