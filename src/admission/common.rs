//! Rules that several kinds share.

use serde::Serialize;
use serde_json::Value;

use super::Verdict;
use super::verdict::parse_fault;
use crate::api::keys::PREFIX;
use crate::api::{Meta, Object, Spec};
use crate::kubernetes::{FieldError, IntOrPercent, Path, closest, names};

/// Applies a kind's `rules` and those of all kinds. For an update, only what it brings in counts.
pub(super) fn judge<S: Spec>(
    object: &Object<S>,
    stored: Option<&Object<S>>,
    rules: impl Fn(&Object<S>, &mut Verdict),
) -> Verdict {
    let whole = |object: &Object<S>| {
        let mut verdict = Verdict::default();
        check_metadata(&object.metadata, &mut verdict);
        match &object.undecodable {
            Some(cause) => verdict.refuse_malformed(parse_fault(cause)),
            None => rules(object, &mut verdict),
        }
        verdict
    };
    let verdict = whole(object);
    match stored {
        Some(stored) if verdict != Verdict::default() => verdict.without(&whole(stored)),
        _ => verdict,
    }
}

fn check_metadata(meta: &Meta, verdict: &mut Verdict) {
    let (path, name) = match (&*meta.name, &*meta.generate_name) {
        ("", "") => return verdict.refuse(FieldError::required("metadata.name", "name or generateName is required")),
        ("", prefix) => ("metadata.generateName", prefix.trim_end_matches('-')),
        (name, _) => ("metadata.name", name),
    };
    verdict.faults.extend(names::check_dns_subdomain(name).err().map(|rule| FieldError::invalid(path, name, rule)));
    verdict.refuse_all("metadata.labels", names::check_labels(meta.labels.iter()));
    verdict.refuse_all("metadata.annotations", names::check_annotations(meta.annotations.iter()));
}

/// The API server allows a name four times as long as a label's value.
pub(super) fn check_fits_label(path: &str, name: &str, label: &str, verdict: &mut Verdict) {
    if name.len() > names::MAX_LABEL_VALUE {
        let rule = format_args!("must be no more than 63 characters, because Sandboxes carry it in label {label}");
        verdict.refuse(FieldError::invalid(path, name, rule));
    }
}

/// Returns whether the budget is well formed and yet allows nothing.
pub(super) fn check_budget(path: &str, budget: Option<&IntOrPercent>, verdict: &mut Verdict) -> bool {
    let Some(budget) = budget else { return false };
    let count = budget.resolve(100);
    if count.is_none() {
        let rule = r#"maxUnavailable is invalid: must be a whole number or a percentage, such as 10 or "10%""#;
        verdict.refuse(FieldError::invalid(path, budget.to_string(), rule));
    }
    count.is_some_and(|count| count <= 0)
}

pub(super) fn annotation_path(key: &str) -> String {
    format!("metadata.annotations{}", Path::Root.key(key))
}

/// A setting under a misspelt key, or among the labels, is silently without effect.
pub(super) fn warn_of_stray_settings(meta: &Meta, settings: &[&str], verdict: &mut Verdict) {
    for key in meta.annotations.keys().filter(|key| !settings.contains(key)) {
        if let Some(setting) = closest(key, settings.iter().copied()).filter(|_| key.contains('/')) {
            verdict.warn(annotation_path(key), format_args!("has no effect; did you mean {setting:?}?"));
        } else if settings.iter().any(|setting| setting.strip_prefix(PREFIX) == Some(key)) {
            verdict.warn(annotation_path(key), format_args!("has no effect; did you mean \"{PREFIX}{key}\"?"));
        }
    }
    for key in settings.iter().filter(|key| meta.labels.contains(key)) {
        verdict.warn(format_args!("metadata.labels[{key}]"), "has no effect as a label: make it an annotation");
    }
}

/// Reads a field that is kept as text. Only the parser's limit on nesting can make that fail.
pub(super) fn read_json(path: &str, field: &impl Serialize, verdict: &mut Verdict) -> Option<Value> {
    let value = serde_json::to_string(field).and_then(|text| serde_json::from_str(&text)).ok();
    if value.is_none() {
        verdict.refuse_malformed(FieldError::forbidden(path, "may not be nested more than 127 levels deep"));
    }
    value
}
