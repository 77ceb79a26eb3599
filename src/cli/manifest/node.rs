//! A document as a tree whose every part knows its place in the file.

use std::fmt::Display;
use std::rc::Rc;

use serde_json::Value;

use super::{Severity, scalar};
use crate::kubernetes::QUOTE_IT;

/// Both count from 1; the column in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

/// Something to say about a place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub at: Place,
    pub severity: Severity,
    pub message: String,
}

impl Note {
    pub fn error(at: Place, message: impl Display) -> Self {
        Self { at, severity: Severity::Error, message: message.to_string() }
    }

    pub fn warning(at: Place, message: impl Display) -> Self {
        Self { at, severity: Severity::Warning, message: message.to_string() }
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    /// Where the value starts; for a field, where its key does.
    pub at: Place,
    pub content: Content,
    /// What reading this node turned up. It is reported only if the object is one of ours.
    pub notes: Vec<Note>,
}

/// An alias shares what its anchor holds.
#[derive(Clone, Debug)]
pub enum Content {
    /// `written` is kept where YAML took the text for more than text.
    Scalar {
        value: Value,
        written: Option<Rc<str>>,
    },
    List(Rc<[Node]>),
    Map(Rc<[(String, Node)]>),
}

impl Node {
    pub fn field(&self, name: &str) -> Option<&Self> {
        let Content::Map(fields) = &self.content else { return None };
        fields.iter().find(|(key, _)| key == name).map(|(_, node)| node)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        let Content::Scalar { value, .. } = &self.field(name)?.content else { return None };
        value.as_str()
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar { value, .. } => value.clone(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(fields) => fields.iter().map(|(key, node)| (key, node.to_value())).collect(),
        }
    }

    /// The notes of this node and of all below it.
    pub fn notes(&self) -> Vec<Note> {
        let below: Vec<_> = match &self.content {
            Content::Scalar { .. } => Vec::new(),
            Content::List(items) => items.iter().flat_map(Self::notes).collect(),
            Content::Map(fields) => fields.iter().flat_map(|(_, node)| node.notes()).collect(),
        };
        self.notes.iter().cloned().chain(below).collect()
    }

    /// Places `message` at the field that `path` names or, if that is absent, at the nearest one around it.
    pub fn note_at(&self, path: &str, severity: Severity, message: &impl Display) -> Note {
        let (node, mut message) = (self.nearest(path), message.to_string());
        if let Content::Scalar { value, written: Some(written) } = &node.content {
            let read = value.to_string();
            let cause =
                if read == **written { String::new() } else { format!("kubectl reads {written} as {read}, so ") };
            message = message.replace(QUOTE_IT, &format!("{cause}write \"{written}\" in quotes"));
        }
        if let Content::Scalar { value: Value::String(text), .. } = &node.content
            && let Some(unquoted) = scalar::resolve(text)
            && ((unquoted.is_i64() && message.contains("must be a whole number"))
                || (unquoted.is_boolean() && message.contains("must be true or false")))
        {
            message += "; remove the quotes";
        }
        Note { at: node.at, severity, message }
    }

    fn nearest(&self, path: &str) -> &Self {
        self.step(path).map_or(self, |(node, rest)| node.nearest(rest))
    }

    fn step<'a>(&self, path: &'a str) -> Option<(&Self, &'a str)> {
        let (name, rest) = match path.strip_prefix('[') {
            Some(inside) => inside.split_once(']')?,
            None => {
                let path = path.strip_prefix('.').unwrap_or(path);
                path.split_at(path.find(['.', '[']).unwrap_or(path.len()))
            }
        };
        let node = match &self.content {
            Content::List(items) => items.get(name.parse::<usize>().ok()?),
            // Kubernetes leaves `metadata` out of the paths to a Pod template's labels and annotations.
            _ if ["labels", "annotations"].contains(&name) => {
                self.field(name).or_else(|| self.field("metadata")?.field(name))
            }
            _ => self.field(name),
        };
        Some((node?, rest))
    }
}
