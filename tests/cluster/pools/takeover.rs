use super::*;

#[tokio::test]
async fn pools_with_unknown_revisions_are_adopted_across_restarts_and_scaling() {
    let mut cluster = Cluster::builder().no_webhooks().start().await;
    let ns = cluster.namespace().await;
    ns.create(base("app:1")).await;
    let mut members = fill(&ns, set("inline", 2)).await;
    members.extend(fill(&ns, referring("referring", 2)).await);

    cluster.service().kill();
    for member in &members {
        ns.patch(SANDBOX, member.name(), json!({}).labelled(TEMPLATE_HASH, "theirs")).await;
    }
    let ours = ns.get(TEMPLATE, ns.get(SET, "inline").await.text("/status/currentRevision")).await;
    ns.delete(TEMPLATE, ours.name()).await;
    ns.create(ours.with(json!({"metadata": {"name": "inline-theirs", "resourceVersion": null}}))).await;
    for (pool, holder) in [("inline/status", "inline-theirs"), ("referring/status", "base")] {
        let status = json!({"updateRevision": "theirs", "currentRevision": holder, "conditions": null});
        ns.patch(SET, pool, json!({"status": status})).await;
    }

    for replicas in [2, 3] {
        cluster.service().kill();
        for pool in ["inline", "referring"] {
            ns.patch(SET, pool, json!({"spec": {"replicas": replicas}})).await;
        }
        cluster.service().restart().await;
        for pool in ["inline", "referring"] {
            ns.wait_for(SET, pool, |set| set.is("Stocked")).await;
            assert_eq!(full(&ns, pool).await.text("/status/updateRevision"), "theirs");
        }
    }
    let now = ns.list(SANDBOX, &format!("{TEMPLATE_HASH}=theirs")).await;
    assert!(now.len() == 6 && names(&members).iter().all(|name| names(&now).contains(name)));
    assert_eq!(names(&ns.list(TEMPLATE, "").await), ["base", "inline-theirs"]);
}
