//! A place in a template, and the checks that many places share.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::Value;

use crate::kubernetes::field_error::path_under;
use crate::kubernetes::fields::whole_number;
use crate::kubernetes::names::Rule;
use crate::kubernetes::{FieldError, Path};

/// A value of the wrong type passes every check here, because the walk over types has reported it.
pub struct Node<'a> {
    pub value: &'a Value,
    pub path: String,
    faults: &'a RefCell<Vec<FieldError>>,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value, faults: &'a RefCell<Vec<FieldError>>) -> Self {
        Self { value, path: String::new(), faults }
    }

    pub fn at(&self, field: &str) -> Self {
        Self { value: &self.value[field], path: path_under(&self.path, field), faults: self.faults }
    }

    /// The field, if it holds an object.
    pub fn object(&self, field: &str) -> Option<Self> {
        self.value[field].is_object().then(|| self.at(field))
    }

    pub fn items(&self, field: &'a str) -> impl Iterator<Item = Self> {
        let items = self.value[field].as_array().into_iter().flatten().enumerate();
        items.filter(|(_, value)| value.is_object() || value.is_null()).map(move |(index, value)| Self {
            value,
            path: format!("{}.{field}[{index}]", self.path),
            faults: self.faults,
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> {
        self.value.as_object().into_iter().flatten().map(|(key, value)| {
            let path = format!("{}{}", self.path, Path::Root.key(key));
            (key.as_str(), Self { value, path, faults: self.faults })
        })
    }

    pub fn text_entries(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let entries = self.value.as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default()))
    }

    /// The text, unless it is empty.
    pub fn text(&self) -> Option<&'a str> {
        self.value.as_str().filter(|text| !text.is_empty())
    }

    pub fn number(&self) -> Option<i64> {
        whole_number(self.value)
    }

    pub fn is_unset(&self) -> bool {
        self.value.is_null() || *self.value == "" || self.value.as_array().is_some_and(Vec::is_empty)
    }

    pub fn faults_so_far(&self) -> usize {
        self.faults.borrow().len()
    }

    /// Records faults whose paths start here.
    pub fn report(&self, faults: impl IntoIterator<Item = FieldError>) {
        self.faults.borrow_mut().extend(faults.into_iter().map(|fault| fault.under(&self.path)));
    }

    pub fn invalid(&self, rule: impl Display) {
        self.report([FieldError::invalid("", self.value.clone(), rule)]);
    }

    pub fn forbidden(&self, rule: impl Display) {
        self.report([FieldError::forbidden("", rule)]);
    }

    pub fn required(&self) -> &Self {
        self.report(self.is_unset().then(|| FieldError::required("", "")));
        self
    }

    pub fn follows(&self, check: fn(&str) -> Result<(), Rule>) -> &Self {
        if let Some(Err(rule)) = self.text().map(check) {
            self.invalid(rule);
        }
        self
    }

    pub fn unique(&self, seen: &mut HashSet<&'a str>) {
        self.report(self.text().filter(|text| !seen.insert(text)).map(|text| FieldError::duplicate("", text)));
    }

    pub fn one_of(&self, supported: &[&str]) {
        let unsupported = self.text().filter(|text| !supported.contains(text));
        self.report(unsupported.map(|text| FieldError::unsupported("", text, supported)));
    }

    pub fn within(&self, range: RangeInclusive<i64>) {
        if self.number().is_some_and(|number| !range.contains(&number)) {
            self.invalid(format_args!("must be between {} and {}, inclusive", range.start(), range.end()));
        }
    }

    /// At most one of `fields` may be set, and one must be unless a field that we do not know could be it.
    pub fn exactly_one_of(&self, fields: &[&str], beside: &[&str], what: &str) {
        let mut set = fields.iter().filter(|field| !self.value[**field].is_null());
        let mut keys = self.value.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        if set.next().is_none() && keys.all(|key| fields.contains(&key) || beside.contains(&key)) {
            self.report([FieldError::required("", format_args!("must specify a {what}: {}", fields.join(", ")))]);
        }
        set.for_each(|field| self.at(field).forbidden(format_args!("may not specify more than 1 {what}")));
    }
}
