//! A Pod template together with the volume claim templates beside it.

use std::collections::HashSet;

use serde_json::Value;

use super::common::read_json;
use super::{Grounds, Policy, Verdict};
use crate::api::keys::E2B_PREFIX;
use crate::api::{RawJson, Template, volume_claim_names};
use crate::kubernetes::{FieldError, Path, Quantity, Root, check_pod_template, names, shape};

const TEMPLATE: &str = "spec.template";
const CLAIMS: &str = "spec.volumeClaimTemplates";

/// Checks what is needed for the claims to become volumes, and returns them.
pub(super) fn check_volume_claims(field: Option<&RawJson>, verdict: &mut Verdict) -> Vec<Value> {
    let claims = match read_json(CLAIMS, &field, verdict) {
        Some(Value::Array(claims)) => claims,
        Some(Value::Null) | None => return Vec::new(),
        Some(other) => {
            verdict.refuse_malformed(FieldError::wrong_type(CLAIMS, &other, "a list"));
            return Vec::new();
        }
    };
    let mut seen = HashSet::new();
    for (index, claim) in claims.iter().enumerate() {
        let shape = shape(Root::VolumeClaim, claim);
        let is_malformed = !shape.errors.is_empty();
        verdict.add_shape(&format!("{CLAIMS}[{index}]"), shape);
        if is_malformed {
            verdict.grounds = Grounds::Malformed;
            continue;
        }
        let path = format_args!("{CLAIMS}[{index}].metadata.name");
        verdict.faults.extend(match claim["metadata"]["name"].as_str().unwrap_or_default() {
            "" => Some(FieldError::required(path, "it is the name of the volume that containers mount")),
            name if !seen.insert(name) => Some(FieldError::duplicate(path, name)),
            name => names::check_dns_label(name).err().map(|rule| FieldError::invalid(path, name, rule)),
        });
    }
    claims
}

/// Checks what is needed for PersistentVolumeClaims to be made from the claims.
pub(super) fn check_storage(claims: &[Value], verdict: &mut Verdict) {
    for (index, claim) in claims.iter().enumerate().filter(|(_, claim)| claim.is_object()) {
        let path = format_args!("{CLAIMS}[{index}].spec.resources.requests[storage]");
        let size = &claim["spec"]["resources"]["requests"]["storage"];
        if size.is_null() {
            verdict.refuse(FieldError::required(path, "the size of the volume, such as 10Gi"));
        } else if Quantity::from_json(size).is_ok_and(|size| !size.is_positive()) {
            verdict.refuse(FieldError::invalid(path, size.clone(), "must be greater than zero"));
        }
    }
}

/// Checks that a Pod can be made from the template, and returns it.
pub(super) fn check_template(template: &Template, claims: &[Value], verdict: &mut Verdict) -> Value {
    let Some(template) = read_json(TEMPLATE, template, verdict) else { return Value::Null };
    let mut shape = shape(Root::PodTemplate, &template);
    if !shape.errors.is_empty() {
        verdict.grounds = Grounds::Malformed;
    }
    if template.is_object() {
        shape.errors = check_pod_template(&template, &volume_claim_names(claims));
    }
    verdict.add_shape(TEMPLATE, shape);

    let uses = containers(&template).flat_map(|(_, it)| [&it["volumeMounts"], &it["volumeDevices"]]);
    let used: HashSet<_> = uses.filter_map(Value::as_array).flatten().map(|mount| &mount["name"]).collect();
    for (index, name) in claims.iter().map(|claim| &claim["metadata"]["name"]).enumerate() {
        if name.is_string() && !used.contains(name) {
            let path = format_args!("{CLAIMS}[{index}].metadata.name");
            verdict.warn(path, "no container mounts this volume, so nothing will be kept on it");
        }
    }
    template
}

/// The rules for a template that whole pools are made from.
pub(super) fn check_pool_rules(template: &Value, policy: &Policy, verdict: &mut Verdict) {
    for (field, word) in [("labels", "label"), ("annotations", "annotation")] {
        let keys = template["metadata"][field].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        for key in keys.filter(|key| key.starts_with(E2B_PREFIX)) {
            let path = format_args!("{TEMPLATE}.{field}{}", Path::Root.key(key));
            verdict.refuse(FieldError::invalid(path, key, format_args!("{word} cannot start with {E2B_PREFIX}")));
        }
    }
    for (path, container) in containers(template) {
        if !policy.allow_privileged && container["securityContext"]["privileged"] == true {
            let path = format_args!("{TEMPLATE}.{path}.securityContext.privileged");
            verdict.refuse(FieldError::forbidden(path, "disallowed by cluster policy (--allow-privileged=false)"));
        }
    }
}

/// The containers and init containers of a template or a patch, each with its path.
pub(super) fn containers(template: &Value) -> impl Iterator<Item = (String, &Value)> {
    ["containers", "initContainers"].into_iter().flat_map(|list| {
        let items = template["spec"][list].as_array().into_iter().flatten().enumerate();
        items.map(move |(index, container)| (format!("spec.{list}[{index}]"), container))
    })
}
