//! These need the flags that [`super::options`] sets.

use super::*;
use crate::pools::{fill, full};
use crate::support::runtime::{Authority, Runtimes};

/// Makes a pool of one that does not refill, so that it has room for its member's return. Returns the member's name.
async fn lend(ns: &Namespace, pool: Value, runtimes: &Runtimes) -> String {
    let name = fill(ns, pool.with_spec(json!({"replicas": 1}))).await[0].name().to_owned();
    ns.patch(SET, "pool", json!({"spec": {"scaleStrategy": {"maxUnavailable": 0}}})).await;
    full(ns, "pool").await;
    runtimes.nth(&name, 0).await;
    name
}

async fn take(ns: &Namespace, name: &str, spec: Value) {
    let terms = json!({"createOnNoStock": false, "claimTimeout": "1h", "waitReadyTimeout": "10m"});
    ns.create(claim(name, "pool", 1).with_spec(terms).with_spec(spec)).await;
    assert_eq!(ns.wait_for_phase(CLAIM, name, "Completed").await.reason("Completed"), "AllReplicasClaimed");
}

async fn give_back(ns: &Namespace, name: &str) -> Value {
    let request = json!({}).annotated("agents.kruise.io/cleanup-enabled", "true");
    ns.patch(SANDBOX, name, request.annotated("agents.kruise.io/cleanup", "true")).await;
    let back = ns.wait_for(SANDBOX, name, |sandbox| sandbox.is("Recycling") && sandbox.is("Ready")).await;
    assert_eq!((back.annotation(TOKEN), back.label("user"), back.number("/status/recycledCount")), (None, None, 1));
    full(ns, "pool").await;
    back
}

/// A pool whose Pods have a runtime of their own, which is called without TLS.
fn plain_pool() -> Value {
    set("pool", 1).with_spec(json!({"template": {"spec": {"initContainers": [{"name": "runtime", "image": "r:1"}]}}}))
}

pub async fn mounts_follow_a_resume_and_a_kept_pod_is_told_to_drop_them(ns: Namespace, tls: Option<&Authority>) {
    let runtimes = Runtimes::follow_with(&ns, tls, |_, _| ());
    let injected = set("pool", 1).with_spec(json!({"runtimes": [{"name": "agent-runtime"}]}));
    let name = lend(&ns, if tls.is_some() { injected } else { plain_pool() }, &runtimes).await;
    let mounts = json!([{"pvName": "data", "mountPath": "/data"}]);
    take(&ns, "job", json!({"labels": {"user": "ada"}, "dynamicVolumesMount": mounts})).await;

    pause(&ns, &name).await;
    let resumed = resume(&ns, &name).await;
    let runtime = runtimes.nth(&name, 1).await;
    assert_eq!(runtime.state().token.as_deref(), resumed.annotation(TOKEN));
    assert_eq!(runtime.state().mounts[0].text("/publishRequest/targetPath"), "/data");

    assert_eq!(pod_uid(&give_back(&ns, &name).await), pod_uid(&resumed));
    assert!(runtime.root().join("signals/reset").exists());
    assert!(runtime.state().calls.iter().all(|call| call.tls == tls.is_some()));
}

pub async fn a_replaced_pod_has_nothing_of_the_last_user_and_serves_the_next(ns: Namespace) {
    let runtimes = Runtimes::follow(&ns);
    let name = lend(&ns, plain_pool().annotated("agents.kruise.io/recycle-policy", "ReplacePod"), &runtimes).await;
    let (member, first_pod) = (ns.get(SANDBOX, &name).await, ns.get(POD, &name).await);
    take(&ns, "first", json!({"labels": {"user": "ada"}, "envVars": {"KEY": "hers"}})).await;

    let back = give_back(&ns, &name).await;
    let pod = ns.get(POD, &name).await;
    assert_ne!(pod.uid(), first_pod.uid());
    assert_eq!((&back["spec"], &pod["metadata"]["labels"]), (&member["spec"], &first_pod["metadata"]["labels"]));

    let runtime = runtimes.nth(&name, 1).await;
    take(&ns, "second", json!({})).await;
    let next = ns.get(SANDBOX, &name).await;
    let state = runtime.state();
    assert_eq!((state.token.as_deref(), state.variables.len()), (next.annotation(TOKEN), 0));
    assert!(state.token.is_some());
}
