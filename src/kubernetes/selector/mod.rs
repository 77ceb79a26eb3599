//! Label selectors: matching, and deciding exactly whether two of them can match the same object.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FieldError, StringMap, names};

/// Picks objects by their labels. All terms must hold, so `{}` picks everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LabelSelector {
    /// Labels that must have exactly these values.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub match_labels: StringMap,
    /// Further conditions on labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<LabelSelectorRequirement>,
}

/// One condition on one label.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct LabelSelectorRequirement {
    /// The label's key.
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: String,
    /// At least one value for In and NotIn; none for Exists and DoesNotExist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl LabelSelector {
    /// Paths in the errors are relative to the selector.
    pub fn compile(&self) -> Result<Selector, Vec<FieldError>> {
        let mut errors: Vec<_> =
            names::check_labels(self.match_labels.iter()).into_iter().map(|error| error.under("matchLabels")).collect();
        let mut terms = BTreeMap::<&str, Vec<Term>>::new();
        for (key, value) in self.match_labels.iter() {
            terms.entry(key).or_default().push(Term::In(vec![value.to_owned()]));
        }
        for (index, expression) in self.match_expressions.iter().enumerate() {
            match expression.term() {
                Ok(term) => terms.entry(&expression.key).or_default().push(term),
                Err(faults) => {
                    errors.extend(faults.into_iter().map(|error| error.under(&format!("matchExpressions[{index}]"))));
                }
            }
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        Ok(Selector { terms: terms.into_iter().map(|(key, terms)| (key.to_owned(), Term::all(&terms))).collect() })
    }
}

impl LabelSelectorRequirement {
    fn term(&self) -> Result<Term, Vec<FieldError>> {
        let mut errors = Vec::new();
        errors.extend(names::check_label_key(&self.key).err().map(|rule| FieldError::invalid("key", &*self.key, rule)));
        for (index, value) in self.values.iter().enumerate() {
            if let Err(rule) = names::check_label_value(value) {
                errors.push(FieldError::invalid(format_args!("values[{index}]"), value.as_str(), rule));
            }
        }
        let values = || self.values.iter().cloned().collect::<BTreeSet<_>>().into_iter().collect();
        let term = match (self.operator.as_str(), self.values.is_empty()) {
            ("In", false) => Ok(Term::In(values())),
            ("NotIn", false) => Ok(Term::NotIn { values: values(), must_exist: false }),
            ("Exists", true) => Ok(Term::EXISTS),
            ("DoesNotExist", true) => Ok(Term::Absent),
            ("In" | "NotIn", true) => {
                Err(FieldError::required("values", "must be specified when `operator` is 'In' or 'NotIn'"))
            }
            ("Exists" | "DoesNotExist", false) => Err(FieldError::forbidden(
                "values",
                "may not be specified when `operator` is 'Exists' or 'DoesNotExist'",
            )),
            (other, _) => Err(FieldError::unsupported("operator", other, &["In", "NotIn", "Exists", "DoesNotExist"])),
        };
        match term {
            Ok(term) if errors.is_empty() => Ok(term),
            term => Err(errors.into_iter().chain(term.err()).collect()),
        }
    }
}

/// As it is written under `matchExpressions`.
impl fmt::Display for LabelSelectorRequirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{key: {:?}, operator: {}", self.key, self.operator)?;
        if !self.values.is_empty() {
            write!(f, ", values: {:?}", self.values)?;
        }
        f.write_str("}")
    }
}

/// All that a selector asks of one key. Values are sorted and unique.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Term {
    /// With no values, nothing meets it.
    In(Vec<String>),
    NotIn {
        values: Vec<String>,
        must_exist: bool,
    },
    Absent,
}

impl Term {
    const EXISTS: Self = Self::NotIn { values: Vec::new(), must_exist: true };

    /// The one term that holds exactly when all of `terms` do.
    fn all<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Self {
        let mut allowed: Option<Vec<&String>> = None;
        let mut refused = BTreeSet::new();
        let (mut present, mut absent) = (false, false);
        for term in terms {
            match term {
                Self::In(values) => match &mut allowed {
                    Some(allowed) => allowed.retain(|value| values.binary_search(value).is_ok()),
                    None => allowed = Some(values.iter().collect()),
                },
                Self::NotIn { values, must_exist } => {
                    refused.extend(values);
                    present |= must_exist;
                }
                Self::Absent => absent = true,
            }
        }
        match allowed {
            _ if absent && (present || allowed.is_some()) => Self::In(Vec::new()),
            Some(allowed) => Self::In(allowed.into_iter().filter(|value| !refused.contains(value)).cloned().collect()),
            None if absent => Self::Absent,
            None => Self::NotIn { values: refused.into_iter().cloned().collect(), must_exist: present },
        }
    }

    fn admits(&self, value: Option<&str>) -> bool {
        let among = |values: &[String], value| values.binary_search_by(|known| known.as_str().cmp(value)).is_ok();
        match (self, value) {
            (Self::In(values), Some(value)) => among(values, value),
            (Self::NotIn { values, .. }, Some(value)) => !among(values, value),
            (Self::NotIn { must_exist, .. }, None) => !must_exist,
            (Self::Absent, None) => true,
            (Self::In(_), None) | (Self::Absent, Some(_)) => false,
        }
    }

    fn is_satisfiable(&self) -> bool {
        !matches!(self, Self::In(values) if values.is_empty())
    }

    /// A value that meets the term, if it needs one.
    fn example(&self) -> Option<String> {
        match self {
            Self::In(values) => values.first().cloned(),
            Self::NotIn { must_exist: true, .. } => std::iter::once("any".to_owned())
                .chain((2..).map(|n: u64| format!("any-{n}")))
                .find(|value| self.admits(Some(value))),
            Self::NotIn { .. } | Self::Absent => None,
        }
    }

    /// The expressions that each rule this term out. Between them they cover all that it refuses.
    fn opposites(&self) -> Vec<(&'static str, &[String])> {
        match self {
            Self::In(values) => vec![("NotIn", values)],
            Self::Absent => vec![("Exists", &[])],
            Self::NotIn { values, must_exist: false } => vec![("In", values)],
            Self::NotIn { values, must_exist: true } => vec![("DoesNotExist", &[]), ("In", values)],
        }
    }
}

/// A valid selector. The default one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    terms: BTreeMap<String, Term>,
}

impl Selector {
    pub fn matches(&self, labels: &StringMap) -> bool {
        self.terms.iter().all(|(key, term)| term.admits(labels.get(key)))
    }

    pub fn matches_everything(&self) -> bool {
        self.terms.is_empty()
    }

    /// A key whose terms contradict each other, so that nothing matches.
    pub fn contradiction(&self) -> Option<&str> {
        self.terms.iter().find(|(_, term)| !term.is_satisfiable()).map(|(key, _)| key.as_str())
    }

    pub fn is_satisfiable(&self) -> bool {
        self.contradiction().is_none()
    }

    /// The keys that must hold one of the given values, for looking matches up in an index.
    pub fn required(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.terms.iter().filter_map(|(key, term)| match term {
            Term::In(values) => Some((key.as_str(), values.as_slice())),
            Term::NotIn { .. } | Term::Absent => None,
        })
    }

    /// A smallest label set that meets both selectors, if there is one.
    ///
    /// Keys are independent of each other, so deciding key by key is exact.
    pub fn overlap(&self, other: &Self) -> Option<StringMap> {
        let mut labels = Vec::new();
        for key in self.terms.keys().chain(other.terms.keys()) {
            let both = Term::all(self.terms.get(key).into_iter().chain(other.terms.get(key)));
            if !both.is_satisfiable() {
                return None;
            }
            labels.extend(both.example().map(|value| (key, value)));
        }
        Some(labels.into_iter().collect())
    }

    /// An expression that, added to this selector, ends its overlap with `other` and leaves it something to match.
    /// There is none when `other` matches all that this one does.
    pub fn separating_term(&self, other: &Self) -> Option<LabelSelectorRequirement> {
        let mut expressions = other.terms.iter().flat_map(|(key, term)| {
            term.opposites().into_iter().map(|(operator, values)| LabelSelectorRequirement {
                key: key.clone(),
                operator: operator.to_owned(),
                values: values.to_vec(),
            })
        });
        expressions.find(|expression| {
            let own = self.terms.get(&expression.key);
            expression.term().is_ok_and(|term| Term::all(own.into_iter().chain([&term])).is_satisfiable())
        })
    }
}

/// In the syntax of `kubectl get -l`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.terms.iter().map(|(key, term)| match term {
            Term::In(values) => match values.as_slice() {
                [] => format!("{key},!{key}"),
                [value] => format!("{key}={value}"),
                values => format!("{key} in ({})", values.join(",")),
            },
            Term::NotIn { values, .. } if values.is_empty() => key.clone(),
            Term::NotIn { values, must_exist: true } => format!("{key},{key} notin ({})", values.join(",")),
            Term::NotIn { values, must_exist: false } => format!("{key} notin ({})", values.join(",")),
            Term::Absent => format!("!{key}"),
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests;
