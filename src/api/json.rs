//! JSON that passes through us, and the difference between two documents.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// JSON kept as its text, which is a tenth the size of a tree. Equal when the text is.
#[derive(Clone, Debug, Serialize)]
pub struct RawJson(Arc<RawValue>);

impl RawJson {
    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.text())
    }
}

impl From<&Value> for RawJson {
    fn from(value: &Value) -> Self {
        Self(serde_json::value::to_raw_value(value).unwrap_or_default().into())
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|raw| Self(raw.into()))
    }
}

impl PartialEq for RawJson {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.text() == other.text()
    }
}

impl Eq for RawJson {}

impl Hash for RawJson {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text().hash(state);
    }
}

/// The JSON merge patch that turns `old` into `new`, if they differ. `null` counts as absent.
pub fn merge_diff(old: &Value, new: &Value) -> Option<Value> {
    let Value::Object(new_fields) = new else { return (old != new).then(|| new.clone()) };
    let old_fields = old.as_object().into_iter().flatten();
    let removed = old_fields.filter(|(key, value)| !value.is_null() && !new_fields.contains_key(*key));
    let changed = new_fields.iter().filter_map(|(key, value)| Some((key.clone(), merge_diff(&old[key], value)?)));
    let patch: Map<_, _> = removed.map(|(key, _)| (key.clone(), Value::Null)).chain(changed).collect();
    (!patch.is_empty() || !old.is_object()).then_some(Value::Object(patch))
}

/// Removes the fields that are `null`, outside lists, as applying `value` as a merge patch would.
pub fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diff_holds_only_what_changed() {
        let old = json!({"same": {"a": 1}, "gone": 1, "unset": null, "list": [1], "deep": {"a": 1, "b": 2}});
        let new = json!({"same": {"a": 1}, "list": [1, 2], "deep": {"a": 1, "b": null}, "new": {"x": null}});
        let patch = json!({"gone": null, "list": [1, 2], "deep": {"b": null}, "new": {}});
        assert_eq!(merge_diff(&old, &new), Some(patch));
        assert_eq!(merge_diff(&old, &old), None);
    }
}
