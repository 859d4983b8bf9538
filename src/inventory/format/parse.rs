//! From text to trees: aliases and merge keys resolved, duplicate keys refused, sizes bounded.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_saphyr::granit_parser::{
    Event, Marker, Options, Parser, ScalarStyle, ScanError, StrInput,
};

use crate::inventory::Sources;
use crate::inventory::report::{Reporter, suspected_secret};
use crate::inventory::tree::{Data, Entry, Span, Value};

const MAX_DEPTH: usize = 32;
/// The most that all files may weigh with their aliases written out: about seven million values.
const MAX_WEIGHT: usize = 512 << 20;

/// The documents of every file, and whether every file could be parsed.
pub fn all(sources: &Sources, report: &mut Reporter) -> (Vec<Value>, bool) {
    let (mut documents, mut whole, mut weight) = (Vec::new(), true, 0);
    let mut options = Options::default();
    options.set_emit_comments(false);
    for (file, (_, text)) in (0..).zip(sources.files()) {
        let mut reader = Reader {
            parser: Parser::new_from_str_with_options(text, options.clone()),
            text,
            file,
            anchors: HashMap::new(),
            weight,
            deepest: 0,
            report,
        };
        match reader.documents() {
            Ok(more) => {
                weight = reader.weight;
                documents.extend(more);
            }
            Err(Reported) => whole = false,
        }
    }
    (documents, whole)
}

struct Reported;

struct Anchor {
    value: Value,
    weight: usize,
    height: usize,
}

struct Reader<'a, 'r> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    file: u32,
    anchors: HashMap<usize, Anchor>,
    weight: usize,
    /// The deepest level reached inside the value being read.
    deepest: usize,
    report: &'a mut Reporter<'r>,
}

impl<'a> Reader<'a, '_> {
    fn documents(&mut self) -> Result<Vec<Value>, Reported> {
        self.refuse_control_characters()?;
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(documents),
                (event, span) if event.is_node() => documents.push(self.value(event, span, 0)?),
                _ => {}
            }
        }
    }

    fn refuse_control_characters(&mut self) -> Result<(), Reported> {
        let Some(at) = self
            .text
            .find(|c: char| c.is_control() && c != '\n' && c != '\t')
        else {
            return Ok(());
        };
        let lines = self.text[..at].split('\n');
        let column = lines
            .clone()
            .next_back()
            .map_or(0, |line| line.chars().count());
        let marker = Marker::new(0, lines.count(), column).with_byte_offset(Some(at));
        Err(self.fail(
            self.span(&marker, &marker),
            "the file has a control character",
            "remove it, and save the file as UTF-8",
        ))
    }

    fn span(&self, start: &Marker, end: &Marker) -> Span {
        let offset = |marker: &Marker| marker.byte_offset().unwrap_or(0) as u32;
        Span {
            file: self.file,
            start: offset(start),
            end: offset(end),
            line: start.line() as u32,
            column: start.col() as u32 + 1,
        }
    }

    /// Gives up on this file. With no tree to say which lines are a secret's, its indentation must.
    fn fail(&mut self, span: Span, message: &str, fix: &str) -> Reported {
        let before = self.text.get(..span.start as usize).unwrap_or_default();
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        let indent = |line: &str| line.len() - line.trim_start().len();
        let mut level = indent(self.text[start..].lines().next().unwrap_or_default());
        for line in before[..start]
            .lines()
            .rev()
            .filter(|line| !line.trim().is_empty())
        {
            if indent(line) < level {
                level = indent(line);
                if line.len() > 1000
                    || suspected_secret(line).is_some()
                    || line.starts_with("credentials")
                {
                    self.report.hide_span(Span {
                        start: start as u32,
                        end: span.end + 1,
                        ..span
                    });
                }
            }
        }
        self.report.error(span, message, fix);
        Reported
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Reported> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, self.span(&span.start, &span.end))),
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Err(self.fail(
                Span::start_of(self.file),
                "the file ends too early",
                "check that it was saved whole",
            )),
        }
    }

    fn syntax_error(&mut self, error: &ScanError) -> Reported {
        let span = self.span(error.marker(), error.marker());
        let lines = self.text.lines().take(error.marker().line());
        // The parser may notice only on the next line that a key ran into its value.
        let (previous, line) = lines.fold(("", ""), |(_, previous), line| (previous, line));
        let is_odd_space = |c: char| c.is_whitespace() && !c.is_ascii();
        let fix = match line {
            line if line.contains(is_odd_space) || previous.contains(is_odd_space) => {
                "this line or the one before has a no-break space, as text from a web page may; type a plain space"
            }
            line if line.starts_with("```") => "remove the Markdown fence",
            line if line.trim_start_matches(' ').starts_with('\t') => {
                "indent with spaces, not tabs"
            }
            line if line.contains(['“', '”', '‘', '’']) => {
                "use straight quotes (\"), not curly ones"
            }
            _ => {
                "check the indentation, and put quotes around text with `{`, `[`, `,` or `: ` in it, or that starts with `@` or `*`"
            }
        };
        self.fail(
            span,
            &format!("this is not valid YAML: {}", error.info()),
            fix,
        )
    }

    fn grow(&mut self, weight: usize, depth: usize, span: Span) -> Result<(), Reported> {
        self.weight += weight;
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            let message = format!("this is nested past the limit of {MAX_DEPTH} levels");
            return Err(self.fail(
                span,
                &message,
                "no key of an inventory is that deep; look for a missing `]` or `}`",
            ));
        }
        if self.weight > MAX_WEIGHT {
            let message = format!(
                "with its aliases written out, the inventory passes the limit of {} MiB",
                MAX_WEIGHT >> 20
            );
            return Err(self.fail(span, &message, "share values through profiles instead"));
        }
        Ok(())
    }

    fn value(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Value, Reported> {
        if let Some(id) = event.alias_id() {
            let Some(anchor) = self.anchors.get(&id) else {
                return Err(self.fail(
                    span,
                    "this alias is inside the value that it names",
                    "move it out of that value",
                ));
            };
            let value = anchor.value.clone();
            self.grow(anchor.weight, depth + anchor.height, span)?;
            return Ok(value);
        }
        let (weight_before, deepest_before) = (self.weight, std::mem::take(&mut self.deepest));
        let length = event.scalar().map_or(0, |(text, _)| text.len());
        self.grow(Value::OVERHEAD + length, depth, span)?;
        let mut data = match &event {
            Event::SequenceStart { .. } => self.list(depth)?,
            Event::MappingStart { .. } => self.map(depth)?,
            _ => match event.scalar() {
                Some(("" | "~" | "null" | "Null" | "NULL", ScalarStyle::Plain { .. }))
                    if event.tag().is_none() =>
                {
                    Data::Null
                }
                Some((text, _)) => Data::Text(text.into()),
                None => Data::Null,
            },
        };
        if event.tag().is_some_and(|tag| {
            !["str", "int", "bool", "map", "seq"]
                .iter()
                .any(|name| tag.is_yaml_core_schema_tag(name))
        }) {
            self.report.error(
                span,
                "an inventory has no YAML tags",
                "remove the tag, or put quotes around text that starts with `!`",
            );
            data = Data::Invalid;
        }
        let value = Value { span, data };
        if let Some(id) = event.anchor_id() {
            let (weight, height) = (self.weight - weight_before, self.deepest - depth);
            self.anchors.insert(
                id,
                Anchor {
                    value: value.clone(),
                    weight,
                    height,
                },
            );
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    /// The next value inside a list or mapping, or `None` at its end.
    fn child(&mut self, depth: usize) -> Result<Option<Value>, Reported> {
        let (event, span) = self.next()?;
        event
            .is_node()
            .then(|| self.value(event, span, depth + 1))
            .transpose()
    }

    fn list(&mut self, depth: usize) -> Result<Data, Reported> {
        let mut items = Vec::new();
        while let Some(item) = self.child(depth)? {
            items.push(item);
        }
        Ok(Data::List(items.into()))
    }

    fn map(&mut self, depth: usize) -> Result<Data, Reported> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        let mut has_stray = false;
        let mut seen: HashMap<Rc<str>, Span> = HashMap::new();
        while let Some(Value { span, data }) = self.child(depth)? {
            let (event, start) = self.next()?;
            let mut value = self.value(event, start, depth + 1)?;
            if value.is_null() {
                value.span = span;
            }
            let Data::Text(key) = data else {
                self.report.hide(&value);
                self.report
                    .error(span, "this key is not text", "put quotes around it");
                continue;
            };
            let after_key = self.text.get(span.end as usize..).unwrap_or_default();
            if value.is_null() && !after_key.trim_start().starts_with(':') {
                // This may be the second half of a password, so the message does not repeat it.
                self.report.error(
                    span,
                    "this is neither a key with a colon nor part of a value",
                    "put a space after a key's colon, and quotes around a value that has a comma or starts with `{`");
                has_stray = true;
                continue;
            }
            if let Some(&first) = seen.get(&key) {
                self.report.hide(&value);
                self.report.clash(
                    span,
                    first,
                    format!("the key `{key}` appears twice"),
                    "keep one of them",
                );
                continue;
            }
            seen.insert(key.clone(), span);
            match &value.data {
                Data::List(maps) if &*key == "<<" => merged.extend(maps.iter().cloned()),
                _ if &*key == "<<" => merged.push(value),
                _ => entries.push(Entry {
                    key,
                    append: false,
                    span,
                    value,
                }),
            }
        }
        self.merge_into(&mut entries, &merged);
        if has_stray && entries.is_empty() {
            return Ok(Data::Invalid);
        }
        Ok(Data::Map(entries.into()))
    }

    /// YAML's `<<`: a mapping's own keys win wherever they stand, then those of the earlier source.
    fn merge_into(&mut self, entries: &mut Vec<Entry>, sources: &[Value]) {
        if sources.is_empty() {
            return;
        }
        let mut taken: HashSet<Rc<str>> = entries.iter().map(|entry| entry.key.clone()).collect();
        for source in sources {
            if !matches!(source.data, Data::Map(_)) {
                self.report.error(
                    source.span,
                    "`<<` merges only mappings",
                    "write `<<: *NAME`, where `&NAME` marks a mapping",
                );
            }
            let free = |entry: &&Entry| {
                !taken.contains(&entry.key) && !taken.contains(entry.key.trim_end_matches('+'))
            };
            entries.extend(source.as_map().iter().filter(free).cloned());
            taken.extend(source.as_map().iter().map(|entry| entry.key.clone()));
        }
    }
}
