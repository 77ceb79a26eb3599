//! The one write that makes a Sandbox a claim's.

use serde_json::{Map, Value, json};

use super::request::Request;
use crate::api::keys::{E2B_PREFIX, PREFIX, annotation, label};
use crate::api::runtime::token_status;
use crate::api::{InplaceUpdate, Meta, Sandbox, SandboxClaim, Template, Time};
use crate::kubernetes::Quantity;
use crate::plan::Draft;

fn reaches_pod(annotation: &str) -> bool {
    !annotation.starts_with(PREFIX) && !annotation.starts_with(E2B_PREFIX)
}

/// Whether the claim asks for something that only a Sandbox's own template can carry.
pub fn changes_pod(SandboxClaim { spec, .. }: &SandboxClaim) -> bool {
    spec.inplace_update.is_some() || !spec.labels.is_empty() || spec.annotations.keys().any(reaches_pod)
}

/// `is_new` says that the Sandbox has no Pod yet.
pub fn stamp(sandbox: &mut Sandbox, request: &Request<'_>, is_new: bool, draft: &Draft<'_>) {
    let (claim, now) = (request.claim, draft.world.now);
    // What the member itself runs decides, since it may be of an older revision than its pool.
    let template = sandbox.spec.template.as_ref().or(request.template.as_ref().ok().copied()).cloned();
    let has_runtime = crate::api::runtime::is_present(&sandbox.spec.runtimes, template.as_ref());
    let initialises = has_runtime && !claim.spec.skip_init_runtime;

    stamp_metadata(&mut sandbox.metadata, claim, draft);
    if initialises {
        hand_over_token(&mut sandbox.metadata, claim, &draft.uuid());
    }
    if let Some(time) = claim.spec.shutdown_time {
        (sandbox.spec.shutdown_time, sandbox.spec.pause_time) = (Some(time.whole_seconds()), None);
    }
    if let Some(template) = template.filter(|_| sandbox.spec.template.is_some() || changes_pod(claim)) {
        let template = edit_template(&template, claim);
        if sandbox.spec.template.is_none() {
            sandbox.spec.template_ref = None;
            sandbox.metadata.annotations.insert(annotation::IMMUTABLE_HASH, template.immutable_hash().as_str());
            sandbox.metadata.annotations.remove(annotation::POD_BASELINE);
        }
        sandbox.spec.template = Some(template);
    }

    // Such a Sandbox could never be called, and preparing it says why.
    let port = sandbox.metadata.annotations.non_empty(annotation::RUNTIME_TLS_PORT);
    let unreachable = port.is_some_and(|port| !draft.world.settings.runtime_tls || !matches!(port.parse(), Ok(1u16..)));
    let mounts = !claim.spec.dynamic_volumes_mount.is_empty();
    if is_new || initialises || mounts || unreachable || claim.spec.inplace_update.is_some() {
        sandbox.metadata.annotations.insert(annotation::CLAIM_PREPARING, "true");
    } else {
        deliver(sandbox, now);
    }
}

/// From this write on, the Sandbox counts.
pub fn deliver(sandbox: &mut Sandbox, now: Time) {
    let annotations = &mut sandbox.metadata.annotations;
    annotations.remove(annotation::CLAIM_PREPARING);
    if annotations.non_empty(annotation::AGENT_NAME).is_some() {
        annotations.insert(annotation::TOKEN_STATUS, &token_status(now));
    }
}

fn stamp_metadata(meta: &mut Meta, claim: &SandboxClaim, draft: &Draft<'_>) {
    let (spec, lock, time) = (&claim.spec, draft.uuid(), draft.world.now.whole_seconds().to_string());
    meta.owner_references.clear();
    meta.labels.merge(spec.labels.iter().chain([(label::CLAIMED, "true"), (label::CLAIM_NAME, &*claim.metadata.name)]));
    meta.annotations.merge(spec.annotations.iter().chain([
        (annotation::OWNER, claim.metadata.uid.as_str()),
        (annotation::LOCK, &*lock),
        (annotation::CLAIM_TIMESTAMP, &*time),
    ]));
    let given = [("labels", &spec.labels), ("annotations", &spec.annotations)].into_iter();
    let given = given.filter(|(_, map)| !map.is_empty());
    let added: Map<_, _> = given.map(|(field, map)| (field.to_owned(), map.keys().collect())).collect();
    if !added.is_empty() {
        meta.annotations.insert(annotation::CLAIM_METADATA, &Value::Object(added).to_string());
    }
    if !spec.dynamic_volumes_mount.is_empty() {
        meta.annotations.insert(annotation::CSI_VOLUME_CONFIG, &json!(spec.dynamic_volumes_mount).to_string());
    }
}

fn hand_over_token(meta: &mut Meta, claim: &SandboxClaim, token: &str) {
    let request = match &claim.spec.env_vars {
        variables if variables.is_empty() => json!({"accessToken": token}),
        variables => json!({"envVars": variables, "accessToken": token}),
    };
    meta.annotations
        .merge([(annotation::RUNTIME_TOKEN, token), (annotation::INIT_RUNTIME_REQUEST, &request.to_string())]);
}

fn edit_template(template: &Template, claim: &SandboxClaim) -> Template {
    let (mut labels, mut annotations) = (template.labels(), template.annotations());
    // The pool's selector must stop matching this Pod.
    let claimed = labels.contains(label::CLAIMED).then_some((label::CLAIMED, "true"));
    labels.merge(claim.spec.labels.iter().chain(claimed).chain([(label::OWNER, claim.metadata.uid.as_str())]));
    annotations.merge(claim.spec.annotations.iter().filter(|(key, _)| reaches_pod(key)));
    let template = template.with_metadata(&labels, &annotations);
    let Some(update) = &claim.spec.inplace_update else { return template };
    let mut whole = template.to_value();
    let Some(first) = whole.pointer_mut("/spec/containers/0").filter(|first| first.is_object()) else {
        return template;
    };
    edit_container(first, update);
    Template::from(&whole)
}

fn edit_container(container: &mut Value, update: &InplaceUpdate) {
    if !update.image.is_empty() {
        container["image"] = json!(update.image);
    }
    for (field, cpu) in update.cpu() {
        // Adding a value could change the Pod's class of service, which no resize may.
        let present = container.pointer_mut(&format!("/resources/{field}/cpu"));
        if let Some(present) = present.filter(|present| Quantity::from_json(present).is_ok_and(|it| !it.is_zero())) {
            *present = json!(cpu);
        }
    }
}
