//! SandboxSets, and the helpers that the tests of claims share with them.

mod rollouts;
mod scaling;
mod takeover;

use std::collections::HashMap;

use crate::support::*;

pub const UNCLAIMED: &str = "agents.kruise.io/sandbox-claimed=false";
pub const TEMPLATE_HASH: &str = "agents.kruise.io/template-hash";

/// Waits until the pool has exactly its members, all available and of its newest revision.
pub async fn full(ns: &Namespace, name: &str) -> Value {
    let counters = ["replicas", "availableReplicas", "updatedAvailableReplicas"];
    ns.wait_for(SET, name, |set| {
        set.number("/status/observedGeneration") == set.number("/metadata/generation")
            && counters
                .iter()
                .all(|counter| set["status"][counter].as_i64().unwrap_or(0) == set.number("/spec/replicas"))
    })
    .await
}

/// Creates the pool, and returns its members once they are available.
pub async fn fill(ns: &Namespace, set: Value) -> Vec<Value> {
    let name = ns.create(set).await.name().to_owned();
    full(ns, &name).await;
    ns.list(SANDBOX, &format!("{UNCLAIMED},agents.kruise.io/sandbox-pool={name}")).await
}

/// A pool that refers to SandboxTemplate `base`.
pub fn referring(name: &str, replicas: usize) -> Value {
    set(name, replicas).with_spec(json!({"template": null, "templateRef": {"name": "base"}}))
}

pub fn base(image: &str) -> Value {
    TEMPLATE.named("base").with_spec(json!({"template": pod_template(image)}))
}

pub fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(Object::name).collect()
}

/// After each recorded change, how many living members there were that `fit`.
pub fn census(sandboxes: &Recorder, fits: impl Fn(&Value) -> bool) -> Vec<usize> {
    let mut counted = HashMap::new();
    let count = |Seen { object, deleted }| {
        let is_member = object["metadata"]["ownerReferences"][0]["kind"] == "SandboxSet"
            && !deleted
            && object["metadata"]["deletionTimestamp"].is_null();
        counted.insert(object.uid().to_owned(), usize::from(is_member && fits(&object)));
        counted.values().sum()
    };
    sandboxes.all().into_iter().map(count).collect()
}
