//! Adds the runtimes that a Sandbox lists to its new Pod, from the recipes in the injection ConfigMap.

mod probes;
mod recipe;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};

use self::recipe::{Named, Recipe};
use crate::api::runtime::AGENT_RUNTIME;
use crate::kubernetes::StringMap;

pub const CONFIG_MAP: &str = "sandbox-injection-config";
const CSI: &str = "csi";
const TRAFFIC_PROXY: &str = "traffic-proxy";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InjectError {
    #[error(
        "ConfigMap {CONFIG_MAP} in the controller's namespace is missing or has no key {0:?}: add it, or remove {0:?} \
         from spec.runtimes"
    )]
    MissingKey(String),
    #[error("key {key:?} of ConfigMap {CONFIG_MAP} is malformed: {cause}; correct it, or remove it from spec.runtimes")]
    Malformed { key: String, cause: String },
    #[error("key {key:?} of ConfigMap {CONFIG_MAP} adds {name:?} to {list}, which has that name: rename one of them")]
    Clash { key: String, list: &'static str, name: String },
    #[error("the Pod template's {field} must be {shape} for runtimes to be added: correct the template")]
    Template { field: &'static str, shape: &'static str },
}

type Object = Map<String, Value>;

/// `pod` is `{metadata, spec}`, and is left as it was on an error. `config` is empty if there is no ConfigMap.
pub fn inject(pod: &mut Value, runtimes: &[&str], config: &StringMap) -> Result<(), InjectError> {
    if runtimes.is_empty() {
        return Ok(());
    }
    let mut order: Vec<_> = [AGENT_RUNTIME, CSI].into_iter().filter(|name| runtimes.contains(name)).collect();
    for name in runtimes {
        if !order.contains(name) {
            order.push(name);
        }
    }
    let mut injected = pod.as_object().cloned().ok_or(InjectError::Template { field: "root", shape: "an object" })?;
    for key in order {
        let text = config.get(key).ok_or_else(|| InjectError::MissingKey(key.into()))?;
        let recipe = Recipe::parse(text).map_err(|cause| InjectError::Malformed { key: key.into(), cause })?;
        match key {
            AGENT_RUNTIME | CSI => add_built_in(object(&mut injected, "spec")?, recipe, key == AGENT_RUNTIME)?,
            _ => add_other(&mut injected, recipe, key)?,
        }
        if key == TRAFFIC_PROXY {
            probes::rewrite(&mut injected)?;
        }
    }
    *pod = injected.into();
    Ok(())
}

fn add_built_in(spec: &mut Object, recipe: Recipe, is_agent: bool) -> Result<(), InjectError> {
    let in_pod = |sidecar: &Named| has(spec, "containers", &sidecar.name) || has(spec, "initContainers", &sidecar.name);
    if recipe.sidecars.iter().any(in_pod) {
        return Ok(());
    }
    // The agent runtime's entries come last, where they win over the template's. Those of csi give way instead.
    let add = |owner: &mut Object, field, mut items: Vec<Named>| {
        items.retain(|item| is_agent || !has(owner, field, &item.name));
        append(owner, field, items)
    };
    append(spec, "initContainers", recipe.sidecars)?;
    add(spec, "volumes", recipe.volumes)?;

    let main = spec.get_mut("containers").and_then(|containers| containers.get_mut(0)?.as_object_mut());
    let main = main.ok_or(InjectError::Template { field: "containers", shape: "a list of at least one container" })?;
    add(main, "env", recipe.env)?;
    add(main, "volumeMounts", recipe.volume_mounts)?;
    if let Some(hook) = recipe.post_start.filter(|_| is_agent) {
        chain(object(main, "lifecycle")?.entry("postStart").or_insert(Value::Null), hook.into());
    }
    Ok(())
}

/// A container has one postStart hook, so the injected command gets the user's as arguments, to run afterwards.
fn chain(own: &mut Value, mut injected: Value) {
    if own.as_object().is_none_or(|handlers| handlers.values().all(Value::is_null)) {
        *own = injected;
    } else if own["exec"].is_object()
        && let Some(Value::Array(command)) = injected.pointer_mut("/exec/command")
    {
        if let Some(own) = own["exec"]["command"].as_array().filter(|own| !own.is_empty()) {
            command.push(json!("--"));
            command.extend_from_slice(own);
        }
        own["exec"]["command"] = std::mem::take(command).into();
    }
}

fn add_other(pod: &mut Object, recipe: Recipe, key: &str) -> Result<(), InjectError> {
    let spec = object(pod, "spec")?;
    let lists =
        [("initContainers", recipe.init_containers), ("containers", recipe.containers), ("volumes", recipe.volumes)];
    for (list, items) in lists {
        for item in items {
            if has(spec, list, &item.name) {
                return Err(InjectError::Clash { key: key.into(), list, name: item.name });
            }
            append(spec, list, vec![item])?;
        }
    }
    for (field, entries) in [("labels", recipe.labels), ("annotations", recipe.annotations)] {
        for (name, value) in entries.iter() {
            object(object(pod, "metadata")?, field)?.entry(name).or_insert(value.into());
        }
    }
    Ok(())
}

fn has(owner: &Object, list: &str, name: &str) -> bool {
    owner.get(list).and_then(Value::as_array).is_some_and(|items| items.iter().any(|item| item["name"] == name))
}

fn append(owner: &mut Object, field: &'static str, items: Vec<Named>) -> Result<(), InjectError> {
    if !items.is_empty() {
        list(owner, field)?.extend(items.into_iter().map(Value::from));
    }
    Ok(())
}

fn list<'a>(owner: &'a mut Object, field: &'static str) -> Result<&'a mut Vec<Value>, InjectError> {
    or_create(owner, field, json!([])).as_array_mut().ok_or(InjectError::Template { field, shape: "a list" })
}

fn object<'a>(owner: &'a mut Object, field: &'static str) -> Result<&'a mut Object, InjectError> {
    or_create(owner, field, json!({})).as_object_mut().ok_or(InjectError::Template { field, shape: "an object" })
}

fn or_create<'a>(owner: &'a mut Object, field: &str, empty: Value) -> &'a mut Value {
    let value = owner.entry(field).or_insert(Value::Null);
    if value.is_null() {
        *value = empty;
    }
    value
}
