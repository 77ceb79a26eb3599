//! A fault in one field, worded as the API server words its own.

use std::fmt;

use serde_json::Value;

/// Longer than any legal name or label key, so only rubbish is cut.
const MAX_QUOTED_CHARS: usize = 320;
/// Keeps an answer readable, and small enough to store in a condition.
const MAX_JOINED: usize = 50;
/// The advice for a number or a boolean where text belongs. Whoever has the file at hand can say more.
pub const QUOTE_IT: &str = "put it in quotes";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Problem {
    Required,
    Invalid,
    Unsupported,
    Duplicate,
    NotFound,
    Forbidden,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Required => "Required value",
            Self::Invalid => "Invalid value",
            Self::Unsupported => "Unsupported value",
            Self::Duplicate => "Duplicate value",
            Self::NotFound => "Not found",
            Self::Forbidden => "Forbidden",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldError {
    /// Such as `spec.containers[0].env` or `metadata.labels[team]`. Empty for the root.
    pub path: String,
    pub problem: Problem,
    /// The value that was sent, if it is worth showing, and the rule that it breaks.
    pub detail: String,
}

impl FieldError {
    pub fn new(path: impl fmt::Display, problem: Problem, detail: impl fmt::Display) -> Self {
        Self { path: path.to_string(), problem, detail: detail.to_string() }
    }

    pub fn required(path: impl fmt::Display, detail: impl fmt::Display) -> Self {
        Self::new(path, Problem::Required, detail)
    }

    pub fn forbidden(path: impl fmt::Display, detail: impl fmt::Display) -> Self {
        Self::new(path, Problem::Forbidden, detail)
    }

    pub fn invalid(path: impl fmt::Display, value: impl Into<Value>, rule: impl fmt::Display) -> Self {
        let value = match value.into() {
            Value::String(text) => quoted(&text),
            other => clipped(&other.to_string()),
        };
        Self::new(path, Problem::Invalid, format_args!("{value}: {rule}"))
    }

    pub fn unsupported(path: impl fmt::Display, value: &str, supported: &[&str]) -> Self {
        let supported: Vec<_> = supported.iter().copied().map(quoted).collect();
        let detail = format_args!("{}: supported values: {}", quoted(value), supported.join(", "));
        Self::new(path, Problem::Unsupported, detail)
    }

    pub fn duplicate(path: impl fmt::Display, value: &str) -> Self {
        Self::new(path, Problem::Duplicate, quoted(value))
    }

    /// Names the type and never the value, which may be a password that lacks its quotes.
    pub fn wrong_type(path: impl fmt::Display, found: &Value, wanted: &str) -> Self {
        let name = match found {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::Array(_) => "a list",
            Value::Object(_) => "an object",
        };
        let needs_quotes = wanted == "a string" && (found.is_boolean() || found.is_number());
        let hint = if needs_quotes { format!("; {QUOTE_IT}") } else { String::new() };
        Self::new(path, Problem::Invalid, format_args!("must be {wanted}, not {name}{hint}"))
    }

    /// The same fault, seen from an object that holds this one's root at `parent`.
    pub fn under(mut self, parent: &str) -> Self {
        self.path = path_under(parent, &self.path);
        self
    }

    /// What is wrong, without the path.
    pub fn message(&self) -> String {
        if self.detail.is_empty() { self.problem.to_string() } else { format!("{}: {}", self.problem, self.detail) }
    }

    /// One fault as it is; several as `[first, second]`.
    pub fn join(errors: &[Self]) -> String {
        let mut texts: Vec<_> = errors.iter().take(MAX_JOINED).map(Self::to_string).collect();
        if errors.len() > MAX_JOINED {
            texts.push(format!("and {} more", errors.len() - MAX_JOINED));
        }
        if texts.len() > 1 { format!("[{}]", texts.join(", ")) } else { texts.concat() }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message())
    }
}

impl std::error::Error for FieldError {}

/// A user's text in quotes: of bounded length, on one line, and with nothing that a terminal would obey.
pub fn quoted(text: &str) -> String {
    format!("{:?}", clipped(text))
}

fn clipped(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

pub(super) fn path_under(parent: &str, path: &str) -> String {
    let dot = if parent.is_empty() || path.is_empty() || path.starts_with('[') { "" } else { "." };
    format!("{parent}{dot}{path}")
}

/// Where a walk through an object is. It lives on the stack and becomes text only for a fault.
#[derive(Clone, Copy)]
pub enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl<'a> Path<'a> {
    pub fn field(&'a self, name: &'a str) -> Self {
        Self::Field(self, name)
    }

    pub fn key(&'a self, key: &'a str) -> Self {
        Self::Key(self, key)
    }

    pub fn index(&'a self, index: usize) -> Self {
        Self::Index(self, index)
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Self::Root, name) => write!(f, "{}", clipped(name).escape_debug()),
            Self::Field(parent, name) => write!(f, "{parent}.{}", clipped(name).escape_debug()),
            Self::Key(parent, key) => write!(f, "{parent}[{}]", clipped(key).escape_debug()),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_read_as_the_api_server_words_them() {
        let errors = [
            FieldError::required("name", "").under("containers[0]"),
            FieldError::invalid("[1]", -1, "must be positive").under("ports"),
        ];
        assert_eq!(FieldError::join(&errors[..1]), "containers[0].name: Required value");
        assert_eq!(
            FieldError::join(&errors),
            "[containers[0].name: Required value, ports[1]: Invalid value: -1: must be positive]"
        );
    }

    #[test]
    fn a_users_text_stays_short_and_on_one_line() {
        let text = "\u{1b}[2J\n".repeat(10_000);
        let error = FieldError::invalid(Path::Root.key(&text), text.as_str(), "no");
        let message = FieldError::join(&vec![error; 1000]);
        assert!(message.len() < 100_000 && message.ends_with("and 950 more]"));
        assert!(!message.contains(char::is_control));
    }
}
