//! What the API server does with a CRD's schema on a create, for when there is no API server.

use std::collections::HashSet;
use std::sync::LazyLock;

use jiff::SignedDuration;
use serde_json::{Map, Value, json};

use super::Verdict;
use crate::api::{Kind, Time, crd};
use crate::kubernetes::{FieldError, Path, Quantity, QuantityError, Root, UnknownField, duration, names, shape};

static DEFINITIONS: LazyLock<[(Kind, Value); 5]> = LazyLock::new(crd::definitions);

/// The kinds that have a schema.
pub fn kinds() -> impl Iterator<Item = Kind> {
    DEFINITIONS.iter().map(|(kind, _)| *kind)
}

/// Checks `object`, fills in its defaults, and removes its status and whatever is unknown or of the wrong type.
pub(super) fn conform(kind: Kind, object: &mut Value) -> Verdict {
    let mut verdict = Verdict::default();
    let definition = DEFINITIONS.iter().find(|(known, _)| *known == kind).map(|(_, definition)| definition);
    let (Some(definition), Some(fields)) = (definition, object.as_object_mut()) else { return verdict };
    fields.remove("status");
    let metadata = conform_metadata(&fields.remove("metadata").unwrap_or_default(), &mut verdict);
    conform_fields(&definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"], fields, &Path::Root, &mut verdict);
    fields.insert("metadata".into(), metadata);
    verdict
}

/// Keeps what a person writes. The rest is the API server's to set.
fn conform_metadata(metadata: &Value, verdict: &mut Verdict) -> Value {
    verdict.add_shape("metadata", shape(Root::ObjectMeta, metadata));
    let text = |field: &str| metadata[field].as_str().unwrap_or_default();
    let map = |field: &str| -> Value {
        metadata[field]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| value.is_string())
            .map(|(key, value)| (key, value.clone()))
            .collect()
    };
    let namespace = text("namespace");
    if let Some(rule) = names::check_dns_label(namespace).err().filter(|_| !namespace.is_empty()) {
        verdict.refuse(FieldError::invalid("metadata.namespace", namespace, rule));
    }
    json!({
        "name": text("name"),
        "generateName": text("generateName"),
        "namespace": namespace,
        "labels": map("labels"),
        "annotations": map("annotations"),
    })
}

fn conform_fields(schema: &Value, fields: &mut Map<String, Value>, path: &Path<'_>, verdict: &mut Verdict) {
    let known = || schema["properties"].as_object().into_iter().flatten();
    fields.retain(|_, value| !value.is_null());
    for (name, default) in known().filter_map(|(name, field)| Some((name, field.get("default")?))) {
        fields.entry(name).or_insert_with(|| default.clone());
    }
    for name in texts(&schema["required"]).filter(|name| !fields.contains_key(*name)) {
        let description = schema["properties"][name]["description"].as_str().unwrap_or_default();
        verdict.refuse(FieldError::required(path.field(name), description.replace('\n', " ")));
    }
    fields.retain(|name, value| match (schema["properties"].get(name), schema.get("additionalProperties")) {
        (Some(field), _) => conform_value(field, value, &path.field(name), verdict),
        (None, Some(entry)) => conform_value(entry, value, &path.key(name), verdict),
        (None, None) => {
            let unknown = UnknownField::new(path, name, known().map(|(name, _)| name.as_str()));
            verdict.warn(&unknown.path, format_args!("{unknown} (kubectl refuses it, and other clients lose it)"));
            false
        }
    });
}

/// Returns whether the value is fit to keep.
fn conform_value(schema: &Value, value: &mut Value, path: &Path<'_>, verdict: &mut Verdict) -> bool {
    let either = schema.get("x-kubernetes-int-or-string").is_some();
    let fault = match (schema["type"].as_str(), &mut *value) {
        (Some("object"), Value::Object(fields)) => {
            conform_fields(schema, fields, path, verdict);
            None
        }
        (Some("array"), Value::Array(items)) => {
            let mut is_fit = true;
            for (index, item) in items.iter_mut().enumerate() {
                is_fit &= conform_value(&schema["items"], item, &path.index(index), verdict);
            }
            check_unique(schema, items, path, verdict);
            return is_fit;
        }
        (Some("string"), Value::String(text)) => check_text(schema, text, path),
        (Some("integer"), Value::Number(number)) => check_number(schema, number, path),
        (Some("boolean"), Value::Bool(_)) => None,
        (None, Value::String(text)) if either => check_text(schema, text, path),
        (None, Value::Number(number)) if either && number.is_i64() => None,
        (None, Value::Number(number)) if either => {
            Some(FieldError::invalid(path, number.clone(), "must be a whole number, or text in quotes"))
        }
        (None, _) if !either => None,
        (name, _) => {
            let wanted = match name {
                Some("object") => "an object",
                Some("array") => "a list",
                Some("string") => "a string",
                Some("integer") => "a whole number",
                Some(_) => "true or false",
                None => "a whole number or a string",
            };
            Some(FieldError::wrong_type(path, value, wanted))
        }
    };
    fault.map(|fault| verdict.refuse(fault)).is_none()
}

fn check_text(schema: &Value, text: &str, path: &Path<'_>) -> Option<FieldError> {
    let supported: Vec<_> = texts(&schema["enum"]).collect();
    if !supported.is_empty() && !supported.contains(&text) {
        return Some(FieldError::unsupported(path, text, &supported));
    }
    let validation = &schema["x-kubernetes-validations"][0];
    let rule = if schema["format"] == "date-time" {
        // RFC 3339 has the `T` and the seconds, where other readers of times let them go.
        let is_time = text.get(10..11) == Some("T") && text.get(16..17) == Some(":") && text.parse::<Time>().is_ok();
        (!is_time).then(|| "must be a time with its zone, such as 2030-01-31T12:00:00Z".to_owned())
    } else if schema["pattern"] == crd::QUANTITY {
        let has_digits = text.trim_start_matches(['+', '-', '.']).starts_with(|c: char| c.is_ascii_digit());
        text.parse::<Quantity>().err().or((!has_digits).then_some(QuantityError::Malformed)).map(|why| why.to_string())
    } else if validation["rule"] == crd::AT_LEAST_A_SECOND {
        match duration::parse(text) {
            Ok(span) => validation["message"].as_str().filter(|_| span < SignedDuration::from_secs(1)).map(Into::into),
            Err(why) => Some(why.to_string()),
        }
    } else {
        None
    };
    rule.map(|rule| FieldError::invalid(path, text, rule))
}

fn check_number(schema: &Value, number: &serde_json::Number, path: &Path<'_>) -> Option<FieldError> {
    let rule = match (number.as_i64().filter(|number| i32::try_from(*number).is_ok()), schema["minimum"].as_i64()) {
        (None, _) => "must be a whole number of 32 bits".to_owned(),
        (Some(number), Some(minimum)) if number < minimum => format!("should be greater than or equal to {minimum}"),
        _ => return None,
    };
    Some(FieldError::invalid(path, number.clone(), rule))
}

fn check_unique(schema: &Value, items: &[Value], path: &Path<'_>, verdict: &mut Verdict) {
    let key = match schema["x-kubernetes-list-type"].as_str() {
        Some("set") => None,
        Some("map") => texts(&schema["x-kubernetes-list-map-keys"]).next(),
        _ => return,
    };
    let mut seen = HashSet::new();
    for (index, item) in items.iter().enumerate() {
        if let Some(text) = key.map_or(item, |key| &item[key]).as_str().filter(|text| !seen.insert(*text)) {
            verdict.refuse(FieldError::duplicate(path.index(index), text));
        }
    }
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
