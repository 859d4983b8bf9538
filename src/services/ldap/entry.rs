//! An entry that we hold ourselves, and how a search applies to it.

use std::borrow::Cow;

use super::filter::{Filter, Test};
use super::reply::{Answer, Memory, Outcome};
use super::request::Search;
use crate::inventory::Dn;

const INTEGERS: [&str; 2] = ["uidNumber", "gidNumber"];
const CASE_EXACT: [&str; 4] = ["memberUid", "homeDirectory", "loginShell", "sshPublicKey"];

/// About how many bytes, names or values are gone through in the time of one comparison.
const STEPS: usize = 32;

/// An entry's name and attributes.
pub struct Entry {
    pub name: Dn,
    pub attributes: Vec<(&'static str, Vec<String>)>,
}

impl Entry {
    pub fn new(name: Dn, classes: &[&str]) -> Self {
        let attributes = Vec::new();
        Self { name, attributes }.with("objectClass", classes)
    }

    pub fn with(mut self, attribute: &'static str, values: &[impl ToString]) -> Self {
        if !values.is_empty() {
            let values = values.iter().map(ToString::to_string).collect();
            self.attributes.push((attribute, values));
        }
        self
    }

    pub fn matches(&self, filter: &Filter) -> bool {
        self.evaluate(filter) == Some(true)
    }

    /// Whether the entry matches. `None` is LDAP's third truth value, Undefined.
    fn evaluate(&self, filter: &Filter) -> Option<bool> {
        match filter {
            Filter::And(filters) => self.decided_by(false, filters),
            Filter::Or(filters) => self.decided_by(true, filters),
            Filter::Not(filter) => self.evaluate(filter).map(|truth| !truth),
            Filter::Item(attribute, test) => {
                let values = self.values(attribute);
                match is_among(attribute, &INTEGERS) {
                    true => test_integers(test, values),
                    false => test_texts(test, values, is_among(attribute, &CASE_EXACT)),
                }
            }
        }
    }

    /// The most comparisons that [`Self::matches`] makes. A long value counts as several.
    pub fn cost(&self, filter: &Filter) -> usize {
        1 + match filter {
            Filter::And(filters) | Filter::Or(filters) => {
                filters.iter().map(|filter| self.cost(filter)).sum()
            }
            Filter::Not(filter) => self.cost(filter),
            Filter::Item(attribute, test) => {
                let (values, more) = (self.values(attribute).len(), extra_cost(test));
                values + values.max(1) * more
            }
        }
    }

    /// The cost of [`Self::add_to`], in the unit of [`Self::cost`].
    pub fn cost_to_add(&self, search: &Search) -> usize {
        let values = self.attributes.iter().map(|(_, values)| values.len());
        (values.sum::<usize>() + self.attributes.len() * search.attributes.len()).div_ceil(STEPS)
    }

    fn values(&self, attribute: &str) -> &[String] {
        let mut all = self.attributes.iter();
        let found = all.find(|(name, _)| name.eq_ignore_ascii_case(attribute));
        found.map_or(&[][..], |(_, values)| values)
    }

    fn decided_by(&self, decisive: bool, filters: &[Filter]) -> Option<bool> {
        let mut otherwise = Some(!decisive);
        for filter in filters {
            match self.evaluate(filter) {
                Some(truth) if truth == decisive => return Some(decisive),
                Some(_) => {}
                None => otherwise = None,
            }
        }
        otherwise
    }

    /// Adds the attributes that `search` asks for.
    pub fn add_to(
        &self,
        answer: &mut Answer,
        search: &Search,
        memory: &Memory,
    ) -> Result<(), Outcome> {
        let asked = |name| is_among(name, &search.attributes);
        // The root's attributes are the only operational ones.
        let all = search.attributes.is_empty() || asked("*") || self.name.is_root() && asked("+");
        let chosen = (self.attributes.iter()).filter(|(name, _)| all || asked(name));
        let attributes = chosen.map(|(name, values)| {
            let values = values.iter().filter(|_| !search.types_only);
            (name.as_bytes(), values.map(String::as_bytes))
        });
        answer.push(memory, self.name.as_str().as_bytes(), attributes)
    }
}

/// The key under which a value is indexed. It is the same for all values of `attribute` that are
/// equal.
pub fn index_key(attribute: &str, value: &[u8]) -> (String, String) {
    let value = match integer(value) {
        Some(number) => number.to_string(),
        None => String::from_utf8_lossy(value).to_lowercase(),
    };
    (attribute.to_ascii_lowercase(), value)
}

fn extra_cost(test: &Test) -> usize {
    match test {
        Test::Present | Test::Rule { .. } => 0,
        Test::Equal(value) | Test::Similar(value) | Test::AtLeast(value) | Test::AtMost(value) => {
            value.len() / STEPS
        }
        Test::Substrings { start, middle, end } => {
            let parts = middle.iter().chain([start, end]);
            middle.len() + parts.map(|part| part.len()).sum::<usize>() / STEPS
        }
    }
}

fn is_among(attribute: &str, names: &[&str]) -> bool {
    (names.iter()).any(|name| name.eq_ignore_ascii_case(attribute))
}

fn integer(value: &[u8]) -> Option<i64> {
    str::from_utf8(value).ok()?.parse().ok()
}

fn test_integers(test: &Test, values: &[String]) -> Option<bool> {
    let wanted = match test {
        Test::Present => i64::MIN..=i64::MAX,
        Test::Equal(value) | Test::Similar(value) => integer(value)?..=integer(value)?,
        Test::AtLeast(value) => integer(value)?..=i64::MAX,
        Test::AtMost(value) => i64::MIN..=integer(value)?,
        Test::Substrings { .. } | Test::Rule { .. } => return None,
    };
    let mut numbers = values.iter().filter_map(|value| value.parse().ok());
    Some(numbers.any(|number| wanted.contains(&number)))
}

fn test_texts(test: &Test, values: &[String], exact: bool) -> Option<bool> {
    let mut values = values.iter().map(|value| fold(value.as_bytes(), exact));
    Some(match test {
        Test::Present => values.len() > 0,
        Test::Equal(wanted) | Test::Similar(wanted) => {
            let wanted = fold(wanted, exact);
            values.any(|value| value == wanted)
        }
        Test::Substrings { start, middle, end } => values.any(|value| {
            let rest = value.strip_prefix(&*fold(start, exact));
            let rest = middle.iter().fold(rest, |rest, part| {
                Some(rest?.split_once(&*fold(part, exact))?.1)
            });
            rest.is_some_and(|rest| rest.ends_with(&*fold(end, exact)))
        }),
        // These attributes have no ordering in RFC 2307.
        Test::AtLeast(_) | Test::AtMost(_) | Test::Rule { .. } => return None,
    })
}

fn fold(value: &[u8], exact: bool) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(value);
    if exact {
        text
    } else {
        text.to_lowercase().into()
    }
}
