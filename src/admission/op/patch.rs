//! What can be told about an op's patch before it meets a template.

use serde_json::{Value, json};

use crate::admission::Verdict;
use crate::admission::common::read_json;
use crate::admission::pod_template::containers;
use crate::api::{Container, OpSpec, Replacement, Sandbox, Template};
use crate::kubernetes::{FieldError, Problem, Root, check_pod_template, patch_shape, quoted};

const PATCH: &str = "spec.patch";
const EXAMPLE: &str = "{spec: {containers: [{name: main, image: app:2}]}}";

pub fn check(spec: &OpSpec, verdict: &mut Verdict) {
    let Some(patch) = read_json(PATCH, &spec.patch, verdict) else { return };
    if patch.is_null() || patch == json!({}) {
        return verdict.warn(PATCH, "is empty, so this op changes nothing");
    }
    if !patch.is_object() {
        let wanted = format!("a strategic merge patch such as {EXAMPLE}");
        return verdict.refuse(FieldError::wrong_type(PATCH, &patch, &wanted));
    }
    let mut shape = patch_shape(&patch);
    let misplaced = misplaced_fields(&patch);
    shape.unknown.retain(|unknown| misplaced.iter().all(|fault| fault.path != unknown.path));
    if shape.errors.is_empty() {
        shape.errors = values_that_fit_no_pod(&patch);
    }
    verdict.refuse_all(PATCH, misplaced);
    verdict.add_shape(PATCH, shape);
    if spec.update_strategy.r#type == Some(Replacement::CheckpointRestore) {
        check_images_stay(&patch, verdict);
    }
}

/// A patch written from the wrong root merges without a fault, and changes nothing.
fn misplaced_fields(patch: &Value) -> Vec<FieldError> {
    let misplaced = |path: &str, remedy: &str| {
        FieldError::forbidden(path, format_args!("the root of a patch is the Pod template, as in {EXAMPLE}: {remedy}"))
    };
    let at_root = patch.as_object().into_iter().flatten().filter_map(|(field, _)| match field.as_str() {
        "template" => Some(misplaced(field, "move what this holds up a level")),
        _ if Root::PodSpec.has_field(field) => Some(misplaced(field, "put this under spec")),
        _ if Root::ObjectMeta.has_field(field) => Some(misplaced(field, "put this under metadata")),
        _ => None,
    });
    let too_deep =
        patch["spec"].get("template").map(|_| misplaced("spec.template", "move what this holds up two levels"));
    at_root.chain(too_deep).collect()
}

/// What a patch leaves out may come from the template, but a value that it sets is there whatever the template says.
fn values_that_fit_no_pod(patch: &Value) -> Vec<FieldError> {
    let mut faults = check_pod_template(&values_set_by(patch), &[]);
    faults.retain(|fault| matches!(fault.problem, Problem::Invalid | Problem::Unsupported | Problem::Forbidden));
    for (path, container) in containers(patch) {
        if container.get("$patch").is_none() && container.get("image").is_some_and(|it| it.is_null() || it == "") {
            faults.push(FieldError::required(format_args!("{path}.image"), "to keep the image, leave this field out"));
        }
    }
    let is_deleted = |part: &Value| part.is_null() || part["$patch"] == "delete";
    if is_deleted(patch) || patch.get("spec").is_some_and(is_deleted) {
        faults.push(FieldError::forbidden("spec", "the patch removes the whole Pod spec"));
    }
    faults
}

/// The patch without directives and removals. List items keep their places, so that paths stay right.
fn values_set_by(patch: &Value) -> Value {
    match patch {
        Value::Object(fields) if patch["$patch"] != "delete" => {
            let set = fields.iter().filter(|(key, value)| !key.starts_with('$') && !value.is_null());
            set.map(|(key, value)| (key, values_set_by(value))).collect()
        }
        Value::Object(_) => Value::Null,
        Value::Array(items) => items.iter().map(values_set_by).collect(),
        scalar => scalar.clone(),
    }
}

fn check_images_stay(patch: &Value, verdict: &mut Verdict) {
    for (path, container) in containers(patch).filter(|(_, it)| it["image"].as_str().is_some_and(|it| !it.is_empty())) {
        let init = if path.starts_with("spec.init") { "init " } else { "" };
        let name = quoted(container["name"].as_str().unwrap_or_default());
        let rule = format_args!(
            "CheckpointRestore strategy does not support modifying {init}container images (container {name}): \
             remove the image, or use Recreate"
        );
        verdict.refuse(FieldError::forbidden(PATCH, rule));
    }
}

/// A misspelt container name adds a container, usually in first place, where it is taken for the main one.
pub fn warn_of_new_containers(spec: &OpSpec, selected: &[&Sandbox], verdict: &mut Verdict) {
    /// Each costs a pass over the Sandboxes.
    const MAX_CONTAINERS: usize = 16;

    let Some(Ok(patch)) = spec.patch.as_ref().map(|patch| patch.parse::<Value>()) else { return };
    let eligible = selected.iter().filter(|sandbox| sandbox.pool().is_none() && !sandbox.has_ended());
    let templates: Vec<&Template> = eligible.filter_map(|sandbox| sandbox.spec.template.as_ref()).collect();
    for (path, container) in containers(&patch).filter(|(_, it)| it.get("$patch").is_none()).take(MAX_CONTAINERS) {
        let Some(name) = container["name"].as_str() else { continue };
        let list: fn(&Template) -> &[Container] =
            if path.starts_with("spec.init") { Template::init_containers } else { Template::containers };
        let lacking = templates.iter().filter(|template| list(template).iter().all(|it| &*it.name != name)).count();
        if lacking > 0 {
            let effect = if container["image"].is_string() { "adds one" } else { "fails there, for want of an image" };
            let (name, all) = (quoted(name), templates.len());
            let text =
                format_args!("no container {name} in {lacking} of {all} selected Sandboxes, so the patch {effect}");
            verdict.warn(format_args!("{PATCH}.{path}.name"), text);
        }
    }
}
