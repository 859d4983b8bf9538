//! YAML with positions, in which every scalar is still text.

use std::rc::Rc;
use std::str::FromStr;

/// Where a value is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    /// The file's position in `Sources::files`.
    pub file: u32,
    /// The offset in the file, in bytes.
    pub start: u32,
    pub end: u32,
    pub line: u32,
    pub column: u32,
}

impl Span {
    pub const fn start_of(file: u32) -> Self {
        Self {
            file,
            start: 0,
            end: 0,
            line: 1,
            column: 1,
        }
    }
}

/// A YAML value and its position. It is cheap to clone: an alias shares its anchor's contents.
#[derive(Clone, Debug)]
pub struct Value {
    pub span: Span,
    pub data: Data,
}

/// What a value holds.
#[derive(Clone, Debug)]
pub enum Data {
    Null,
    /// A mistake that has been reported, so whatever depends on it keeps quiet.
    Invalid,
    Text(Rc<str>),
    List(Rc<[Value]>),
    Map(Rc<[Entry]>),
}

/// A key of a mapping, and its value.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Rc<str>,
    /// Whether it is written `key+`. Set by validation, which takes the `+` off.
    pub append: bool,
    /// Where the key is written.
    pub span: Span,
    pub value: Value,
}

impl Value {
    /// About what a value costs in memory, apart from its text.
    pub const OVERHEAD: usize = 64;

    pub fn with(&self, data: Data) -> Self {
        Self {
            span: self.span,
            data,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    pub fn is_invalid(&self) -> bool {
        matches!(self.data, Data::Invalid)
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.data {
            Data::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_list(&self) -> &[Value] {
        match &self.data {
            Data::List(items) => items,
            _ => &[],
        }
    }

    pub fn as_map(&self) -> &[Entry] {
        match &self.data {
            Data::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn parse<T: FromStr>(&self) -> Option<T> {
        self.as_text()?.parse().ok()
    }

    /// A key's value, unless it is missing or `null`.
    pub fn get(&self, key: &str) -> Option<&Value> {
        let entry = self.as_map().iter().find(|entry| &*entry.key == key)?;
        Some(&entry.value).filter(|value| !value.is_null())
    }

    /// Where a key's value is or, without one, this mapping.
    pub fn span_of(&self, key: &str) -> Span {
        self.get(key).unwrap_or(self).span
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_text()
    }

    pub fn parsed<T: FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse()
    }

    pub fn items(&self, key: &str) -> &[Value] {
        self.get(key).map_or(&[], Value::as_list)
    }

    pub fn list<T: FromStr>(&self, key: &str) -> Vec<T> {
        self.items(key).iter().filter_map(Value::parse).collect()
    }

    pub fn entries(&self, key: &str) -> &[Entry] {
        self.get(key).map_or(&[], Value::as_map)
    }

    /// About how many bytes a copy takes.
    pub fn weight(&self) -> usize {
        let items: usize = self.as_list().iter().map(Value::weight).sum();
        let entries = self
            .as_map()
            .iter()
            .map(|entry| entry.key.len() + entry.value.weight());
        Self::OVERHEAD + self.as_text().map_or(0, str::len) + items + entries.sum::<usize>()
    }
}
