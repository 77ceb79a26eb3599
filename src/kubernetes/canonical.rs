//! The bytes that Go writes after decoding JSON into Kubernetes' types. Revisions are hashes of these.

use std::fmt::Write;

use serde_json::Value;

use super::fields::{Decoded, Holds, Item, Record, Written};
use super::{FieldError, Path, Root};

/// Unknown fields are left out and `null` counts as absent. A wrong type is an error, with its path from the root.
pub fn canonical_json(root: Root, value: &Value) -> Result<String, FieldError> {
    let mut out = String::with_capacity(1024);
    write_record(&mut out, root.record(), value, &Path::Root)?;
    Ok(out)
}

fn write_record(out: &mut String, record: Record, value: &Value, path: &Path<'_>) -> Result<(), FieldError> {
    if !value.is_object() && !value.is_null() {
        return Err(FieldError::wrong_type(path, value, "an object"));
    }
    out.push('{');
    for field in record.fields() {
        let value = &value[field.name];
        if value.is_null() && matches!(field.written, Written::UnlessZero | Written::WhenPresent) {
            continue;
        }
        let start = out.len();
        out.extend(["\"", field.name, "\":"]);
        let value_start = out.len();
        match field.written {
            Written::NullWhenAbsent if value.is_null() => out.push_str("null"),
            _ => write_field(out, field.holds, value, &path.field(field.name))?,
        }
        let is_zero = || matches!(&out[value_start..], "\"\"" | "0" | "false" | "null" | "[]" | "{}");
        if field.written == Written::UnlessZero && is_zero() {
            out.truncate(start);
        } else {
            out.push(',');
        }
    }
    close(out, '}');
    Ok(())
}

fn write_field(out: &mut String, holds: Holds, value: &Value, path: &Path<'_>) -> Result<(), FieldError> {
    match (holds, value) {
        (Holds::One(item), _) => write_item(out, item, value, path)?,
        (Holds::List(item), Value::Array(items)) => {
            out.push('[');
            for (index, value) in items.iter().enumerate() {
                write_item(out, item, value, &path.index(index))?;
                out.push(',');
            }
            close(out, ']');
        }
        // serde_json keeps keys in byte order, as Go writes them.
        (Holds::Map(item), Value::Object(entries)) => {
            out.push('{');
            for (key, value) in entries {
                write_text(out, key);
                out.push(':');
                write_item(out, item, value, &path.key(key))?;
                out.push(',');
            }
            close(out, '}');
        }
        (Holds::List(_), _) => return Err(FieldError::wrong_type(path, value, "a list")),
        (Holds::Map(_), _) => return Err(FieldError::wrong_type(path, value, "an object")),
    }
    Ok(())
}

fn write_item(out: &mut String, item: Item, value: &Value, path: &Path<'_>) -> Result<(), FieldError> {
    match item {
        Item::Record(record) => write_record(out, record, value, path)?,
        Item::Scalar(scalar) => match scalar.decode(value, path)? {
            Decoded::Null => out.push_str("null"),
            Decoded::Bool(flag) => out.push_str(if flag { "true" } else { "false" }),
            Decoded::Int(number) => _ = write!(out, "{number}"),
            Decoded::Text(text) => write_text(out, &text),
            Decoded::Any(value) => value.to_string().chars().for_each(|c| write_html_safe(out, c)),
        },
    }
    Ok(())
}

fn close(out: &mut String, bracket: char) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push(bracket);
}

fn write_text(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ => write_html_safe(out, c),
        }
    }
    out.push('"');
}

fn write_html_safe(out: &mut String, c: char) {
    match c {
        ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => _ = write!(out, "\\u{:04x}", u32::from(c)),
        _ => out.push(c),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_is_written_in_the_order_and_spelling_of_go() {
        let template = json!({
            "future": 1,
            "metadata": {"labels": {"b": "<\n\u{1}", "a": null}, "annotations": {}, "creationTimestamp": null},
            "spec": {
                "terminationGracePeriodSeconds": 0.0,
                "hostNetwork": false,
                "securityContext": {},
                "containers": [{"resources": {"limits": {"cpu": 0.5}}, "args": [], "startupProbe": {"grpc": {}}}],
            },
        });
        let expected = concat!(
            r#"{"metadata":{"labels":{"a":"","b":"\u003c\n\u0001"}},"spec":{"containers":[{"name":"","#,
            r#""resources":{"limits":{"cpu":"500m"}},"startupProbe":{"grpc":{"port":0,"service":null}}}],"#,
            r#""terminationGracePeriodSeconds":0,"securityContext":{}}}"#,
        );
        assert_eq!(canonical_json(Root::PodTemplate, &template).unwrap(), expected);
        assert_eq!(canonical_json(Root::PodSpec, &Value::Null).unwrap(), r#"{"containers":null}"#);
    }

    #[test]
    fn times_are_written_in_whole_seconds_of_utc() {
        let metadata =
            json!({"creationTimestamp": "0001-01-01T00:00:00Z", "deletionTimestamp": "2030-01-01T02:00:00.9+02:00"});
        let written = canonical_json(Root::ObjectMeta, &metadata).unwrap();
        assert_eq!(written, r#"{"deletionTimestamp":"2030-01-01T00:00:00Z"}"#);
    }

    #[test]
    fn a_wrong_type_is_named_by_its_path_and_not_by_its_value() {
        let spec = json!({"containers": [{"env": [{"name": "PIN", "value": 4711}]}]});
        assert_eq!(
            canonical_json(Root::PodSpec, &spec).unwrap_err().to_string(),
            "containers[0].env[0].value: Invalid value: must be a string, not a number; put it in quotes"
        );
    }
}
