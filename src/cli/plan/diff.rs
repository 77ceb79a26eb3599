//! The fields in which two Pod templates differ.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Difference {
    /// List items go by their names where they have any, as in `spec.containers[main].image`.
    pub path: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub old: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub new: Value,
}

pub fn diff(old: &Value, new: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    compare("", old, new, &mut found);
    found
}

fn compare(path: &str, old: &Value, new: &Value, found: &mut Vec<Difference>) {
    if old == new {
        return;
    }
    let before = found.len();
    if let Some((olds, news)) = fields(old).zip(fields(new)) {
        for key in olds.union(&news) {
            let path = match key.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                true if path.is_empty() => key.to_string(),
                true => format!("{path}.{key}"),
                false => format!("{path}[{key}]"),
            };
            compare(&path, &old[key], &new[key], found);
        }
    } else if let Some((olds, news)) = names(old).zip(names(new)) {
        for name in news.iter().chain(olds.iter().filter(|name| !news.contains(name))) {
            compare_items(&format!("{path}[{name}]"), item(old, name), item(new, name), found);
        }
        // The first container is taken for the main one, and init containers run in turn.
        let among =
            |all: &[&str], others: &[&str]| all.iter().filter(|it| others.contains(it)).copied().collect::<Value>();
        let has_new_head = path.ends_with(".containers") && !olds.is_empty() && olds.first() != news.first();
        if has_new_head || among(&olds, &news) != among(&news, &olds) {
            found.push(Difference { path: format!("{path} (order)"), old: olds.into(), new: news.into() });
        }
    }
    if found.len() == before {
        found.push(Difference { path: path.to_owned(), old: old.clone(), new: new.clone() });
    }
}

/// An item that comes or goes is shown whole.
fn compare_items(path: &str, old: &Value, new: &Value, found: &mut Vec<Difference>) {
    if old.is_null() || new.is_null() {
        let [mut old, mut new] = [old, new].map(Value::clone);
        for item in [&mut old, &mut new].into_iter().filter_map(Value::as_object_mut) {
            item.remove("name");
        }
        found.push(Difference { path: path.to_owned(), old, new });
    } else {
        compare(path, old, new, found);
    }
}

fn fields(value: &Value) -> Option<BTreeSet<&str>> {
    let keys = value.as_object().map(|object| object.keys().map(String::as_str).collect());
    keys.or(value.is_null().then(BTreeSet::new))
}

/// `None` unless every item has a name of its own.
fn names(value: &Value) -> Option<Vec<&str>> {
    let Some(items) = value.as_array() else { return value.is_null().then(Vec::new) };
    let names: Vec<_> = items.iter().map(|item| item["name"].as_str()).collect::<Option<_>>()?;
    (names.iter().collect::<BTreeSet<_>>().len() == names.len()).then_some(names)
}

fn item<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().into_iter().flatten().find(|item| item["name"] == name).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_go_by_name_and_a_new_main_container_shows() {
        let old = json!({"spec": {"containers": [{"name": "main", "image": "a:1", "args": ["x"], "tty": true}]}});
        let new = json!({
            "metadata": {"labels": {"example.com/tier": "1"}},
            "spec": {"securityContext": {}, "containers": [
                {"name": "mian", "image": "a:2"},
                {"name": "main", "image": "a:1", "args": ["y"], "env": [{"name": "A", "value": "1"}]},
            ]},
        });
        let expected = json!([
            {"path": "metadata.labels[example.com/tier]", "new": "1"},
            {"path": "spec.containers[mian]", "new": {"image": "a:2"}},
            {"path": "spec.containers[main].args", "old": ["x"], "new": ["y"]},
            {"path": "spec.containers[main].env[A]", "new": {"value": "1"}},
            {"path": "spec.containers[main].tty", "old": true},
            {"path": "spec.containers (order)", "old": ["main"], "new": ["mian", "main"]},
            {"path": "spec.securityContext", "new": {}},
        ]);
        assert_eq!(json!(diff(&old, &new)), expected);
        assert_eq!(diff(&new, &new), []);
    }
}
