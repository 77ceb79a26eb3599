//! One thing to say about a file, in the form that editors and CI systems link to.

use serde::Serialize;

use super::node::Note;
use crate::cli::screen::{self, Tone};

/// How much of a line is shown on each side of a finding. JSON often comes as one line.
const CONTEXT_CHARS: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub severity: Severity,
    /// Such as `SandboxSet/python`. Absent where the file could not be read that far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    pub message: String,
    #[serde(skip)]
    excerpt: String,
}

impl Finding {
    pub(super) fn new(file: &str, lines: &[String], note: Note, object: Option<String>) -> Self {
        let Note { at, severity, message } = note;
        let text = lines.get(at.line.saturating_sub(1)).map_or("", String::as_str);
        let skipped = (at.column - 1).saturating_sub(CONTEXT_CHARS);
        let shown = text.chars().skip(skipped).take(at.column - skipped + CONTEXT_CHARS);
        let excerpt = shown.map(printable).collect();
        Self { file: file.to_owned(), line: at.line, column: at.column, severity, object, message, excerpt }
    }

    /// The finding, its line and a caret, each ending in a newline.
    pub fn render(&self, colour: bool) -> String {
        let Self { line, column, excerpt, .. } = self;
        let (word, tone) = match self.severity {
            Severity::Error => ("error", Tone::Bad),
            Severity::Warning => ("warning", Tone::Warn),
        };
        let [file, message] = [&self.file, &self.message].map(|text| text.chars().map(printable).collect::<String>());
        let number = format!("{line:>4}");
        let (margin, indent) = (" ".repeat(number.len()), " ".repeat((column - 1).min(CONTEXT_CHARS)));
        let (word, caret) = (tone.paint(word, colour), tone.paint("^", colour));
        format!("{file}:{line}:{column}: {word}: {message}\n{number} | {excerpt}\n{margin} | {indent}{caret}\n")
    }
}

/// One column wide, and nothing that a terminal would obey.
fn printable(c: char) -> char {
    if c == '\t' { '→' } else { screen::printable(c) }
}
