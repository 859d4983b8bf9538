//! Writing values as YAML.

/// A scalar: plain where every YAML reader takes it for text, and otherwise quoted.
pub fn text(value: &str) -> String {
    const KEYWORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_plain = value.starts_with(|c: char| c.is_ascii_alphabetic())
        && (value.chars()).all(|c| c.is_ascii_alphanumeric() || "_-.=/".contains(c))
        && !KEYWORDS.contains(&&*value.to_lowercase());
    match is_plain {
        true => value.to_owned(),
        false => serde_json::Value::from(value).to_string(),
    }
}

/// A mapping on one line. Its values are YAML already.
pub fn flow(fields: &[(&str, String)]) -> String {
    let pairs = Vec::from_iter(fields.iter().map(|(key, value)| format!("{key}: {value}")));
    format!("{{{}}}", pairs.join(", "))
}

/// One item by itself, or several as a list.
pub fn list(items: Vec<String>) -> Option<String> {
    match &items[..] {
        [] => None,
        [only] => Some(only.clone()),
        _ => Some(format!("[{}]", items.join(", "))),
    }
}
