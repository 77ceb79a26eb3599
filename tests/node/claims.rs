//! What a claim and an in-place update do to a real container.

use crate::harness::*;
use crate::support::*;

async fn take(node: &Node, template: Value, spec: Value) -> (Value, Value) {
    node.create(set("pool", 1).with_spec(json!({"template": template}))).await;
    node.wait_for(SET, "pool", |set| set.number("/status/availableReplicas") == 1).await;
    let before = node.list(POD, "").await.remove(0);
    node.create(claim("job", "pool", 1).with_spec(json!({"createOnNoStock": false})).with_spec(spec)).await;
    let claim = node.wait_for_phase(CLAIM, "job", "Completed").await;
    assert_eq!(claim.reason("Completed"), "AllReplicasClaimed", "{}", claim["status"]);
    (before, claim)
}

fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

#[tokio::test]
async fn a_claims_labels_reach_the_pod_under_a_limit_range_and_nothing_else_changes() {
    let node = node().await;
    let limits = json!({"limits": [{"type": "Container", "default": {"cpu": "50m", "memory": "64Mi"}}]});
    node.create(Kind("v1", "LimitRange").named("defaults").with_spec(limits)).await;
    let sandboxes = node.record(SANDBOX).await;
    let (before, _) = take(&node, template(APP[0]), json!({"labels": {"user": "u1"}})).await;
    assert_eq!(before.text("/spec/containers/0/resources/limits/cpu"), "50m");

    sandboxes.wait_for(before.name(), |it| it.number("/status/observedGeneration") == 2).await;
    let after = node.wait_for(POD, before.name(), |pod| pod.label("user") == Some("u1")).await;
    assert_eq!((after.uid(), &after["spec"], container(&after)), (before.uid(), &before["spec"], container(&before)));
    assert_eq!(after.condition("Ready")["lastTransitionTime"], before.condition("Ready")["lastTransitionTime"]);
    assert!(sandboxes.versions(before.name()).iter().skip_while(|it| !it.is("Ready")).all(|it| it.is("Ready")));
}

#[tokio::test]
async fn an_image_changes_in_place_past_one_that_cannot_be_pulled() {
    let node = node().await;
    node.run_sandboxes([sandbox("a").with_spec(json!({"template": template(APP[0])}))]).await;
    let before = node.get(POD, "a").await;

    node.patch(SANDBOX, "a", json!({"spec": {"template": template("realnode.test/absent:1")}})).await;
    let stuck = node.wait_for(SANDBOX, "a", |it| it.message("InplaceUpdate").contains("absent")).await;
    assert_eq!((stuck.reason("InplaceUpdate"), stuck.is("Ready")), ("InplaceUpdating", false));

    node.patch(SANDBOX, "a", json!({"spec": {"template": template(APP[1])}})).await;
    node.wait_for(SANDBOX, "a", |it| it.is("Ready") && it.is("InplaceUpdate")).await;
    let after = node.get(POD, "a").await;
    assert_eq!((after.uid(), container(&after).text("/image")), (before.uid(), APP[1]));
    assert_ne!(container(&after)["imageID"], container(&before)["imageID"]);
}

#[tokio::test]
async fn a_claims_cpu_resize_lands_without_a_restart() {
    let node = node().await;
    let cpu = |request, limit| json!({"requests": {"cpu": request}, "limits": {"cpu": limit}});
    let mut pod = template(APP[0]);
    pod["spec"]["containers"][0]["resources"] = cpu("20m", "100m");
    let (before, claim) = take(&node, pod, json!({"inplaceUpdate": {"resources": cpu("40m", "200m")}})).await;

    let after = node.get(POD, before.name()).await;
    assert!(!claim.is("InplaceUpdateFailed"), "{}", claim["status"]);
    assert_eq!(container(&after)["resources"], cpu("40m", "200m"));
    assert_eq!(container(&after)["containerID"], container(&before)["containerID"]);
}

#[tokio::test]
async fn a_resize_that_the_node_has_no_room_for_is_reported_and_the_next_one_lands() {
    let node = node().await;
    let asking = |cpu| {
        let mut pod = template(APP[0]);
        pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": cpu}});
        json!({"spec": {"template": pod}})
    };
    node.run_sandboxes([sandbox("a").with(asking("20m"))]).await;
    let sandboxes = node.record(SANDBOX).await;
    node.patch(SANDBOX, "a", asking("900")).await;
    node.wait_for(SANDBOX, "a", |it| it.is("Ready") && it.message("InplaceUpdate").contains("infeasible")).await;

    node.patch(SANDBOX, "a", asking("40m")).await;
    let judged =
        |it: &Value| it.number("/status/observedGeneration") == 3 && it.reason("InplaceUpdate") != "InplaceUpdating";
    assert_eq!(sandboxes.wait_for("a", judged).await.reason("InplaceUpdate"), "Succeeded");
    assert_eq!(container(&node.get(POD, "a").await)["resources"]["requests"]["cpu"], "40m");
}
