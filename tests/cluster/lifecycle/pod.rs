use super::*;
use crate::pools::base;

#[tokio::test]
async fn a_sandbox_waits_for_its_template_follows_its_pod_and_takes_pod_and_volume_with_it() {
    let ns = shared().await;
    ns.create(with_volume(SANDBOX.named("a").with_spec(json!({"templateRef": {"name": "base"}})))).await;
    assert_eq!(says(&ns, "a", "Ready", "SandboxTemplate base not found").await.phase(), "Pending");

    let mut template = with_volume(base("app:1"));
    template["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "data", "mountPath": "/d"}]);
    ns.create(template).await;
    let (ready, pod) = (ns.wait_ready(SANDBOX, "a").await, ns.get(POD, "a").await);
    assert_eq!((pod_uid(&ready), ready.text("/status/sandboxIp")), (pod.uid(), pod.text("/status/podIP")));
    assert_eq!(pod.text("/spec/volumes/0/persistentVolumeClaim/claimName"), ns.get(PVC, "data-a").await.name());
    assert_eq!(ns.wait_for_event("a", "SandboxRunning").await.text("/message"), "Sandbox started");

    for is_ready in [false, true] {
        ns.patch(POD, "a", json!({}).annotated(node::READY, &is_ready.to_string())).await;
        ns.wait_for(SANDBOX, "a", |sandbox| sandbox.is("Ready") == is_ready).await;
    }
    ns.delete(SANDBOX, "a").await;
    ns.wait_gone(POD, "a").await;
    ns.wait_gone(PVC, "data-a").await;
}

#[tokio::test]
async fn a_pod_that_a_policy_refuses_is_reported_and_made_once_the_policy_allows_it() {
    let ns = shared().await;
    let enforce = async |level| {
        let patch = json!({}).labelled("pod-security.kubernetes.io/enforce", level);
        ns.api.patch(&format!("/api/v1/namespaces/{}", ns.name), &patch).await.unwrap();
    };
    enforce("restricted").await;
    eventually("the policy to be in force", async || {
        let probe = ns.api.post(&format!("{}?dryRun=All", POD.path(&ns.name)), &pod("probe", "app:1")).await;
        probe.err().ok_or_else(String::new)
    })
    .await;
    ns.create(sandbox("a")).await;
    assert_eq!(says(&ns, "a", "Ready", "violates PodSecurity").await.reason("Ready"), "PodCreateFailed");
    assert!(ns.wait_for_event("a", "PodCreateFailed").await.text("/message").contains("violates PodSecurity"));

    enforce("privileged").await;
    assert!(!ns.wait_ready(SANDBOX, "a").await.is("Stalled"));
}

#[tokio::test]
async fn a_sandbox_that_does_not_decode_says_so_keeps_its_pod_holds_up_no_other_and_can_be_deleted() {
    let ns = shared().await;
    // The API server checks only the shape of a time.
    let no_time = json!({"shutdownTime": "2030-01-01T00:00:00+99:00"});
    let held = json!({"metadata": {"finalizers": [FINALIZER]}});
    ns.create(sandbox("new").with(held).with_spec(no_time.clone())).await;
    ns.create(sandbox("mistyped").with_spec(json!({"template": {"spec": {"containers": "none"}}}))).await;
    let running = ns.run_sandboxes([sandbox("old")]).await.remove(0);
    edit(&ns, "old", no_time).await;

    for name in ["new", "old"] {
        assert_eq!(says(&ns, name, "Stalled", "spec.shutdownTime").await.reason("Stalled"), "InvalidSpec");
    }
    says(&ns, "mistyped", "Ready", "spec.template.spec.containers").await;
    ns.run_sandboxes([sandbox("neighbour")]).await;

    edit(&ns, "old", json!({"shutdownTime": null})).await;
    let mended = ns.wait_for(SANDBOX, "old", |sandbox| !sandbox.is("Stalled")).await;
    assert_eq!((mended.is("Ready"), ns.get(POD, "old").await.uid()), (true, pod_uid(&running)));
    for name in ["new", "mistyped"] {
        ns.delete(SANDBOX, name).await;
        ns.wait_gone(SANDBOX, name).await;
    }
}

#[tokio::test]
async fn a_new_sandbox_of_an_old_name_gets_neither_the_old_pod_nor_the_old_volume() {
    let ns = shared().await;
    let first = ns.run_sandboxes([with_volume(sandbox("a"))]).await.remove(0);
    let hold = async |kind, name, finalizers: &[&str]| {
        ns.patch(kind, name, json!({"metadata": {"finalizers": finalizers}})).await
    };
    hold(POD, "a", &["example.com/held"]).await;
    let old_volume = hold(PVC, "data-a", &["example.com/held"]).await;
    ns.delete(SANDBOX, "a").await;

    ns.create(with_volume(sandbox("a"))).await;
    ns.wait_for(SANDBOX, "a", |sandbox| sandbox.reason("Stalled") == "PodOwnerMismatch").await;
    hold(POD, "a", &[]).await;
    says(&ns, "a", "Ready", "data-a belongs to another Sandbox").await;
    hold(PVC, "data-a", &[]).await;

    assert_ne!(pod_uid(&ns.wait_ready(SANDBOX, "a").await), pod_uid(&first));
    assert_ne!(ns.get(PVC, "data-a").await.uid(), old_volume.uid());
}
