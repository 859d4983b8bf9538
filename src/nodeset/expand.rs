//! From an expression to names. Everything is counted before it is expanded.

use std::collections::HashSet;
use std::hash::Hash;

use anyhow::{Context, Result, bail, ensure};

use super::numbers::{is_number, natural_key};
use crate::text::printable;

/// The most names that one expression may mention.
const MAX_NAMES: usize = 500_000;
const MAX_NAME_LENGTH: usize = 253;

/// The names of an expression without groups, in natural order.
pub fn expand(expression: &str) -> Result<Vec<String>> {
    let mut names = Vec::from_iter(evaluate(expression, expand_term)?);
    names.sort_by_cached_key(|name| natural_key(name));
    Ok(names)
}

/// Applies `,` (or), `!` (without), `&` (and) and `^` (either) from left to right.
pub fn evaluate<T: Eq + Hash>(
    expression: &str,
    mut members: impl FnMut(&str) -> Result<Vec<T>>,
) -> Result<HashSet<T>> {
    let mut result = HashSet::new();
    let mut mentioned = 0;
    for (operator, term) in terms(expression) {
        ensure!(
            !term.is_empty(),
            "a name is missing in `{}`; write nodes like `n[01-16]!n07`",
            printable(expression, 80)
        );
        let operand = members(term)?;
        mentioned += operand.len();
        ensure!(mentioned <= MAX_NAMES, too_many(expression));
        let operand = operand.into_iter();
        match operator {
            '!' => operand.for_each(|member| _ = result.remove(&member)),
            '&' => result = operand.filter(|member| result.contains(member)).collect(),
            '^' => {
                for member in operand.collect::<HashSet<_>>() {
                    if !result.remove(&member) {
                        result.insert(member);
                    }
                }
            }
            _ => result.extend(operand),
        }
    }
    Ok(result)
}

/// Each term, with the operator before it.
pub fn terms(expression: &str) -> Vec<(char, &str)> {
    let mut terms = Vec::new();
    let (mut operator, mut start, mut in_brackets) = (',', 0, false);
    for (at, character) in expression.char_indices() {
        match character {
            '[' | ']' => in_brackets = character == '[',
            ',' | '!' | '&' | '^' if !in_brackets => {
                terms.push((operator, expression[start..at].trim()));
                (operator, start) = (character, at + 1);
            }
            _ => {}
        }
    }
    terms.push((operator, expression[start..].trim()));
    terms
}

/// The names of one term such as `r[1-2]n[01-16]`.
pub fn expand_term(term: &str) -> Result<Vec<String>> {
    let shown = || printable(term, 80);
    let mut pieces = term.split('[');
    let prefix = pieces.next().unwrap_or_default();
    let mut dimensions = Vec::new();
    for piece in pieces {
        let closed = piece.split_once(']');
        let (inside, after) = closed.with_context(|| format!("`{}` lacks a `]`", shown()))?;
        dimensions.push((ranges(inside)?, after));
    }

    let (mut count, mut length) = (1u64, prefix.len());
    for (ranges, after) in &dimensions {
        count = count.saturating_mul(ranges.iter().map(Range::count).fold(0, u64::saturating_add));
        length += after.len() + ranges.iter().map(Range::digits).max().unwrap_or(0);
    }
    for text in dimensions.iter().map(|(_, after)| *after).chain([prefix]) {
        ensure!(!text.contains(']'), "`{}` lacks a `[`", shown());
        ensure!(
            !text.contains(char::is_whitespace),
            "`{}` has a space in it; separate names with commas",
            shown()
        );
        ensure!(
            !text.contains(char::is_control),
            "`{}` has a control character in it; type the name again",
            shown()
        );
    }
    ensure!(count <= MAX_NAMES as u64, too_many(term));
    ensure!(
        length <= MAX_NAME_LENGTH,
        "`{}` is longer than a host name can be",
        shown()
    );

    let mut names = vec![prefix.to_owned()];
    for (ranges, after) in &dimensions {
        let mut longer = Vec::new();
        for name in &names {
            for range in ranges {
                let width = range.width;
                longer.extend(range.values().map(|n| format!("{name}{n:0width$}{after}")));
            }
        }
        names = longer;
    }
    Ok(names)
}

fn too_many(expression: &str) -> String {
    let shown = printable(expression, 80);
    format!("`{shown}` expands past the limit of {MAX_NAMES} names")
}

/// One item of a list of numbers: `7`, `01-16` or `1-9/2`.
pub struct Range {
    first: u64,
    last: u64,
    step: usize,
    width: usize,
}

impl Range {
    pub fn count(&self) -> u64 {
        ((self.last - self.first) / self.step as u64).saturating_add(1)
    }

    pub fn values(&self) -> impl Iterator<Item = u64> + use<> {
        (self.first..=self.last).step_by(self.step)
    }

    fn digits(&self) -> usize {
        self.width.max(self.last.to_string().len())
    }
}

/// Reads a list such as `1-3,7`.
pub fn ranges(text: &str) -> Result<Vec<Range>> {
    text.split(',').map(range).collect()
}

fn range(text: &str) -> Result<Range> {
    let shown = printable(text.trim(), 40);
    let (ends, step) = text.split_once('/').unwrap_or((text, "1"));
    let (low, high) = ends.split_once('-').unwrap_or((ends, ends));
    let (low, high) = (low.trim(), high.trim());
    let number = |text: &str| text.parse::<u64>().ok().filter(|_| is_number(text));
    let (Some(first), Some(last), Ok(step @ 1..)) =
        (number(low), number(high), step.trim().parse())
    else {
        bail!("`{shown}` is not a range such as `7`, `01-16` or `1-9/2`");
    };
    ensure!(first <= last, "the range `{shown}` runs backwards");
    let padded = [low, high]
        .iter()
        .any(|end| end.len() > 1 && end.starts_with('0'));
    ensure!(
        !padded || low.len() == high.len(),
        "the ends of `{shown}` are padded differently; give both the same number of digits"
    );
    let width = if padded { low.len() } else { 0 };
    Ok(Range {
        first,
        last,
        step,
        width,
    })
}
