//! What holds with no webhook in front, a stale cache and an API server that refuses.

use std::time::Duration;

use super::*;

#[tokio::test]
async fn without_the_webhook_ops_still_take_turns_lose_no_edit_and_hide_no_error() {
    let cluster = Cluster::builder().no_webhooks().proxy().start().await;
    overlapping_ops_run_in_order_beside_a_disjoint_one(&cluster).await;
    a_start_from_a_stale_cache_undoes_no_edit(&cluster).await;
    a_failed_step_is_retried_and_logged_when_the_status_fails_too(&cluster).await;
}

async fn overlapping_ops_run_in_order_beside_a_disjoint_one(cluster: &Cluster) {
    let ns = cluster.namespace().await;
    let (ops, pods) = (ns.record(OP).await, ns.record(POD).await);
    tokio::join!(run_app(&ns, "web", 1), run_app(&ns, "db", 1), ns.images("app:z=unready"));
    ns.create(op("z", "app=web", "app:z")).await;
    ns.wait_for_phase(OP, "z", "Updating").await;
    let mut waiting = vec![ns.create(op("y", "app=web", "app:y")).await];
    // Creation times are whole seconds.
    tokio::time::sleep(Duration::from_secs(1)).await;
    for name in ["x", "w"] {
        waiting.push(ns.create(op(name, "app=web", &format!("app:{name}"))).await);
    }
    for op in &waiting {
        let pending = ns.wait_for_phase(OP, op.name(), "Pending").await;
        assert!(pending.message("Progressing").contains("waiting for SandboxUpdateOps z"), "{pending}");
    }
    ns.create(op("beside", "app=db", "app:2")).await;
    assert_eq!(counts(&ns.wait_for_phase(OP, "beside", "Completed").await), [1, 1, 0, 0]);
    assert_eq!(ns.get(OP, "z").await.phase(), "Updating");

    ns.images("app:z=ok").await;
    waiting.sort_by_key(|op| (op.text("/metadata/creationTimestamp").to_owned(), op.name().to_owned()));
    let order = ["1", "z", "y", waiting[1].name(), waiting[2].name()].map(|tag| format!("app:{tag}"));
    ops.wait_for(waiting[2].name(), |op| op.phase() == "Completed").await;
    assert_eq!(images(&pods, "web-0", &order[4]).await, order);
    assert_eq!(most_at_once(&ops, |it| it.object.name() != "beside" && it.object.phase() == "Updating"), 1);
}

async fn a_start_from_a_stale_cache_undoes_no_edit(cluster: &Cluster) {
    let (ns, proxy) = (cluster.namespace().await, cluster.proxy());
    let conflicts = async || cluster.services[0].metrics().await.sum("sandkeeper_lock_conflicts_total", &[]);
    run_app(&ns, "web", 1).await;
    ns.create(op("roll", "app=web", "app:2").with_spec(json!({"paused": true}))).await;
    ns.wait_for(OP, "roll", |op| counts(op)[0] == 1).await;
    let before = conflicts().await;

    proxy.hold_watches("/sandboxes?");
    let mut edited = pod_template("app:1");
    edited["spec"]["containers"][0]["workingDir"] = json!("/work");
    ns.patch(SANDBOX, "web-0", json!({"spec": {"template": edited}})).await;
    ns.patch(OP, "roll", json!({"spec": {"paused": false}})).await;
    assert_eq!(wait_for_image(&ns, "web-0", "app:2").await.text("/spec/containers/0/workingDir"), "/work");
    assert!(conflicts().await > before);
    proxy.heal();
    ns.wait_for_phase(OP, "roll", "Completed").await;
}

async fn a_failed_step_is_retried_and_logged_when_the_status_fails_too(cluster: &Cluster) {
    let (ns, proxy, service) = (cluster.namespace().await, cluster.proxy(), &cluster.services[0]);
    run_app(&ns, "web", 1).await;
    // The status that announces the step goes through, and the one that reports its failure does not.
    let step = proxy.add(Rule::new("DELETE", "/pods/web-0", Fault::Status(403)));
    let status = proxy.add(Rule::new("PATCH", "/sandboxes/web-0/status", Fault::Status(422)).body_has("StepFailed"));
    ns.create(op("roll", "app=web", "app:2")).await;
    tokio::join!(step.wait_for_hits(3), status.wait_for_hits(2));
    service.wait_for_log(&[&ns.name, "cannot delete the Pod", "injected fault 403"]).await;
    service.wait_for_log(&[&ns.name, "cannot write the status", "injected fault 422"]).await;

    proxy.heal();
    assert_eq!(counts(&ns.wait_for_phase(OP, "roll", "Completed").await), [1, 1, 0, 0]);
}
