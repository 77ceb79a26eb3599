//! Strategic merge of a patch into a Pod template, as `kubectl patch` does it.
//!
//! Unlike Kubernetes, this does not decode the result, so fields that the table lacks pass through.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::fields::{Field, Holds, Item, ListMerge, Record, Written};
use super::{FieldError, Path, Root};

const PATCH: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const SET_ORDER: &str = "$setElementOrder/";
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";

type Object = Map<String, Value>;

/// Paths in an error lead into the patch. The result's types are not checked.
pub fn strategic_merge(original: &Value, patch: &Value) -> Result<Value, FieldError> {
    let mut patch = match patch {
        Value::Object(patch) => patch.clone(),
        Value::Null => return Ok(original.clone()),
        _ => return Err(FieldError::wrong_type("", patch, "an object")),
    };
    // Typed clients send `containers: null` when they mean to change only metadata.
    if let Some(Value::Object(spec)) = patch.get_mut("spec")
        && spec.get("containers").is_some_and(Value::is_null)
    {
        spec.remove("containers");
    }
    let mut merged = original.as_object().cloned().unwrap_or_default();
    merge_object(&mut merged, &patch, Some(Root::PodTemplate.record()), &Path::Root)?;
    Ok(merged.into())
}

fn merge_object(target: &mut Object, patch: &Object, record: Option<Record>, path: &Path) -> Result<(), FieldError> {
    check_directives(record, patch, path)?;
    if let Some(directive) = patch.get(PATCH) {
        *target = if directive == "replace" { plain_object(patch) } else { Object::new() };
        return Ok(());
    }
    if let Some(Value::Array(retained)) = patch.get(RETAIN_KEYS) {
        let retained: HashSet<_> = retained.iter().filter_map(Value::as_str).collect();
        target.retain(|key, _| retained.contains(key.as_str()));
    }
    let lists =
        |prefix| patch.iter().filter_map(move |(key, list)| Some((key.strip_prefix(prefix)?, list.as_array()?)));
    for (name, unwanted) in lists(DELETE_FROM) {
        if let Some(Value::Array(items)) = target.get_mut(name) {
            let unwanted: HashSet<_> = unwanted.iter().collect();
            items.retain(|item| !unwanted.contains(item));
        }
    }
    let orders: Vec<_> = lists(SET_ORDER).map(|(name, order)| (name, order, target.get(name).cloned())).collect();
    for (name, value) in patch.iter().filter(|(key, _)| !is_directive(key)) {
        let field = record.and_then(|record| record.field(name));
        if let Some(merged) = merge_field(target.remove(name), value, field, &path.field(name))? {
            target.insert(name.clone(), merged);
        }
    }
    for (name, order, before) in orders {
        if let Some(Value::Array(items)) = target.get_mut(name) {
            let before = before.as_ref().and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            *items = in_order(std::mem::take(items), order, before, list_merge(record, name));
        }
    }
    Ok(())
}

fn merge_field(
    original: Option<Value>,
    patch: &Value,
    field: Option<&Field>,
    path: &Path,
) -> Result<Option<Value>, FieldError> {
    let record = field.and_then(|field| match field.holds {
        Holds::One(Item::Record(record)) | Holds::List(Item::Record(record)) => Some(record),
        _ => None,
    });
    let merge = field.map_or(ListMerge::Replace, |field| field.merge);
    // A typed client always writes `metadata` and `resources`, and how a template is spelt must not change the result.
    let implied = record.is_some() && field.is_some_and(|field| field.written == Written::Always);
    let original = original.filter(|value| !value.is_null()).or_else(|| implied.then(|| Object::new().into()));
    Ok(match (original, patch) {
        (_, Value::Null) => None,
        (Some(Value::Object(mut target)), Value::Object(patch)) => {
            merge_object(&mut target, patch, record, path)?;
            Some(target.into())
        }
        (Some(Value::Array(items)), Value::Array(patch)) if !matches!(merge, ListMerge::Replace) => {
            Some(merge_list(items, patch, merge, record, path)?.into())
        }
        _ => plain(patch),
    })
}

fn merge_list(
    mut items: Vec<Value>,
    patch: &[Value],
    merge: ListMerge,
    record: Option<Record>,
    path: &Path,
) -> Result<Vec<Value>, FieldError> {
    for (index, item) in patch.iter().enumerate() {
        check_item(merge, item, &path.index(index))?;
    }
    if patch.iter().any(|item| item[PATCH] == "replace") {
        return Ok(patch.iter().filter_map(plain).collect());
    }
    let deleted: HashSet<_> =
        patch.iter().filter(|item| item[PATCH] == "delete").map(|item| identity(item, merge)).collect();
    items.retain(|item| !deleted.contains(identity(item, merge)));

    let before = items.clone();
    let mut positions = first_positions(&before, merge);
    let mut order = Vec::new();
    for (index, item) in patch.iter().enumerate().filter(|(_, item)| item.get(PATCH).is_none()) {
        let at = *positions.entry(identity(item, merge)).or_insert(items.len());
        match (items.get_mut(at), item) {
            (Some(Value::Object(target)), Value::Object(item)) => {
                merge_object(target, item, record, &path.index(index))?
            }
            (Some(_), _) => {}
            (None, _) => items.extend(plain(item)),
        }
        order.push(item.clone());
    }
    Ok(in_order(items, &order, &before, merge))
}

/// Puts the items that `order` names in that order, and fits the others between them by where they were `before`.
fn in_order(items: Vec<Value>, order: &[Value], before: &[Value], merge: ListMerge) -> Vec<Value> {
    let (order, before) = (first_positions(order, merge), first_positions(before, merge));
    let was_at = |item: &Value| before.get(identity(item, merge)).copied();
    let (mut named, mut others): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| order.contains_key(identity(item, merge)));
    named.sort_by_key(|item| order.get(identity(item, merge)).copied());
    others.sort_by_key(was_at);

    let mut result = Vec::with_capacity(named.len() + others.len());
    let mut others = others.into_iter().peekable();
    for item in named {
        let came_first = |other: &Value| was_at(other).zip(was_at(&item)).is_some_and(|(other, item)| other < item);
        while let Some(other) = others.next_if(came_first) {
            result.push(other);
        }
        result.push(item);
    }
    result.extend(others);
    result
}

fn first_positions(items: &[Value], merge: ListMerge) -> HashMap<&Value, usize> {
    items.iter().enumerate().rev().map(|(at, item)| (identity(item, merge), at)).collect()
}

fn identity(item: &Value, merge: ListMerge) -> &Value {
    match merge {
        ListMerge::ByKey(key) => &item[key],
        ListMerge::AsSet | ListMerge::Replace => item,
    }
}

fn list_merge(record: Option<Record>, name: &str) -> ListMerge {
    record.and_then(|record| record.field(name)).map_or(ListMerge::Replace, |field| field.merge)
}

/// A part of a patch that has nothing to merge with: its nulls and directives go, and so does all that `$patch` marks.
fn plain(patch: &Value) -> Option<Value> {
    match patch {
        Value::Object(object) => (!object.contains_key(PATCH)).then(|| plain_object(object).into()),
        Value::Array(items) => Some(items.iter().filter_map(plain).collect()),
        scalar => Some(scalar.clone()),
    }
}

fn plain_object(patch: &Object) -> Object {
    let entries = patch.iter().filter(|(key, value)| !is_directive(key) && !value.is_null());
    entries.filter_map(|(key, value)| Some((key.clone(), plain(value)?))).collect()
}

pub(super) fn is_directive(key: &str) -> bool {
    key == PATCH || key == RETAIN_KEYS || key.starts_with(SET_ORDER) || key.starts_with(DELETE_FROM)
}

/// Whether an item of a patch's list says which item it is about.
pub(super) fn check_item(merge: ListMerge, item: &Value, path: &Path) -> Result<(), FieldError> {
    match merge {
        ListMerge::ByKey(_) if !item.is_object() => Err(FieldError::wrong_type(path, item, "an object")),
        ListMerge::ByKey(key) if item[key].is_null() && item[PATCH] != "replace" => {
            let detail =
                format_args!("the item does not contain declared merge key {key:?}, which says what it patches");
            Err(FieldError::required(path.field(key), detail))
        }
        _ => check_patch_directive(item.get(PATCH), path),
    }
}

fn check_patch_directive(directive: Option<&Value>, path: &Path) -> Result<(), FieldError> {
    match directive {
        Some(Value::String(name)) if name != "replace" && name != "delete" => {
            Err(FieldError::unsupported(path.field(PATCH), name, &["replace", "delete"]))
        }
        Some(Value::String(_)) | None => Ok(()),
        Some(other) => Err(FieldError::wrong_type(path.field(PATCH), other, "\"replace\" or \"delete\"")),
    }
}

/// Whether the directives in one object of a patch are well formed and agree with the rest of it.
pub(super) fn check_directives(record: Option<Record>, patch: &Object, path: &Path) -> Result<(), FieldError> {
    check_patch_directive(patch.get(PATCH), path)?;
    for (key, value) in patch.iter().filter(|(key, _)| *key != PATCH && is_directive(key)) {
        let path = path.field(key);
        let listed = value.as_array().ok_or_else(|| FieldError::wrong_type(path, value, "a list"))?;
        if key == RETAIN_KEYS {
            let retained: HashSet<_> = listed.iter().filter_map(Value::as_str).collect();
            let mut set = patch.iter().filter(|(key, value)| !is_directive(key) && !value.is_null());
            if let Some((key, _)) = set.find(|(key, _)| !retained.contains(key.as_str())) {
                let detail = format_args!("must list {}, which the patch sets", super::quoted(key));
                return Err(FieldError::required(path, detail));
            }
        } else if let Some(name) = key.strip_prefix(SET_ORDER) {
            let merge = list_merge(record, name);
            listed.iter().enumerate().try_for_each(|(index, item)| check_item(merge, item, &path.index(index)))?;
            let mut order = listed.iter().map(|item| identity(item, merge));
            let patched = patch.get(name).and_then(Value::as_array).into_iter().flatten();
            let mut patched = patched.filter(|item| item.get(PATCH).is_none()).map(|item| identity(item, merge));
            if !listed.is_empty() && !patched.all(|item| order.any(|next| next == item)) {
                return Err(FieldError::required(path, "must list every patched item, in the order of the patch"));
            }
        }
    }
    Ok(())
}

/// The rules that `kubectl patch` shares are held against it in `tests/merge.rs`.
#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn null_containers_in_a_patch_change_nothing() {
        let original = json!({"spec": {"containers": [{"name": "a"}]}});
        let patch = json!({"metadata": {"labels": {"x": "1"}}, "spec": {"containers": null}});
        let expected = json!({"metadata": {"labels": {"x": "1"}}, "spec": {"containers": [{"name": "a"}]}});
        assert_eq!(strategic_merge(&original, &patch), Ok(expected));
    }

    #[test]
    fn unknown_fields_pass_through() {
        let original = json!({"spec": {"future": {"a": [1], "b": 1}, "containers": [{"name": "a", "future": true}]}});
        let patch = json!({"spec": {"future": {"b": 2}, "containers": [{"name": "a", "image": "new"}]}});
        let container = json!({"name": "a", "future": true, "image": "new"});
        let expected = json!({"spec": {"future": {"a": [1], "b": 2}, "containers": [container]}});
        assert_eq!(strategic_merge(&original, &patch), Ok(expected));
    }

    #[test]
    fn resources_can_be_replaced_in_a_container_that_spells_none() {
        let template = |resources| json!({"spec": {"containers": [{"name": "a", "resources": resources}]}});
        let patch = template(json!({"$patch": "replace", "limits": {"cpu": 1}}));
        assert_eq!(strategic_merge(&template(Value::Null), &patch), Ok(template(json!({"limits": {"cpu": 1}}))));
    }
}
