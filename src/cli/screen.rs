//! What commands print: lines, paragraphs and tables.
//!
//! Names and messages come from other people's objects, so all text is made [`printable`] as it enters a [`Line`]. The
//! layout ignores the terminal's size, so that it reads the same in a log or a ticket.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::Context;
use serde::Serialize;

pub const WIDTH: usize = 100;
/// A table's last column gives way to long names, but only this far.
const LEAST_LAST_COLUMN: usize = 24;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warn,
    Bad,
}

impl Tone {
    pub fn paint(self, text: &str, colour: bool) -> String {
        let code = match self {
            _ if !colour || text.is_empty() => return text.to_owned(),
            Self::Plain => return text.to_owned(),
            Self::Strong => "1",
            Self::Faint => "2",
            Self::Good => "32",
            Self::Warn => "33",
            Self::Bad => "1;31",
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}

#[derive(Clone, Default)]
pub struct Line(Vec<(Tone, String)>);

impl Line {
    pub fn new(tone: Tone, text: impl Display) -> Self {
        Self::default().and(tone, text)
    }

    pub fn plain(text: impl Display) -> Self {
        Self::new(Tone::Plain, text)
    }

    pub fn and(mut self, tone: Tone, text: impl Display) -> Self {
        self.0.push((tone, text.to_string().replace(['\n', '\t'], " ").chars().map(printable).collect()));
        self
    }

    pub fn then(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    pub fn clipped(mut self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut room = width.saturating_sub(1);
        for (_, text) in &mut self.0 {
            *text = text.chars().take(room).collect();
            room -= text.chars().count();
        }
        self.and(Tone::Faint, '…')
    }

    fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.chars().count()).sum()
    }
}

#[derive(Default)]
pub struct Screen {
    lines: Vec<Line>,
    /// Whether a table may grow past the width.
    uncut: bool,
}

impl Screen {
    pub fn new(uncut: bool) -> Self {
        Self { lines: Vec::new(), uncut }
    }

    pub fn push(&mut self, line: Line) {
        self.lines.push(line);
    }

    /// An empty line, unless at the top.
    pub fn gap(&mut self) {
        self.lines.extend((!self.lines.is_empty()).then(Line::default));
    }

    pub fn height(&self) -> usize {
        self.lines.len()
    }

    /// Wraps `text` to the right of `label`, in at most `most` lines.
    pub fn paragraph(&mut self, label: Line, text: &str, most: usize) {
        let (indent, mut line, mut lines) = (label.width(), label, 1);
        for word in text.split_whitespace() {
            if line.width() > indent && line.width() + 1 + word.chars().count() > WIDTH && lines < most {
                self.push(std::mem::replace(&mut line, Line::plain(" ".repeat(indent))));
                lines += 1;
            }
            if line.width() > WIDTH && lines == most {
                break;
            }
            let space = if line.width() > indent { " " } else { "" };
            line = line.and(Tone::Plain, format_args!("{space}{word}"));
        }
        self.push(if lines == most { line.clipped(WIDTH) } else { line });
    }

    /// Columns whose cells are all empty are left out.
    pub fn table<const N: usize>(&mut self, heads: [&str; N], rows: impl IntoIterator<Item = [Line; N]>) {
        let rows: Vec<_> = rows.into_iter().collect();
        let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let columns: Vec<_> =
            (0..N).filter(|at| widest(*at) > 0).map(|at| (at, widest(at).max(heads[at].len()))).collect();
        let Some((&(last, _), others)) = columns.split_last() else { return };
        for row in [&heads.map(|head| Line::new(Tone::Faint, head))].into_iter().chain(&rows) {
            let line = others.iter().fold(Line::default(), |line, &(at, width)| {
                line.then(row[at].clone()).and(Tone::Plain, " ".repeat(width + 2 - row[at].width()))
            });
            let room = if self.uncut { usize::MAX } else { WIDTH.saturating_sub(line.width()).max(LEAST_LAST_COLUMN) };
            self.push(line.then(row[last].clone().clipped(room)));
        }
    }

    /// Says how many of `total` are left out when only `shown` are listed.
    pub fn more(&mut self, indent: &str, total: usize, shown: usize) {
        if total > shown {
            self.push(Line::new(Tone::Faint, format_args!("{indent}and {} more (--all lists them)", total - shown)));
        }
    }

    pub fn render(&self, colour: bool) -> String {
        let line = |line: &Line| line.0.iter().map(|(tone, text)| tone.paint(text, colour)).collect::<String>();
        self.lines.iter().map(|it| line(it).trim_end().to_owned() + "\n").collect()
    }
}

/// Nothing that a terminal would obey, or that would turn the text around it.
pub fn printable(c: char) -> char {
    let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if c.is_control() || reorders { char::REPLACEMENT_CHARACTER } else { c }
}

pub fn counted(count: usize, noun: &str) -> String {
    let ending = if noun.ends_with('x') { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { ending })
}

/// As many names as fit in `width`, and at least one.
pub fn listed(names: &[String], width: usize) -> String {
    let mut used = 0;
    let fitting = names.iter().take_while(|name| {
        used += name.chars().count() + 2;
        used <= width
    });
    let (shown, rest) = names.split_at(fitting.count().max(1).min(names.len()));
    if rest.is_empty() { shown.join(", ") } else { format!("{} and {} more", shown.join(", "), rest.len()) }
}

/// JSON leaves some controls unescaped that terminals obey.
pub fn json(value: &impl Serialize, pretty: bool) -> String {
    let text = if pretty { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) };
    let mut escaped = String::new();
    for c in text.unwrap_or_default().chars().chain(['\n']) {
        if c == '\n' || printable(c) == c { escaped.push(c) } else { escaped += &format!("\\u{:04x}", u32::from(c)) }
    }
    escaped
}

pub fn is_terminal() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn has_colour() -> bool {
    is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty())
}

/// Returns whether anybody still reads. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<bool> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        other => other.map(|()| true).context("cannot print"),
    }
}

/// Prints to standard error, which may be closed too.
pub fn complain(message: impl Display) {
    let text: String = message.to_string().chars().map(|c| if c == '\n' { c } else { printable(c) }).collect();
    let _ = writeln!(io::stderr(), "{text}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_character_gets_through_as_text_or_as_json() {
        let hostile = "a\x1b[2J\r\n\u{9b}\u{7f}\u{202e}b";
        let mut screen = Screen::default();
        screen.table(["HEAD"], [[Line::new(Tone::Bad, hostile)]]);
        assert_eq!(screen.render(false), "HEAD\na�[2J� ���b\n");
        assert_eq!(screen.render(true), "\x1b[2mHEAD\x1b[0m\n\x1b[1;31ma�[2J� ���b\x1b[0m\n");
        let printed = json(&hostile, false);
        assert!(printed.trim_end().chars().all(|c| c.is_ascii_graphic()), "{printed}");
        assert_eq!(serde_json::from_str::<String>(&printed).unwrap(), hostile);
    }

    #[test]
    fn a_paragraph_wraps_under_its_label_and_marks_what_it_cuts() {
        let mut screen = Screen::default();
        screen.paragraph(Line::plain("Next: "), &"né ".repeat(100), 2);
        let text = screen.render(false);
        assert_eq!(text.lines().map(|line| line.chars().count()).collect::<Vec<_>>(), [98, WIDTH]);
        assert!(text.contains("\n      né") && text.ends_with("…\n"), "{text}");
    }
}
