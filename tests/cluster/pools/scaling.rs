use std::time::Duration;

use super::*;

#[tokio::test]
async fn a_pool_fills_scales_and_takes_only_its_own_with_it() {
    let ns = shared().await;
    let metadata = json!({"labels": {"app": "python", "agents.kruise.io/claim-name": "forged"}});
    let members = fill(&ns, set("pool", 2).with_spec(json!({"template": {"metadata": metadata}}))).await;
    let pool = ns.get(SET, "pool").await;
    let revision = pool.text("/status/updateRevision");
    let labels = json!({
        "app": "python",
        "agents.kruise.io/sandbox-pool": "pool",
        "agents.kruise.io/sandbox-template": "pool",
        "agents.kruise.io/sandbox-claimed": "false",
        TEMPLATE_HASH: revision,
    });
    assert_eq!(members[0]["metadata"]["labels"], labels);
    assert_eq!((members[0].text("/metadata/ownerReferences/0/uid"), members[0].name().len()), (pool.uid(), 10));
    assert_eq!(names(&ns.list(POD, pool.text("/status/selector")).await), names(&members));
    assert!(pool.is("Stocked"));
    ns.wait_for_event("pool", "SandboxCreated").await;

    let snapshot = format!("pool-{revision}");
    assert_eq!(pool.text("/status/currentRevision"), snapshot);
    let first = ns.get(TEMPLATE, &snapshot).await;
    assert_eq!(first["spec"]["template"], pool["spec"]["template"]);
    ns.delete(TEMPLATE, &snapshot).await;
    ns.wait_for(TEMPLATE, &snapshot, |again| again.uid() != first.uid()).await;

    for replicas in [5, 1] {
        ns.kubectl(&["scale", "sandboxset/pool", &format!("--replicas={replicas}")]).await.success();
        full(&ns, "pool").await;
        ns.wait_for_list(SANDBOX, "", |all| all.len() == replicas).await;
    }
    ns.create(claim("job", "pool", 1)).await;
    ns.wait_for_phase(CLAIM, "job", "Completed").await;
    ns.delete(SET, "pool").await;
    ns.wait_for_list(SANDBOX, UNCLAIMED, <[_]>::is_empty).await;
    ns.wait_gone(TEMPLATE, &snapshot).await;
    assert_eq!(ns.list(SANDBOX, "agents.kruise.io/claim-name=job").await.len(), 1);
}

#[tokio::test]
async fn a_member_that_loses_its_pod_or_was_left_locked_for_removal_is_replaced() {
    let ns = shared().await;
    let members = fill(&ns, set("pool", 2)).await;
    ns.patch(
        POD,
        &format!("{}/status", members[0].name()),
        json!({"status": {"phase": "Failed", "reason": "Evicted"}}),
    )
    .await;
    let lock =
        json!({}).annotated("agents.kruise.io/lock", "x").annotated("agents.kruise.io/owner", "__manager_scale_down");
    ns.patch(SANDBOX, members[1].name(), lock).await;

    let is_new = |member: &Value| member.is("Ready") && !names(&members).contains(&member.name());
    ns.wait_for_list(SANDBOX, "", |all| all.len() == 2 && all.iter().all(is_new)).await;
    ns.wait_for_event(members[0].name(), "FailedSandboxDeleted").await;
    ns.wait_for_event(members[1].name(), "SandboxScaledDown").await;
}

#[tokio::test]
async fn a_short_pool_says_why_keeps_its_waiting_members_and_recovers_unaided() {
    let ns = shared().await;
    ns.images("app:2=fail").await;
    let sandboxes = ns.record(SANDBOX).await;
    ns.create(set("crowded", 1).with_spec(json!({"template": {"spec": {"nodeSelector": {"gpu": "yes"}}}}))).await;
    ns.create(referring("pool", 1)).await;
    ns.wait_for(SET, "crowded", |set| set.reason("Stocked") == "MembersWaiting").await;
    ns.wait_for(SET, "pool", |set| set.message("Stalled").contains("SandboxTemplate base not found")).await;
    ns.wait_for_event("pool", "CreateSandboxFailed").await;

    ns.create(base("app:2")).await;
    ns.wait_for(SET, "pool", |set| {
        set.reason("Stocked") == "MembersFailing" && set.message("Stocked").contains("app:2")
    })
    .await;
    ns.images("app:2=ok").await;
    assert!(!full(&ns, "pool").await.is("Stalled"));
    assert!(sandboxes.all().iter().all(|seen| !seen.deleted));
}

#[tokio::test]
async fn a_pool_whose_snapshot_name_is_taken_says_so_and_works() {
    let ns = shared().await;
    fill(&ns, set("other", 0)).await;
    let name = format!("pool-{}", ns.get(SET, "other").await.text("/status/updateRevision"));
    ns.create(base("app:9").with(json!({"metadata": {"name": name}}))).await;
    fill(&ns, set("pool", 1)).await;
    ns.wait_for(SET, "pool", |set| set.reason("Stalled") == "TemplateNameTaken").await;
    ns.wait_for_event("pool", "TemplateNameTaken").await;

    ns.delete(TEMPLATE, &name).await;
    ns.wait_for(SET, "pool", |set| !set.is("Stalled")).await;
    assert_eq!(ns.get(TEMPLATE, &name).await.image(), "app:1");
}

#[tokio::test]
async fn a_pool_never_overshoots_whatever_becomes_of_its_requests_and_its_watch() {
    let cluster = Cluster::builder().no_webhooks().proxy().start().await;
    let (ns, proxy) = (cluster.namespace().await, cluster.proxy());
    let sandboxes = ns.record(SANDBOX).await;

    proxy.add(Rule::new("POST", "/sandboxes", Fault::Status(403)));
    ns.create(set("pool", 20)).await;
    ns.wait_for(SET, "pool", |set| set.message("Stalled").starts_with("cannot create a member")).await;
    ns.wait_for_event("pool", "CreateSandboxFailed").await;
    proxy.heal();
    proxy.hold_watches("/sandboxes");
    proxy.add(Rule::new("POST", "/sandboxes", Fault::LoseReply).times(7));
    proxy.add(Rule::new("POST", "/sandboxes", Fault::Delay(Duration::from_millis(200))).times(3));
    full(&ns, "pool").await;
    proxy.heal();

    let refused = proxy.add(Rule::new("DELETE", "/sandboxes/", Fault::Status(403)));
    ns.patch(SET, "pool", json!({"spec": {"replicas": 18}})).await;
    refused.wait_for_hits(3).await;
    let stuck = ns.wait_for(SET, "pool", |set| set.message("Stalled").starts_with("cannot delete a member")).await;
    assert_eq!(stuck.number("/status/availableReplicas"), 20);
    assert!(ns.list(SANDBOX, "").await.iter().all(|member| member.annotation("agents.kruise.io/lock").is_none()));
    proxy.heal();
    full(&ns, "pool").await;
    assert_eq!(census(&sandboxes, |_| true).into_iter().max(), Some(20));
}
