use super::*;

#[tokio::test]
async fn a_rollout_keeps_its_budget_stops_at_a_broken_image_and_leaves_claimed_sandboxes_alone() {
    let ns = shared().await;
    ns.images("app:2=fail").await;
    fill(&ns, set("pool", 5).with_spec(json!({"updateStrategy": {"maxUnavailable": 2}}))).await;
    ns.create(claim("job", "pool", 1)).await;
    ns.wait_for_phase(CLAIM, "job", "Completed").await;
    ns.wait_for_list(SANDBOX, UNCLAIMED, |all| all.len() == 5 && all.iter().all(|it| it.is("Ready"))).await;
    let sandboxes = ns.record(SANDBOX).await;
    let listed = sandboxes.all().len();

    ns.patch(SET, "pool", json!({"spec": {"template": pod_template("app:2")}})).await;
    let stuck = ns.wait_for(SET, "pool", |set| set.reason("Stocked") == "MembersFailing").await;
    assert_eq!((stuck.number("/status/availableReplicas"), stuck.reason("Outdated")), (3, "Updating"));

    ns.patch(SET, "pool", json!({"spec": {"template": pod_template("app:3")}})).await;
    assert!(!full(&ns, "pool").await.is("Outdated"));
    ns.wait_for_list(SANDBOX, UNCLAIMED, |all| all.len() == 5 && all.iter().all(|it| it.image() == "app:3")).await;
    assert_eq!(census(&sandboxes, |member| member.is("Ready"))[listed..].iter().min(), Some(&3));
    assert_eq!(census(&sandboxes, |_| true).into_iter().max(), Some(5));
    assert_eq!(ns.list(SANDBOX, "agents.kruise.io/claim-name=job").await[0].image(), "app:1");
    ns.wait_for_event("pool", "RollingUpdate").await;
}

#[tokio::test]
async fn an_edit_of_a_referenced_template_rolls_the_pool() {
    let ns = shared().await;
    ns.create(base("app:1")).await;
    let members = fill(&ns, referring("pool", 2)).await;
    assert_eq!(members[0].label("agents.kruise.io/sandbox-template"), Some("base"));
    ns.patch(TEMPLATE, "base", base("app:2")).await;
    ns.wait_for_list(POD, "", |all| all.len() == 2 && all.iter().all(|pod| pod.image() == "app:2")).await;
    assert_eq!(names(&ns.list(TEMPLATE, "").await), ["base"]);
}
