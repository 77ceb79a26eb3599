//! Schemas in the dialect that a CustomResourceDefinition needs.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::api::{ClaimPhase, Conditions, OpPhase, RawJson, Revision, SandboxPhase, Template, Time, Uid};
use crate::kubernetes::{IntOrPercent, Quantity, StringMap};

const IMMUTABLE: &str = "self == oldSelf";
pub const AT_LEAST_A_SECOND: &str = "duration(self) >= duration('1s')";

pub(super) fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.with_transform(RecursiveTransform(structural)).into_generator().into_root_schema_for::<T>().into()
}

/// The API server drops a `null`, so an optional field is one that is not required, and no more.
fn structural(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    if let Some(Value::Array(choices)) = fields.get("anyOf")
        && let [Value::Object(inner), nothing] = choices.clone().as_slice()
        && nothing["type"] == "null"
    {
        fields.remove("anyOf");
        for (key, value) in inner {
            fields.entry(key).or_insert(value.clone());
        }
    }
    if let Some(types @ Value::Array(_)) = fields.get_mut("type") {
        *types = types[0].take();
    }
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    fields.retain(|key, value| key != "title" && !value.is_null());

    if fields.get("type").is_some_and(|name| name == "array") {
        fields.entry("x-kubernetes-list-type").or_insert("atomic".into());
    }
    if let Some(Value::Array(required)) = fields.get_mut("required") {
        required.sort_by_key(Value::to_string);
        for name in required.clone().iter().filter_map(Value::as_str) {
            fields["properties"][name].as_object_mut().map(|field| field.remove("default"));
        }
    }
}

fn rule(rule: &'static str, message: String) -> impl FnMut(&mut Schema) {
    move |schema| _ = schema.insert("x-kubernetes-validations".into(), json!([{"rule": rule, "message": message}]))
}

pub(in crate::api) fn immutable(field: &str) -> impl FnMut(&mut Schema) {
    rule(IMMUTABLE, format!("{field} is immutable"))
}

pub(in crate::api) fn at_least_a_second(field: &str) -> impl FnMut(&mut Schema) {
    rule(AT_LEAST_A_SECOND, format!("{field} must be at least 1 second"))
}

pub(in crate::api) fn keyed_by(key: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        schema.insert("x-kubernetes-list-type".into(), "map".into());
        schema.insert("x-kubernetes-list-map-keys".into(), json!([key]));
    }
}

/// Gives types that serialise by hand the schema of what they write.
macro_rules! schemas {
    ($($($name:ty),+ => $schema:tt)*) => {$($(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+)*};
}

pub const QUANTITY: &str = r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$";
const CONDITION_TYPE: &str =
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$";
const CONDITION_REASON: &str = "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$";

schemas! {
    Uid, Revision, SandboxPhase, ClaimPhase, OpPhase => {"type": "string"}
    Time => {"type": "string", "format": "date-time"}
    Template, RawJson => {"x-kubernetes-preserve-unknown-fields": true}
    StringMap => {"type": "object", "additionalProperties": {"type": "string"}}
    IntOrPercent => {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": true}
    Quantity => {
        "anyOf": [{"type": "integer"}, {"type": "string"}],
        "x-kubernetes-int-or-string": true,
        "pattern": QUANTITY,
    }
    Conditions => {
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status", "reason", "message", "lastTransitionTime"],
            "properties": {
                "type": {
                    "description": "What the condition is about.",
                    "type": "string", "maxLength": 316, "pattern": CONDITION_TYPE,
                },
                "status": {"description": "Whether it holds.", "type": "string", "enum": ["True", "False", "Unknown"]},
                "reason": {
                    "description": "Why, in one word for programs.",
                    "type": "string", "minLength": 1, "maxLength": 1024, "pattern": CONDITION_REASON,
                },
                "message": {"description": "Why, for people.", "type": "string", "maxLength": 32768},
                "lastTransitionTime": {
                    "description": "When status last changed.",
                    "type": "string", "format": "date-time",
                },
                "observedGeneration": {
                    "description": "The generation that the condition describes.",
                    "type": "integer", "format": "int64", "minimum": 0,
                },
            },
        },
    }
}
