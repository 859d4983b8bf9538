//! Errors and warnings about an inventory, for a terminal or as JSON.

use std::ops::Range;
use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use serde::Serialize;

use crate::text::printable;

/// The most that are printed, which is more than anyone reads in a terminal. JSON has them all.
const MAX_RENDERED: usize = 200;

/// The errors and warnings of an inventory. It serializes as a list.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagnostics(pub(super) Vec<Diagnostic>);

#[derive(Clone, Debug, Serialize)]
pub(super) struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub fix: String,
    /// The mistake, then what it clashes with.
    #[serde(rename = "places")]
    pub labels: Vec<Label>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Severity {
    Error,
    /// An error in an inventory that can still be served, so that one already in service stays so.
    #[serde(rename = "error")]
    Refusal,
    Warning,
}

/// A position in a file of the inventory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub file: PathBuf,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1, in characters.
    pub column: u32,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Label {
    #[serde(flatten)]
    pub place: Place,
    /// The line, safe to print, and the part of it to underline.
    #[serde(skip)]
    pub excerpt: Option<(String, Range<usize>)>,
}

impl Diagnostics {
    /// Adds an error that has no place in a file.
    pub fn error(&mut self, message: impl Into<String>, fix: impl Into<String>) {
        self.push(Severity::Error, message.into(), fix.into());
    }

    /// Adds such an error that does not stop an inventory that is already in service.
    pub fn refusal(&mut self, message: impl Into<String>, fix: impl Into<String>) {
        self.push(Severity::Refusal, message.into(), fix.into());
    }

    /// Adds a warning that has no place in a file.
    pub fn warning(&mut self, message: impl Into<String>, fix: impl Into<String>) {
        self.push(Severity::Warning, message.into(), fix.into());
    }

    fn push(&mut self, severity: Severity, message: String, fix: String) {
        self.0.push(Diagnostic {
            severity,
            message,
            fix,
            labels: Vec::new(),
        });
    }

    pub fn errors(&self) -> usize {
        self.0.len() - self.warnings()
    }

    /// Whether any errors are only refusals.
    pub fn can_be_served(&self) -> bool {
        self.of(Severity::Error).next().is_none()
    }

    /// The message of each refusal.
    pub fn refusals(&self) -> Vec<String> {
        Vec::from_iter(self.of(Severity::Refusal).map(|it| it.message.clone()))
    }

    pub fn warnings(&self) -> usize {
        self.of(Severity::Warning).count()
    }

    /// Each message with its fix.
    pub fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|found| (&*found.message, &*found.fix))
    }

    pub fn without_warnings(&self) -> Self {
        let errors = self.of(Severity::Error).chain(self.of(Severity::Refusal));
        Self(errors.cloned().collect())
    }

    fn of(&self, severity: Severity) -> impl Iterator<Item = &Diagnostic> {
        self.0
            .iter()
            .filter(move |found| found.severity == severity)
    }

    /// Warnings, then errors, so that the errors stay on the screen. Each ends with an empty line.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour {
            Renderer::styled()
        } else {
            Renderer::plain()
        };
        let mut text = String::new();
        for severity in [Severity::Warning, Severity::Refusal, Severity::Error] {
            let mut all = self.of(severity);
            for diagnostic in all.by_ref().take(MAX_RENDERED) {
                text += &renderer.render(&[diagnostic.group()]);
                text += "\n\n";
            }
            if let more @ 1.. = all.count() {
                text += &format!("… and {more} more, which `provision check --json` lists\n\n");
            }
        }
        text
    }
}

impl Diagnostic {
    fn group(&self) -> Group<'_> {
        let level = match self.severity {
            Severity::Error | Severity::Refusal => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        // A template's error has several lines; the other control characters must not get through.
        let safe =
            |text: &str| Vec::from_iter(text.lines().map(|line| printable(line, 1000))).join("\n");
        let labels = self.labels.iter().enumerate();
        let help = (!self.fix.is_empty()).then(|| Level::HELP.message(safe(&self.fix)));
        Group::with_title(level.secondary_title(safe(&self.message)))
            .elements(labels.map(|(position, label)| label.element(position == 0)))
            .elements(help)
    }
}

impl Label {
    fn element(&self, primary: bool) -> Element<'_> {
        let path = printable(&self.place.file.to_string_lossy(), 1000);
        let line = self.place.line as usize;
        let Some((text, range)) = &self.excerpt else {
            return Origin::path(path)
                .line(line)
                .char_column(self.place.column as usize)
                .into();
        };
        let mark = match primary {
            true => AnnotationKind::Primary.span(range.clone()),
            false => AnnotationKind::Context
                .span(range.clone())
                .label("the other place"),
        };
        Snippet::source(text)
            .path(path)
            .line_start(line)
            .annotation(mark)
            .into()
    }
}
