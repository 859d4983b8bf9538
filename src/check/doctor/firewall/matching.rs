//! Whether a packet meets a rule's conditions. `None` means that we cannot tell.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::check::doctor::sockets::Port;

/// The elements of a table's named sets and maps.
pub type Sets = HashMap<String, Value>;

/// A packet that a node would send to the head.
pub struct Packet<'a> {
    pub device: &'a str,
    pub from: Ipv4Addr,
    pub source_port: u16,
    pub to: Ipv4Addr,
    pub port: Port,
    /// Its state, as connection tracking sees it.
    pub state: &'static str,
}

impl Packet<'_> {
    pub fn passes(&self, statement: &Value, sets: &Sets) -> Option<bool> {
        let (kind, details) = statement.as_object()?.iter().next()?;
        match kind.as_str() {
            "counter" | "log" | "mangle" | "notrack" | "ct helper" => Some(true),
            // One packet is within any limit.
            "limit" => Some(details["inv"] != true),
            "match" => {
                let field = self.field(&details["left"])?;
                if field.is_null() {
                    return Some(false);
                }
                let right = &details["right"];
                match details["op"].as_str()? {
                    "==" | "in" => is_in(&field, right, sets),
                    "!=" => is_in(&field, right, sets).map(|found| !found),
                    "<" => Some(number(&field)? < number(right)?),
                    "<=" => Some(number(&field)? <= number(right)?),
                    ">" => Some(number(&field)? > number(right)?),
                    ">=" => Some(number(&field)? >= number(right)?),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The verdict that a map has for this packet, if it has one.
    pub fn look_up<'a>(&self, map: &'a Value, sets: &'a Sets) -> Option<Option<&'a Value>> {
        let key = self.field(&map["key"])?;
        let pairs = match map["data"].as_str() {
            Some(name) => sets.get(name.trim_start_matches('@'))?,
            None => &map["data"]["set"],
        };
        for pair in pairs.as_array().into_iter().flatten() {
            if !key.is_null() && is_in(&key, &pair[0], sets)? {
                return Some(Some(&pair[1]));
            }
        }
        Some(None)
    }

    /// The packet's value for a field. It is null for a field of another protocol, which no
    /// condition on it can meet.
    fn field(&self, name: &Value) -> Option<Value> {
        let (kind, details) = name.as_object()?.iter().next()?;
        let text = |key: &str| details[key].as_str().unwrap_or_default();
        let reach = |own| {
            if self.to.is_broadcast() {
                "broadcast"
            } else {
                own
            }
        };
        let is_transport = ["th", self.port.protocol].contains(&text("protocol"));
        Some(
            match (kind.as_str(), text("key"), text("protocol"), text("field")) {
                ("concat", ..) => {
                    let parts = details.as_array()?.iter().map(|part| self.field(part));
                    Value::Array(parts.collect::<Option<_>>()?)
                }
                ("meta", "iif" | "iifname", ..) => json!(self.device),
                ("meta", "l4proto", ..) | ("payload", _, "ip", "protocol") => {
                    json!(self.port.protocol)
                }
                ("meta", "nfproto", ..) => json!("ipv4"),
                ("meta", "protocol", ..) => json!("ip"),
                ("meta", "pkttype", ..) => json!(reach("host")),
                ("ct", "state", ..) => json!(self.state),
                ("ct", "status", ..) => json!("none"),
                ("fib", ..) if *details == json!({"result": "type", "flags": ["daddr"]}) => {
                    json!(reach("local"))
                }
                ("payload", _, "ip", "saddr") => json!(self.from),
                ("payload", _, "ip", "daddr") => json!(self.to),
                ("payload", _, _, "dport") if is_transport => json!(self.port.number),
                ("payload", _, _, "sport") if is_transport => json!(self.source_port),
                ("payload", _, "ip" | "ether" | "vlan" | "", _) => return None,
                ("payload", ..) if !is_transport => Value::Null,
                _ => return None,
            },
        )
    }
}

fn is_in(field: &Value, pattern: &Value, sets: &Sets) -> Option<bool> {
    match pattern {
        // A named set with no elements.
        Value::Null => Some(false),
        Value::Array(choices) => any(choices.iter().map(|choice| is_in(field, choice, sets))),
        Value::Number(_) => Some(number(field)? == number(pattern)?),
        Value::String(text) => match (text.strip_prefix('@'), text.strip_suffix('*')) {
            (Some(name), _) => is_in(field, sets.get(name)?, sets),
            (_, Some(start)) => Some(field.as_str()?.starts_with(start)),
            _ => Some(field.as_str()? == text),
        },
        Value::Object(object) => match object
            .iter()
            .next()
            .map(|(kind, inner)| (kind.as_str(), inner))?
        {
            ("set", choices) => is_in(field, choices, sets),
            ("elem", element) => is_in(field, &element["val"], sets),
            ("range", ends) => {
                Some((number(&ends[0])?..=number(&ends[1])?).contains(&number(field)?))
            }
            ("prefix", prefix) => {
                let host_bits = 32u64.checked_sub(prefix["len"].as_u64()?)?;
                Some(number(field)? >> host_bits == number(&prefix["addr"])? >> host_bits)
            }
            ("concat", parts) => {
                let pairs = field.as_array()?.iter().zip(parts.as_array()?);
                let misses =
                    pairs.map(|(field, part)| Some(field.is_null() || !is_in(field, part, sets)?));
                any(misses).map(|missed| !missed)
            }
            _ => None,
        },
        Value::Bool(_) => None,
    }
}

fn any(answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut found = Some(false);
    for answer in answers {
        match answer {
            Some(true) => return answer,
            Some(false) => {}
            None => found = None,
        }
    }
    found
}

/// A port or an address, as a number.
fn number(value: &Value) -> Option<u64> {
    let address = || Some(value.as_str()?.parse::<Ipv4Addr>().ok()?.to_bits().into());
    value.as_u64().or_else(address)
}
