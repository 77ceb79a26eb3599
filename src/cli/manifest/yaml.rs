//! YAML and JSON into trees, with the anchors, merge keys and types of kubectl.

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput};

use super::node::{Content, Node, Note, Place};
use super::scalar;
use crate::kubernetes::quoted;

const NO_BREAK_SPACE: char = '\u{a0}';
const PASTED_SPACE: &str = "this is a no-break space, as pasted from a page: use a plain one";
const MERGE: &str = "<<";
const MAX_DEPTH: usize = 120;
/// What the aliases of one document may repeat, in bytes. A few nested ones could otherwise fill the memory.
const MAX_REPEATED: usize = 8 << 20;
/// What a node counts for besides its text.
const NODE_BYTES: usize = 16;

/// The documents up to the first that cannot be read, and why that one cannot.
pub fn parse(text: &str) -> (Vec<Node>, Option<Note>) {
    let mut documents = Vec::new();
    let fault = parts(text).into_iter().find_map(|(lines_before, part)| {
        let events = Parser::new_from_str(part);
        let mut reader = Reader { events, lines_before, anchors: HashMap::new(), bytes: 0, repeated: 0, deepest: 0 };
        reader.documents(&mut documents).err()
    });
    (documents, fault.map(|fault| with_likely_cause(fault, text)))
}

/// JSON objects may follow each other with no `---`, as jq prints them. Each part comes with the lines before it.
fn parts(text: &str) -> Vec<(usize, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start, mut lines) = (Vec::new(), 0, 0);
    while let Some(value) = values.next() {
        if value.is_err() || !text[start..].trim_start().starts_with('{') {
            return vec![(0, text)];
        }
        let part = &text[start..values.byte_offset()];
        parts.push((lines, part));
        (start, lines) = (values.byte_offset(), lines + part.matches('\n').count());
    }
    parts
}

/// A parser stumbles some way past the cause, and has no word for a template.
fn with_likely_cause(fault: Note, text: &str) -> Note {
    let lines: Vec<_> = text.lines().zip(1..).take(fault.at.line).collect();
    let cause = lines.iter().rev().take(2).find_map(|&(content, line)| {
        let indent = &content[..content.len() - content.trim_start().len()];
        let (offset, message) = if let Some(offset) = content.find("{{") {
            (offset, "these braces are an unrendered template: check the output of `helm template` instead")
        } else if let Some(offset) = indent.find('\t') {
            (offset, "this line is indented with a tab, which YAML forbids: use spaces")
        } else if content.starts_with("```") {
            (0, "this is a Markdown fence, as pasted from a page: remove the line")
        } else {
            (indent.find(NO_BREAK_SPACE).or_else(|| Some(content.find(":\u{a0}")? + 1))?, PASTED_SPACE)
        };
        Some(Note::error(Place { line, column: content[..offset].chars().count() + 1 }, message))
    });
    cause.unwrap_or(fault)
}

struct Anchored {
    node: Node,
    bytes: usize,
    depth: usize,
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    anchors: HashMap<usize, Anchored>,
    /// The size of the document so far, and how much of that came from aliases.
    bytes: usize,
    repeated: usize,
    /// The deepest level reached within the node that is being read.
    deepest: usize,
}

impl<'a> Reader<'a> {
    fn documents(&mut self, documents: &mut Vec<Node>) -> Result<(), Note> {
        let mut root = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(()),
                (Event::StreamStart | Event::DocumentStart(..), _) => self.repeated = 0,
                (Event::DocumentEnd, _) => documents.extend(root.take()),
                (event, at) => root = Some(self.node(event, at, 0)?),
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Place), Note> {
        let place = |marker: &Marker| Place { line: self.lines_before + marker.line(), column: marker.col() + 1 };
        match self.events.find(|event| !matches!(event, Ok((Event::Comment(..), _)))) {
            Some(Ok((event, span))) => Ok((event, place(&span.start))),
            Some(Err(error)) => {
                Err(Note::error(place(error.marker()), format_args!("not valid YAML: {}", error.info())))
            }
            None => Ok((Event::StreamEnd, Place { line: self.lines_before + 1, column: 1 })),
        }
    }

    fn node(&mut self, event: Event<'a>, at: Place, depth: usize) -> Result<Node, Note> {
        let (anchor, bytes_before, deepest_before) = (event.anchor_id(), self.bytes, self.deepest);
        self.bytes += NODE_BYTES;
        self.deepest = depth;
        self.check_limits(at)?;
        let node = match event {
            Event::Scalar(text, style, _, tag) => {
                self.bytes += text.len();
                let is_text = tag.map_or(style != ScalarStyle::Plain, |tag| tag.is_yaml_core_schema_tag("str"));
                scalar_node(&text, is_text, at)
            }
            Event::SequenceStart(..) => {
                Node { at, content: Content::List(self.children(depth)?.into()), notes: Vec::new() }
            }
            Event::MappingStart(..) => mapping(at, self.children(depth)?)?,
            Event::Alias(anchor) => {
                let found =
                    self.anchors.get(&anchor).ok_or_else(|| Note::error(at, "an anchor may not hold itself"))?;
                self.bytes += found.bytes;
                self.repeated += found.bytes;
                self.deepest += found.depth;
                self.check_limits(at)?;
                Node { at, ..found.node.clone() }
            }
            _ => return Err(Note::error(at, "not valid YAML: a value is missing")),
        };
        if let Some(anchor) = anchor {
            let anchored =
                Anchored { node: node.clone(), bytes: self.bytes - bytes_before, depth: self.deepest - depth };
            self.anchors.insert(anchor, anchored);
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Node>, Note> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(children),
                (event, at) => children.push(self.node(event, at, depth + 1)?),
            }
        }
    }

    fn check_limits(&self, at: Place) -> Result<(), Note> {
        if self.deepest > MAX_DEPTH {
            Err(Note::error(at, format_args!("a document may not be nested more than {MAX_DEPTH} levels deep")))
        } else if self.repeated > MAX_REPEATED {
            Err(Note::error(at, format_args!("aliases may not repeat more than {} MiB", MAX_REPEATED >> 20)))
        } else {
            Ok(())
        }
    }
}

fn scalar_node(text: &str, is_text: bool, at: Place) -> Node {
    let mut notes = Vec::new();
    let value = if is_text { Some(text.into()) } else { scalar::resolve(text) }.unwrap_or_else(|| {
        notes.push(Note::error(at, format_args!("kubectl reads {text} as a number that JSON lacks: put it in quotes")));
        text.into()
    });
    if text.contains("{{") && [".Values", ".Release", ".Chart"].iter().any(|root| text.contains(root)) {
        notes.push(Note::warning(at, "this looks like an unrendered template: check the output of `helm template`"));
    }
    if !is_text && text.split(' ').next().is_some_and(|word| word.contains(":\u{a0}")) {
        notes.push(Note::warning(
            at,
            "a no-break space follows the colon, so this is text and no field: use a plain one",
        ));
    }
    let written = (!value.is_string() || (text == MERGE && !is_text)).then(|| text.into());
    Node { at, content: Content::Scalar { value, written }, notes }
}

/// `children` are the keys and values in turn.
fn mapping(at: Place, children: Vec<Node>) -> Result<Node, Note> {
    /// A field, and whether it is written here rather than merged in.
    type Field = (Node, bool);

    let (mut fields, mut notes) = (HashMap::<String, Field>::new(), Vec::new());
    let mut children = children.into_iter();
    while let Some((key, value)) = children.next().zip(children.next()) {
        let name = key_name(&key, &mut notes)?;
        if !matches!(&key.content, Content::Scalar { written: Some(written), .. } if &**written == MERGE) {
            notes.extend(octal_surprise(&name, &value));
            if let Some((first, true)) = fields.insert(name.clone(), (Node { at: key.at, ..value }, true)) {
                let message =
                    format_args!("duplicate key {}, first on line {}: remove one", quoted(&name), first.at.line);
                notes.push(Note::error(key.at, message));
            }
            continue;
        }
        let sources =
            if let Content::List(sources) = &value.content { &sources[..] } else { std::slice::from_ref(&value) };
        for source in sources.iter().rev() {
            let Content::Map(merged) = &source.content else {
                return Err(Note::error(source.at, "the merge key << needs a mapping, or a list of them"));
            };
            notes.extend(source.notes.iter().cloned());
            for (name, node) in merged.iter() {
                if let Some((own, true)) = fields.insert(name.clone(), (node.clone(), false)) {
                    let message = "kubectl lets the << below overwrite this field: move the << above it";
                    notes.push(Note::warning(own.at, message));
                }
            }
        }
    }
    let fields = fields.into_iter().map(|(name, (node, _))| (name, node)).collect();
    Ok(Node { at, content: Content::Map(fields), notes })
}

fn key_name(key: &Node, notes: &mut Vec<Note>) -> Result<String, Note> {
    match &key.content {
        Content::Scalar { value: Value::String(name), .. } => {
            if name.starts_with(NO_BREAK_SPACE) {
                return Err(Note::error(key.at, PASTED_SPACE));
            }
            Ok(name.clone())
        }
        Content::Scalar { value, written: Some(written) } if !value.is_null() => {
            let name = value.to_string();
            if name != **written {
                let message = format_args!("kubectl reads the key {written} as \"{name}\": write \"{written}\"");
                notes.push(Note::warning(key.at, message));
            }
            Ok(name)
        }
        _ => Err(Note::error(key.at, "a key must be text")),
    }
}

/// File modes are meant to be octal. Nothing else is.
fn octal_surprise(name: &str, node: &Node) -> Option<Note> {
    let Content::Scalar { value, written: Some(written) } = &node.content else { return None };
    let is_surprise = written.parse::<i64>().is_ok_and(|decimal| *value != decimal);
    (is_surprise && !["mode", "defaultMode"].contains(&name))
        .then(|| Note::warning(node.at, format_args!("kubectl reads {written} as octal, so this is {value}")))
}
