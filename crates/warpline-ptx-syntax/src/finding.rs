//! What is wrong at a place in a file, and how that is shown.

use std::fmt::Write;

use crate::tree::Tree;
use crate::{Source, Span, limits};

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// The module may well be valid.
    Warning,
    /// The module is refused.
    Error,
}

/// A marked piece of the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// What is underlined.
    pub span: Span,
    /// What is written beside the line; may be empty.
    pub text: String,
}

/// One error or warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// How bad it is.
    pub severity: Severity,
    /// What is wrong, in one line.
    pub message: String,
    /// Where.
    pub primary: Label,
    /// Other places that bear on it, such as a declaration.
    pub secondary: Vec<Label>,
    /// Why.
    pub notes: Vec<String>,
    /// What to do.
    pub help: Option<String>,
}

/// A line is shown from this many bytes before a label to this many after its start.
const CONTEXT: (usize, usize) = (100, 140);

/// Messages quote the file, whose tokens can have any length.
const LONGEST_MESSAGE: usize = 2000;

impl Finding {
    /// An error at `span`.
    #[cold]
    #[inline(never)]
    pub fn error(message: impl Into<String>, span: Span) -> Self {
        Self {
            severity: Severity::Error,
            message: shortened(message.into()),
            primary: Label { span, text: String::new() },
            secondary: Vec::new(),
            notes: Vec::new(),
            help: None,
        }
    }

    /// A warning at `span`.
    #[cold]
    #[inline(never)]
    pub fn warning(message: impl Into<String>, span: Span) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message, span) }
    }

    /// Writes `text` beside the primary span.
    #[must_use]
    #[cold]
    #[inline(never)]
    pub fn label(mut self, text: impl Into<String>) -> Self {
        self.primary.text = shortened(text.into());
        self
    }

    /// Shows another place too.
    #[must_use]
    #[cold]
    #[inline(never)]
    pub fn also(mut self, span: Span, text: impl Into<String>) -> Self {
        self.secondary.push(Label { span, text: shortened(text.into()) });
        self
    }

    /// Adds a note.
    #[must_use]
    #[cold]
    #[inline(never)]
    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.notes.push(shortened(text.into()));
        self
    }

    /// Says what to do.
    #[must_use]
    #[cold]
    #[inline(never)]
    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.help = Some(shortened(text.into()));
        self
    }

    /// Adds the source line that the place was compiled from, if a `.loc` gives one.
    #[must_use]
    pub fn with_origin(self, tree: &Tree<'_>) -> Self {
        match tree.origin(self.primary.span.start) {
            Some(origin) => self.note(format!("compiled from {origin}")),
            None => self,
        }
    }

    /// Whether the module is refused for it.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The finding with the lines that it is about, ending in a newline.
    pub fn render(&self, source: &Source) -> String {
        let mut labels = vec![(&self.primary, "^")];
        for label in &self.secondary {
            labels.insert(labels.partition_point(|(other, _)| other.span <= label.span), (label, "-"));
        }

        let width = labels.last().map_or(1, |(label, _)| source.line_of(label.span.start).to_string().len());
        let margin = " ".repeat(width);
        let place = source.position(self.primary.span.start);
        let severity = if self.is_error() { "error" } else { "warning" };
        let mut out = format!("{severity}: {}\n", self.message);
        let mut line = |text: std::fmt::Arguments<'_>| {
            _ = writeln!(out, "{}", text.to_string().trim_end());
        };
        line(format_args!("{margin}--> {}:{}:{}", source.name(), place.line, place.column));
        line(format_args!("{margin} |"));
        let mut shown: Option<(u32, String)> = None;
        for (label, mark) in labels {
            let number = source.line_of(label.span.start);
            let (text, indent, length) = excerpt(source, number, label.span);
            if shown.as_ref().is_some_and(|(last, _)| number > last + 1) {
                line(format_args!("..."));
            }
            if shown.as_ref().is_none_or(|(last, last_text)| (*last, last_text) != (number, &text)) {
                line(format_args!("{number:>width$} | {text}"));
            }
            line(format_args!(
                "{margin} | {}{} {}",
                " ".repeat(indent),
                mark.repeat(length.max(1)),
                label.text
            ));
            shown = Some((number, text));
        }
        for note in &self.notes {
            line(format_args!("{margin} = note: {note}"));
        }
        if let Some(help) = &self.help {
            line(format_args!("{margin} = help: {help}"));
        }
        out
    }
}

fn boundary_before(text: &str, at: usize) -> usize {
    (0..=at.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0)
}

fn shortened(mut text: String) -> String {
    if text.len() > LONGEST_MESSAGE {
        text = format!("{}...", &text[..boundary_before(&text, LONGEST_MESSAGE)]);
    }
    text
}

/// The part of a line around a span as it is printed, and the columns before and under the span.
fn excerpt(source: &Source, number: u32, span: Span) -> (String, usize, usize) {
    let line = source.line(number).unwrap_or_default();
    let text = &source.text()[line.range()];
    let start = boundary_before(text, (span.start - line.start) as usize);
    let from = boundary_before(text, start.saturating_sub(CONTEXT.0));
    let to = boundary_before(text, start + CONTEXT.1);
    let end = boundary_before(text, (span.end.max(span.start) - line.start) as usize).min(to);
    let printable = |part: &str| part.replace('\t', "    ").replace(char::is_control, "\u{fffd}");
    let cut = |is_cut| if is_cut { "..." } else { "" };
    let before = cut(from > 0).to_owned() + &printable(&text[from..start]);
    let marked = printable(&text[start..end]);
    let shown = format!("{before}{marked}{}{}", printable(&text[end..to]), cut(to < text.len()));
    (shown, before.chars().count(), marked.chars().count())
}

/// Collects findings in the order of the file, up to [`limits::FINDINGS`] of each severity.
#[derive(Default)]
pub(crate) struct Findings {
    list: Vec<Finding>,
    errors: usize,
    warnings: usize,
}

impl Findings {
    #[cold]
    pub fn push(&mut self, finding: Finding) {
        let count = if finding.is_error() { &mut self.errors } else { &mut self.warnings };
        *count += 1;
        if *count <= limits::FINDINGS {
            let start = finding.primary.span.start;
            self.list.insert(self.list.partition_point(|other| other.primary.span.start <= start), finding);
        }
    }

    pub fn has_error_at(&self, span: Span) -> bool {
        self.list.iter().any(|finding| finding.primary.span == span)
    }

    /// Whether there is no point in reading on.
    pub fn is_full(&self) -> bool {
        self.errors > limits::FINDINGS
    }

    /// The findings with their source lines.
    pub fn finish(mut self, tree: &Tree<'_>) -> Vec<Finding> {
        if self.is_full()
            && let Some(last) = self.list.last_mut()
        {
            last.notes.push(format!("checking stopped after {} errors", limits::FINDINGS));
        }
        self.list.into_iter().map(|finding| finding.with_origin(tree)).collect()
    }
}
