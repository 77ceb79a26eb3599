use std::time::Duration;

use super::*;

async fn passes(cluster: &Cluster) -> f64 {
    let scrape = cluster.services[0].metrics().await;
    let of_claims = |line: &&str| line.starts_with("controller_runtime_reconcile_total") && line.contains("claim");
    scrape.0.lines().filter(of_claims).map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[tokio::test]
async fn a_claim_needs_no_polling_and_stays_exact_on_stale_caches_and_lost_writes() {
    let cluster = Cluster::builder().no_webhooks().proxy().start().await;
    let (ns, proxy) = (cluster.namespace().await, cluster.proxy());

    // The pool has not reached the cache. Once found and empty, the claim is not looked at until stock arrives.
    proxy.hold_watches("/sandboxsets");
    ns.create(set("pool", 0)).await;
    ns.create(patient("early", 1)).await;
    starved(&ns, "early").await;
    proxy.heal();
    eventually("three seconds without a pass", async || {
        let before = passes(&cluster).await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        (before > 0.0 && passes(&cluster).await == before).then_some(()).ok_or_else(|| before.to_string())
    })
    .await;
    ns.patch(SET, "pool", json!({"spec": {"replicas": 6}})).await;
    assert_eq!(ns.wait_for_phase(CLAIM, "early", "Completed").await.reason("Completed"), "AllReplicasClaimed");
    let members =
        ns.wait_for_list(SANDBOX, UNCLAIMED, |all| all.len() == 6 && all.iter().all(|it| it.is("Ready"))).await;

    // The cache still shows what another program took, takes lose their replies, and the status cannot be written.
    proxy.hold_watches("/sandboxes");
    for member in &members[..4] {
        assert!(take_as_manager(&ns, &ns.get(SANDBOX, member.name()).await).await);
    }
    proxy.add(Rule::new("PATCH", "/sandboxes/", Fault::LoseReply).body_has("claim-timestamp").times(5));
    proxy.add(Rule::new("PATCH", "/sandboxclaims/job/status", Fault::Status(500)).times(4));
    assert_eq!(complete(&ns, patient("job", 3)).await.number("/status/claimedReplicas"), 3);
    assert_eq!(claimed_by(&ns, "job").await.len(), 3);
    assert_eq!(ns.list(SANDBOX, "").await.iter().filter(|it| it.annotation(OWNER) == Some("api-key")).count(), 4);
    proxy.heal();

    // A claim is replaced by a namesake while its status is on the way.
    let status =
        proxy.add(Rule::new("PATCH", "/sandboxclaims/twice/status", Fault::Delay(Duration::from_secs(1))).times(1));
    ns.create(patient("twice", 1)).await;
    status.wait_for_hits(1).await;
    ns.delete(CLAIM, "twice").await;
    let second = complete(&ns, patient("twice", 1)).await;
    assert_eq!(
        claimed_by(&ns, "twice").await.iter().filter(|it| it.annotation(OWNER) == Some(second.uid())).count(),
        1
    );

    // A create loses its reply, twice.
    fill(&ns, set("empty", 0)).await;
    proxy.add(Rule::new("POST", "/sandboxes", Fault::LoseReply).body_has("claim-timestamp").times(2));
    complete(&ns, patient("cold", 1).with_spec(json!({"templateName": "empty", "createOnNoStock": true}))).await;
    assert_eq!(claimed_by(&ns, "cold").await.len(), 1);

    preparation::a_failed_sandbox_that_lingers_in_the_watch_is_not_counted(&cluster.namespace().await, proxy).await;
    in_place::resizes_survive_failed_writes(&cluster.namespace().await, proxy).await;
}
