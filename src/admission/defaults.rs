//! The defaults of SandboxSets and SandboxTemplates. They feed revisions, so they equal OpenKruise's exactly.

use serde_json::{Value, json};

use super::{Policy, Warning};
use crate::api::Kind;
use crate::kubernetes::{Root, canonical_json, default_pod_template, default_volume_claim, fill};

/// The `spec` to store in place of the one that was sent. `stored` is the one that an update replaces.
pub fn defaults(kind: Kind, sent: &Value, stored: Option<&Value>, policy: &Policy) -> Value {
    let mut spec = sent.clone();
    if !matches!(kind, Kind::Set | Kind::Template) || stored == Some(sent) {
        return spec;
    }
    // A pool that was stored without defaults must not be rebuilt because somebody scales it.
    let is_edited = |field: &str| !sent[field].is_null() && stored.is_none_or(|stored| stored[field] != sent[field]);
    let meaning = |spec: &Value| canonical_json(Root::PodTemplate, &spec["template"]).ok();
    let is_respelled = || stored.filter(|it| !it["template"].is_null()).is_some_and(|it| meaning(it) == meaning(sent));
    if is_edited("template") && !is_respelled() {
        default_pod_template(&mut spec["template"]);
        if let Some(Value::Object(pod)) = spec["template"].get_mut("spec") {
            pod.insert("automountServiceAccountToken".into(), false.into());
        }
    }
    let claims = |spec: &Value| {
        let claims = spec["volumeClaimTemplates"].as_array()?.iter();
        Some(Vec::from_iter(claims.map(|claim| canonical_json(Root::VolumeClaim, claim).ok())))
    };
    if is_edited("volumeClaimTemplates") && stored.is_none_or(|stored| claims(stored) != claims(sent)) {
        spec["volumeClaimTemplates"].as_array_mut().into_iter().flatten().for_each(default_volume_claim);
    }
    if kind == Kind::Set {
        fill(&mut spec, "updateStrategy", json!({})).map(|strategy| fill(strategy, "maxUnavailable", "20%"));
        if stored.is_none()
            && !policy.default_persistent_contents.is_empty()
            && let Some(contents) = fill(&mut spec, "persistentContents", json!([])).filter(|list| **list == json!([]))
        {
            *contents = json!(policy.default_persistent_contents);
        }
    }
    spec
}

/// A warning where [`defaults`] has overruled what was sent.
pub fn overridden(sent: &Value, defaulted: &Value) -> Option<Warning> {
    let mounts_token = |spec: &Value| spec["template"]["spec"]["automountServiceAccountToken"] == true;
    (mounts_token(sent) && !mounts_token(defaulted)).then(|| Warning {
        path: "spec.template.spec.automountServiceAccountToken".to_owned(),
        text: "is always stored as false: to give the Pod a token, mount a projected volume".to_owned(),
    })
}
