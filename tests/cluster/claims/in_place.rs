use super::*;

async fn edit(ns: &Namespace, template: Value, reason: &str) -> Value {
    let generation =
        ns.patch(SANDBOX, "a", json!({"spec": {"template": template}})).await.number("/metadata/generation");
    let judged =
        |it: &Value| it.number("/status/observedGeneration") == generation && it.reason("InplaceUpdate") == reason;
    ns.wait_for(SANDBOX, "a", judged).await
}

fn cpu(pod: &Value) -> &str {
    pod.text("/status/containerStatuses/0/resources/requests/cpu")
}

#[tokio::test]
async fn the_newest_image_replaces_an_unfinished_one_any_number_of_times() {
    let ns = shared().await;
    ns.images("app:2=fail").await;
    ns.run_sandboxes([sandbox("a")]).await;
    let (pods, sandboxes) = (ns.record(POD).await, ns.record(SANDBOX).await);
    for good in ["app:1", "app:3", "app:4"] {
        assert!(!edit(&ns, pod_template("app:2"), "InplaceUpdating").await.is("Ready"));
        edit(&ns, pod_template(good), "Succeeded").await;
        ns.wait_ready(SANDBOX, "a").await;
        assert!(ns.get(POD, "a").await.text("/status/containerStatuses/0/image").ends_with(good));
    }
    assert_eq!(pods.uids("a").len(), 1);
    let first = sandboxes.wait_for("a", |it| it.number("/status/observedGeneration") == 2).await;
    assert_eq!(first.reason("InplaceUpdate"), "InplaceUpdating", "a waiter would take the old Pod for the new");
}

#[tokio::test]
async fn another_tag_of_the_same_image_completes() {
    let ns = shared().await;
    ns.run_sandboxes([sandbox("a")]).await;
    let mut status = ns.patch(POD, "a", json!({}).annotated("simulated-node/ignore", "x")).await["status"].take();
    edit(&ns, pod_template("app:stable"), "InplaceUpdating").await;
    let container = &mut status["containerStatuses"][0];
    *container =
        container.take().with(json!({"image": "app:stable", "restartCount": 1, "containerID": "node://second"}));
    ns.patch(POD, "a/status", json!({"status": status})).await;
    ns.wait_for(SANDBOX, "a", |it| it.is("Ready") && it.reason("InplaceUpdate") == "Succeeded").await;
}

#[tokio::test]
async fn resources_go_up_and_down_and_what_a_limit_range_adds_is_no_difference() {
    let ns = shared().await;
    let limits = json!({"limits": [{"type": "Container", "default": {"cpu": "2", "memory": "1Gi"}}]});
    ns.create(Kind("v1", "LimitRange").named("defaults").with_spec(limits)).await;
    let asking = |cpu: &str| sized(json!({"requests": {"cpu": cpu}}));
    ns.run_sandboxes([sandbox("a").with_spec(json!({"template": asking("500m")}))]).await;
    let sandboxes = ns.record(SANDBOX).await;

    edit(&ns, asking("0.5").labelled("user", "u1"), "Succeeded").await;
    assert_eq!(ns.get(POD, "a").await.label("user"), Some("u1"));
    sandboxes.wait_for("a", |it| it.number("/status/observedGeneration") == 2).await;
    assert!(sandboxes.versions("a").iter().all(|version| version.is("Ready")));
    for amount in ["1", "250m"] {
        edit(&ns, asking(amount), "Succeeded").await;
        let pod = ns.get(POD, "a").await;
        assert_eq!((cpu(&pod), pod.text("/spec/containers/0/resources/limits/memory")), (amount, "1Gi"));
    }
}

#[tokio::test]
async fn a_claim_counts_a_sandbox_whose_resize_did_not_happen_and_says_so() {
    let ns = shared().await;
    let (burstable, both) = (json!({"requests": {"cpu": "500m"}}), json!({"cpu": "500m", "memory": "1Gi"}));
    for (name, template, after, told) in [
        ("lands", sized(burstable.clone()), "250m", ""),
        ("infeasible", sized(burstable).annotated("simulated-node/resize", "Infeasible"), "500m", "infeasible"),
        ("class", sized(json!({"requests": both, "limits": both})), "500m", "would change QoS class"),
        ("unset", pod_template("app:1"), "", "no cpu requests to resize"),
    ] {
        fill(&ns, set(name, 1).with_spec(json!({"template": template}))).await;
        let resize = json!({"resources": {"requests": {"cpu": "0.25", "memory": "2Gi"}}});
        let done =
            complete(&ns, patient(name, 1).with_spec(json!({"templateName": name, "inplaceUpdate": resize}))).await;
        assert_eq!(
            (done.reason("Completed"), done.is("InplaceUpdateFailed")),
            ("AllReplicasClaimed", !told.is_empty()),
            "{name}"
        );
        assert!(done.message("InplaceUpdateFailed").contains(told), "{}", done["status"]);
        assert_eq!(cpu(&ns.get(POD, claimed_by(&ns, name).await[0].name()).await), after, "{name}");
    }
}

#[tokio::test]
async fn a_new_pod_is_the_new_baseline_for_changes_in_place() {
    let ns = shared().await;
    ns.run_sandboxes([sandbox("a")]).await;
    let refused = edit(&ns, json!({"spec": {"hostname": "other"}}), "Failed").await;
    assert!(refused.is("Ready") && refused.message("InplaceUpdate").contains("spec.upgradePolicy"));
    ns.wait_for_event("a", "InplaceUpdateForbidden").await;

    for (paused, phase) in [(true, "Paused"), (false, "Running")] {
        ns.patch(SANDBOX, "a", json!({"spec": {"paused": paused}})).await;
        ns.wait_for(SANDBOX, "a", |it| it.phase() == phase && it.is(if paused { "SandboxPaused" } else { "Ready" }))
            .await;
    }
    let resumed = ns.get(POD, "a").await;
    edit(&ns, pod_template("app:2"), "Succeeded").await;
    let pod = ns.get(POD, "a").await;
    assert_eq!((pod.uid(), pod.text("/spec/hostname"), pod.image()), (resumed.uid(), "other", "app:2"));
}

#[tokio::test]
async fn a_take_by_sandbox_manager_respells_the_template_and_only_its_labels_reach_the_pod() {
    let ns = shared().await;
    let template = sized(json!({"requests": {"cpu": 0.5}}));
    let mut member = fill(&ns, set("pool", 1).with_spec(json!({"template": template}))).await.remove(0);
    let (before, sandboxes) = (ns.get(POD, member.name()).await, ns.record(SANDBOX).await);
    let (key, template) = ("agents.kruise.io/allow-internet-access", &mut member["spec"]["template"]);
    template["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("500m");
    template["metadata"]["labels"][key] = json!("false");
    assert!(take_as_manager(&ns, &member).await, "an available member is not written to");

    sandboxes.wait_for(member.name(), |it| it.number("/status/observedGeneration") == 2).await;
    let pod = ns.get(POD, member.name()).await;
    assert_eq!((pod.label(key), &pod["spec"], &pod["status"]), (Some("false"), &before["spec"], &before["status"]));
    assert!(sandboxes.versions(member.name()).iter().all(|version| version.is("Ready")));
}

/// A part of the test that has a proxy.
pub async fn resizes_survive_failed_writes(ns: &Namespace, proxy: &Proxy) {
    let asking = |cpu: &str| sized(json!({"requests": {"cpu": cpu}}));
    ns.run_sandboxes([sandbox("a").with_spec(json!({"template": asking("100m")}))]).await;

    // As on a cluster without the subresource. This one then refuses the plain patch.
    proxy.add(Rule::new("PATCH", "/pods/a/resize", Fault::Status(404)).times(1));
    let refused = edit(ns, asking("200m"), "Failed").await;
    assert!(refused.is("Ready") && refused.message("InplaceUpdate").starts_with("in-place pod resize not supported"));

    proxy.add(Rule::new("PATCH", "/pods/a/resize", Fault::Status(500)).times(3));
    proxy.add(Rule::new("PATCH", "/pods/a", Fault::LoseReply).body_has("applied-template").times(2));
    edit(ns, asking("300m"), "Succeeded").await;
    assert_eq!(cpu(&ns.get(POD, "a").await), "300m");
}
