//! Holds JSON against the field table: wrong types, and fields that Kubernetes does not have.

use std::fmt;

use serde_json::Value;

use super::field_error::path_under;
use super::fields::{Field, Holds, Item, Record};
use super::{FieldError, Path, Root, merge};

/// A suggestion costs a pass over the known words, which a flood of faults in one object must not multiply.
pub(super) const MAX_SUGGESTIONS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownField {
    pub path: String,
    pub suggestion: Option<String>,
}

impl UnknownField {
    pub fn new<'a>(path: &Path<'_>, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self { path: path.field(name).to_string(), suggestion: closest(name, known).map(str::to_owned) }
    }

    pub fn under(self, parent: &str) -> Self {
        Self { path: path_under(parent, &self.path), ..self }
    }
}

/// What is wrong, without the path.
impl fmt::Display for UnknownField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.suggestion {
            Some(known) => write!(f, "unknown field; did you mean {known:?}?"),
            None => f.write_str("unknown field"),
        }
    }
}

/// The known word that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    /// Comparing two words costs the product of their lengths.
    const MAX_BYTES: usize = 128;

    let word = Some(word).filter(|word| word.len() <= MAX_BYTES)?.to_lowercase();
    let allowed = (word.len() / 3).clamp(1, 3);
    known
        .into_iter()
        .filter(|known| known.len().abs_diff(word.len()) <= allowed)
        .map(|known| (strsim::osa_distance(&word, &known.to_lowercase()), known))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, known)| known)
}

/// What a walk found, with paths from its root.
#[derive(Debug, Default)]
pub struct Shape {
    pub errors: Vec<FieldError>,
    pub unknown: Vec<UnknownField>,
}

pub fn shape(root: Root, value: &Value) -> Shape {
    Walk::over(root, value, false)
}

/// The shape of a strategic merge patch for a Pod template, with the faults that it shows whatever it is merged into.
pub fn patch_shape(patch: &Value) -> Shape {
    Walk::over(Root::PodTemplate, patch, true)
}

struct Walk {
    found: Shape,
    is_patch: bool,
}

impl Walk {
    fn over(root: Root, value: &Value, is_patch: bool) -> Shape {
        let mut walk = Self { found: Shape::default(), is_patch };
        walk.item(Item::Record(root.record()), value, &Path::Root);
        walk.found
    }

    fn item(&mut self, item: Item, value: &Value, path: &Path<'_>) {
        match item {
            Item::Scalar(scalar) => self.found.errors.extend(scalar.decode(value, path).err()),
            Item::Record(record) => {
                for (name, value) in self.entries(Some(record), value, path) {
                    match record.field(name) {
                        Some(field) => self.field(field, value, &path.field(name)),
                        None => {
                            let is_shown = self.found.unknown.len() < MAX_SUGGESTIONS;
                            let known = record.fields().iter().map(|field| field.name).filter(|_| is_shown);
                            self.found.unknown.push(UnknownField::new(path, name, known));
                        }
                    }
                }
            }
        }
    }

    fn field(&mut self, field: &Field, value: &Value, path: &Path<'_>) {
        match (field.holds, value) {
            (_, Value::Null) => {}
            (Holds::One(item), _) => self.item(item, value, path),
            (Holds::Map(item), _) => {
                for (key, value) in self.entries(None, value, path) {
                    self.item(item, value, &path.key(key));
                }
            }
            (Holds::List(item), Value::Array(items)) => {
                for (index, value) in items.iter().enumerate() {
                    let path = path.index(index);
                    if self.is_patch && (value.is_object() || value.is_null()) {
                        self.found.errors.extend(merge::check_item(field.merge, value, &path).err());
                    }
                    self.item(item, value, &path);
                }
            }
            (Holds::List(_), _) => self.found.errors.push(FieldError::wrong_type(path, value, "a list")),
        }
    }

    /// An object's entries, without a patch's directives.
    fn entries<'a>(&mut self, record: Option<Record>, value: &'a Value, path: &Path<'_>) -> Vec<(&'a str, &'a Value)> {
        match value {
            Value::Object(entries) => {
                if self.is_patch {
                    self.found.errors.extend(merge::check_directives(record, entries, path).err());
                }
                let is_data = |(key, _): &(&str, _)| !(self.is_patch && merge::is_directive(key));
                entries.iter().map(|(key, value)| (key.as_str(), value)).filter(is_data).collect()
            }
            Value::Null => Vec::new(),
            _ => {
                self.found.errors.push(FieldError::wrong_type(path, value, "an object"));
                Vec::new()
            }
        }
    }
}
