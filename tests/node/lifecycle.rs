//! What a pause, a restart, a recycle and a deletion do to real files and processes.

use sandkeeper::api::runtime::Target;
use sandkeeper::runtime::{HookError, Options, Runtime};

use crate::harness::*;
use crate::support::*;

/// Claims the one member of a pool that does not refill, and returns it.
async fn take(node: &Node, pool: Value, spec: Value) -> Value {
    let available = |set: &Value| set.number("/status/availableReplicas") == 1;
    node.create(pool).await;
    node.wait_for(SET, "pool", available).await;
    node.patch(SET, "pool", json!({"spec": {"scaleStrategy": {"maxUnavailable": 0}}})).await;
    node.wait_for(SET, "pool", |set| set.number("/status/observedGeneration") == 2).await;
    node.create(claim("job", "pool", 1).with_spec(json!({"createOnNoStock": false})).with_spec(spec)).await;
    assert_eq!(node.wait_for_phase(CLAIM, "job", "Completed").await.reason("Completed"), "AllReplicasClaimed");
    node.list(SANDBOX, "").await.remove(0)
}

#[tokio::test]
async fn a_pause_and_a_resume_keep_a_volumes_data_and_nothing_else() {
    let node = node().await;
    let mut pod = template(APP[0]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let spec = json!({"template": pod, "volumeClaimTemplates": [node.volume("data").await.claim]});
    node.run_sandboxes([sandbox("a").with_spec(spec)]).await;
    node.shell("a", "echo kept > /data/work && echo lost > /scratch").await.success();

    node.patch(SANDBOX, "a", json!({"spec": {"paused": true}})).await;
    node.wait_for(SANDBOX, "a", |sandbox| sandbox.is("SandboxPaused")).await;
    assert_eq!(node.find(POD, "a").await, None);
    node.patch(SANDBOX, "a", json!({"spec": {"paused": false}})).await;
    node.wait_ready(SANDBOX, "a").await;
    assert_eq!(node.shell("a", "test ! -e /scratch && cat /data/work").await.success(), "kept\n");
}

#[tokio::test]
async fn a_restarted_containers_runtime_has_its_token_back_before_the_sandbox_is_ready() {
    let node = node().await;
    let marker = json!({"initContainers": [{"name": "runtime", "image": APP[0], "command": ["true"]}]});
    let pool = set("pool", 1).with_spec(json!({"template": runtime_template(0).await.with_spec(marker)}));
    let sandbox = take(&node, pool, json!({"envVars": {"KEY": "hers"}})).await;
    let (name, history) = (sandbox.name(), node.record(SANDBOX).await);

    // The shell may die with its container, so its exit code says nothing.
    node.shell(name, "kill 1").await;
    history.wait_for(name, |it| it.is("RuntimeInitialized") && it.is("Ready")).await;
    let since_the_crash: Vec<_> = history.versions(name).into_iter().skip_while(|it| it.is("Ready")).collect();
    assert!(!since_the_crash.is_empty());
    assert!(since_the_crash.iter().all(|it| it.is("RuntimeInitialized") || !it.is("Ready")));

    let pod = node.get(POD, name).await;
    assert_eq!(pod.number("/status/containerStatuses/0/restartCount"), 1);
    let stranger = Target { ip: pod.text("/status/podIP").into(), expects_runtime: true, ..Target::default() };
    let token = sandbox.annotation("agents.kruise.io/runtime-access-token").map(Into::into);
    let runtime = Runtime::new(node.api.kube().clone(), Options::default()).unwrap();
    let check = ["sh", "-c", "test \"$KEY\" = hers"].map(String::from);
    let refused = runtime.run_hook(&stranger, &check, PATIENCE).await;
    assert!(matches!(&refused, Err(HookError::NotReached(text)) if text.contains("status 401")), "{refused:?}");
    runtime.run_hook(&Target { token, ..stranger }, &check, PATIENCE).await.unwrap();
}

/// The files that the next user finds, of two that the last one wrote.
async fn left_after_a_recycle(policy: &str) -> String {
    let node = node().await;
    let mut pod = template(APP[0]).with_spec(json!({"volumes": [{"name": "work", "emptyDir": {}}]}));
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "work", "mountPath": "/work"}]);
    let pool = set("pool", 1).annotated("agents.kruise.io/recycle-policy", policy).with_spec(json!({"template": pod}));
    let sandbox = take(&node, pool, json!({"annotations": {"agents.kruise.io/cleanup-enabled": "true"}})).await;
    let name = sandbox.name();
    node.shell(name, "touch /private /work/private").await.success();

    node.patch(SANDBOX, name, json!({}).annotated("agents.kruise.io/cleanup", "true")).await;
    let back = node.wait_for(SANDBOX, name, |it| it.is("Recycling") && it.is("Ready")).await;
    assert_eq!(back.text("/metadata/ownerReferences/0/name"), "pool");
    node.shell(name, "find / /work -maxdepth 1 -name private").await.success()
}

#[tokio::test]
async fn a_recycle_that_replaces_the_pod_leaves_no_file_behind() {
    assert_eq!(left_after_a_recycle("ReplacePod").await, "");
}

#[tokio::test]
async fn a_recycle_that_keeps_the_pod_hands_every_file_on() {
    assert_eq!(left_after_a_recycle("KeepPod").await, "/private\n/work/private\n");
}

#[tokio::test]
async fn a_sandboxes_pod_cannot_be_deleted_but_its_namespace_can() {
    let node = node().await;
    let own = |name| sandbox(name).with_spec(json!({"template": template(APP[0])}));
    node.run_sandboxes([own("a"), own("paused")]).await;
    node.patch(SANDBOX, "paused", json!({"spec": {"paused": true}})).await;
    node.wait_for(SANDBOX, "paused", |sandbox| sandbox.is("SandboxPaused")).await;

    let refused = node.kubectl(&["delete", "pod", "a"]).await;
    assert!(refused.stderr.contains("Please delete the sandbox instead"), "{refused:?}");
    node.shell("a", "true").await.success();
    node.kubectl(&["delete", "namespace", &node.name]).await.success();
    assert_eq!((node.find(POD, "a").await, node.find(SANDBOX, "paused").await), (None, None));
}
