//! The answer to "may this be stored?".

use std::collections::HashSet;
use std::fmt::{self, Display};

use crate::kubernetes::{FieldError, Problem, Shape, UnknownField};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Warning {
    pub path: String,
    pub text: String,
}

impl Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.text)
    }
}

impl From<UnknownField> for Warning {
    fn from(field: UnknownField) -> Self {
        Self { text: field.to_string(), path: field.path }
    }
}

/// Why a request is refused, if it is. Clients tell these apart by the status code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grounds {
    /// The object breaks a rule.
    #[default]
    Invalid,
    /// The object does not decode.
    Malformed,
    /// The request would disturb work under way.
    Protected,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub faults: Vec<FieldError>,
    pub warnings: Vec<Warning>,
    pub grounds: Grounds,
}

impl Verdict {
    pub fn is_allowed(&self) -> bool {
        self.faults.is_empty()
    }

    pub fn is_malformed(&self) -> bool {
        !self.is_allowed() && self.grounds == Grounds::Malformed
    }

    /// Every fault in one text.
    pub fn message(&self) -> String {
        FieldError::join(&self.faults)
    }

    pub fn merge(&mut self, other: Self) {
        self.faults.extend(other.faults);
        self.warnings.extend(other.warnings);
        self.grounds = self.grounds.max(other.grounds);
    }

    /// Adds what the API server found in the Pod template, each as `<path>: <cause>`, unless we have named that field.
    pub fn add_template_causes<'a>(&mut self, causes: impl IntoIterator<Item = &'a String>) {
        let ours = self.faults.len();
        for cause in causes {
            let fault = parse_fault(cause).under("spec.template");
            if !self.faults[..ours].iter().any(|own| is_within(&own.path, &fault.path)) {
                self.faults.push(fault);
            }
        }
    }

    pub(super) fn refuse(&mut self, fault: FieldError) {
        self.faults.push(fault);
    }

    pub(super) fn refuse_all(&mut self, parent: &str, faults: impl IntoIterator<Item = FieldError>) {
        self.faults.extend(faults.into_iter().map(|fault| fault.under(parent)));
    }

    pub(super) fn refuse_malformed(&mut self, fault: FieldError) {
        self.grounds = Grounds::Malformed;
        self.refuse(fault);
    }

    pub(super) fn warn(&mut self, path: impl Display, text: impl Display) {
        self.warnings.push(Warning { path: path.to_string(), text: text.to_string() });
    }

    pub(super) fn add_shape(&mut self, parent: &str, shape: Shape) {
        self.refuse_all(parent, shape.errors);
        self.warnings.extend(shape.unknown.into_iter().map(|field| field.under(parent).into()));
    }

    /// Leaves only what an update brings in. What the stored object already had must not block its repair or removal.
    pub(super) fn without(mut self, stored: &Self) -> Self {
        let faults: HashSet<_> = stored.faults.iter().collect();
        let warnings: HashSet<_> = stored.warnings.iter().collect();
        self.faults.retain(|fault| !faults.contains(fault));
        self.warnings.retain(|warning| !warnings.contains(warning));
        self
    }
}

/// Whether `path` is `parent` or leads through it.
pub(super) fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// Reads `<path>: <cause>`, as the API server and our own decoder write it.
pub(super) fn parse_fault(text: &str) -> FieldError {
    use Problem::{Duplicate, Forbidden, Invalid, NotFound, Required, Unsupported};
    let text = crate::api::truncate(text, 1024).replace(char::is_control, " ");
    let (path, cause) = text.split_once(": ").unwrap_or(("", &text));
    let (problem, detail) = [Required, Invalid, Unsupported, Duplicate, NotFound, Forbidden]
        .into_iter()
        .find_map(|problem| Some((problem, cause.strip_prefix(&problem.to_string())?.trim_start_matches(": "))))
        .unwrap_or((Invalid, cause));
    FieldError::new(path, problem, detail)
}
