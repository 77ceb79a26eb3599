//! SandboxClaims, and the changes that they make to a running Pod.

mod in_place;
mod preparation;
mod race;
mod stale;
mod taking;

use crate::pools::*;
use crate::support::*;

const OWNER: &str = "agents.kruise.io/owner";
const LOCK: &str = "agents.kruise.io/lock";
const PREPARING: &str = "agents.kruise.io/claim-preparing";

/// Takes only from stock, and has all the time that a loaded machine needs.
fn patient(name: &str, replicas: usize) -> Value {
    let spec = json!({"createOnNoStock": false, "claimTimeout": "1h", "waitReadyTimeout": "10m"});
    claim(name, "pool", replicas).with_spec(spec)
}

async fn complete(ns: &Namespace, claim: Value) -> Value {
    ns.wait_for_phase(CLAIM, ns.create(claim).await.name(), "Completed").await
}

async fn claimed_by(ns: &Namespace, claim: &str) -> Vec<Value> {
    ns.list(SANDBOX, &format!("agents.kruise.io/claim-name={claim}")).await
}

async fn starved(ns: &Namespace, claim: &str) -> Value {
    ns.wait_for(CLAIM, claim, |claim| claim.reason("Stalled") == "NoAvailableSandboxes").await
}

/// Takes a member as sandbox-manager does: by one full update at the version that it read.
async fn take_as_manager(ns: &Namespace, member: &Value) -> bool {
    let taken = member.clone().with(json!({"metadata": {"ownerReferences": null}})).annotated(OWNER, "api-key");
    let taken = taken.annotated(LOCK, member.uid()).labelled("agents.kruise.io/sandbox-claimed", "true");
    ns.api.send(http::Method::PUT, &ns.path(SANDBOX, member.name()), "application/json", Some(&taken)).await.is_ok()
}

/// A pool whose Pods have the agent runtime.
fn pool_with_runtime(replicas: usize) -> Value {
    let runtime = json!({"initContainers": [{"name": "runtime", "image": "runtime:1"}]});
    set("pool", replicas).with_spec(json!({"template": {"spec": runtime}}))
}

/// A Pod template whose container `main` runs `app:1` with these resources.
fn sized(resources: Value) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": "app:1", "resources": resources}]}})
}
