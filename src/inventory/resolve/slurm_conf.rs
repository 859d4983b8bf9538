//! Lines for slurm.conf, read as Slurm reads them.

use crate::inventory::format::{Span, Value};

/// One `KEY=VALUE`, and the line that starts it.
pub struct Pair {
    pub span: Span,
    pub key: String,
    pub value: String,
}

impl Pair {
    pub fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }

    /// The items of its value, in lower case.
    pub fn words(&self) -> impl Iterator<Item = String> {
        self.value.split(',').map(|word| word.trim().to_lowercase())
    }

    /// Whether it lists `KIND/NAME`, or the name alone.
    pub fn has_plugin(&self, kind: &str, name: &str) -> bool {
        let full = format!("{kind}/{name}");
        self.words().any(|word| word == name || word == full)
    }
}

/// The pairs of these lines. A line may have several, and goes on in the next after a backslash.
pub fn pairs(lines: &[Value]) -> Vec<Pair> {
    let (mut pairs, mut joined, mut start) = (Vec::new(), String::new(), None);
    for (position, line) in lines.iter().enumerate() {
        let span = *start.get_or_insert(line.span);
        let continues = unescape(line.as_text().unwrap_or_default(), &mut joined);
        if continues && position + 1 < lines.len() {
            continue;
        }
        let mut rest = joined.as_str();
        while let Some((key, value, after)) = first_pair(rest) {
            let (key, value) = (key.to_owned(), value.to_owned());
            pairs.push(Pair { span, key, value });
            rest = after;
        }
        (joined, start) = (String::new(), None);
    }
    pairs
}

/// Appends a line without its comment and escapes. Returns whether it ends in a backslash.
fn unescape(line: &str, text: &mut String) -> bool {
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            '#' => break,
            '\\' if characters.as_str().trim_start().is_empty() => return true,
            '\\' => text.extend(characters.next()),
            _ => text.push(character),
        }
    }
    false
}

/// The first key, its value, and what follows. `+=` and its like only set a value too.
fn first_pair(text: &str) -> Option<(&str, &str, &str)> {
    let (key, rest) = text.split_once('=')?;
    let (key, rest) = (
        key.trim_end_matches(['+', '-', '*', '/']),
        rest.trim_start(),
    );
    let quoted = rest.strip_prefix('"').and_then(|it| it.split_once('"'));
    let (value, rest) = quoted
        .or_else(|| rest.split_once(' '))
        .unwrap_or((rest, ""));
    Some((key.trim(), value, rest))
}
