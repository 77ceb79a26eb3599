use std::time::Duration;

use super::*;

#[tokio::test]
async fn a_claim_hands_its_metadata_to_a_warm_sandbox_without_disturbing_the_pod() {
    let ns = shared().await;
    let member = fill(&ns, set("pool", 1)).await.remove(0);
    let (sandboxes, pods) = (ns.record(SANDBOX).await, ns.record(POD).await);
    let selector = ns.get(SET, "pool").await.text("/status/selector").to_owned();
    assert_eq!(names(&ns.list(POD, &selector).await), [member.name()], "although the template has no labels");
    let annotations =
        json!({"note": "x", "agents.kruise.io/cleanup-enabled": "true", "security.agents.kruise.io/agent-name": "a"});
    let spec = json!({"labels": {"user": "u1"}, "annotations": annotations, "shutdownTime": "2100-01-01T00:00:00Z"});
    let done = complete(&ns, patient("job", 1).with_spec(spec)).await;
    assert_eq!(done.text("/status/message"), "Successfully claimed 1/1 sandboxes");
    assert_eq!(done.message("Completed"), "Successfully claimed all 1 sandboxes");
    assert_eq!(ns.wait_for_event("job", "SandboxClaimed").await["message"], "Claimed 1 sandbox(es), total: 1/1");

    let taken = sandboxes.wait_for(member.name(), |it| it.number("/status/observedGeneration") == 2).await;
    assert_eq!((taken.annotation(OWNER), taken.label("user")), (Some(done.uid()), Some("u1")));
    assert_eq!(
        (&taken["metadata"]["ownerReferences"], taken.text("/spec/shutdownTime")),
        (&Value::Null, "2100-01-01T00:00:00Z")
    );
    assert!(taken.annotation("security.agents.kruise.io/token-status").is_some());
    let added: Value = taken.annotation("agents.kruise.io/updated-metadata-in-claim").unwrap().parse().unwrap();
    assert_eq!((&added["labels"], added["annotations"].as_array().unwrap().len()), (&json!(["user"]), 3));

    let pod = pods.wait_for(member.name(), |pod| pod.label("user") == Some("u1")).await;
    assert_eq!((pod.label(OWNER), pod.annotation("note")), (Some(done.uid()), Some("x")));
    assert_eq!((pod.annotation(LOCK), pod.annotation("agents.kruise.io/cleanup-enabled")), (None, None));
    assert!(!names(&ns.list(POD, &selector).await).contains(&member.name()));
    assert_eq!((pods.uids(member.name()).len(), pod.number("/status/containerStatuses/0/restartCount")), (1, 0));
    let calm = |version: &Value| version.is("Ready") && version.reason("InplaceUpdate") != "InplaceUpdating";
    assert!(sandboxes.versions(member.name()).iter().all(calm));
}

#[tokio::test]
async fn a_warm_claim_is_two_writes_twelve_with_its_refill_and_none_at_rest() {
    let (cluster, ns) = (shared_cluster().await, shared().await);
    let member = fill(&ns, set("pool", 1)).await.remove(0);
    ns.wait_for_event("pool", "SandboxCreated").await;
    let began = jiff::Timestamp::now();
    let writes = || {
        let ours = |it: &Write| it.is_service_work() && it.namespace == ns.name && !it.dry_run && it.received > began;
        cluster.writes().into_iter().filter(ours).collect::<Vec<_>>()
    };
    complete(&ns, patient("job", 1)).await;
    ns.wait_for_list(SANDBOX, "", |all| all.len() == 2 && all.iter().all(|it| it.is("Ready"))).await;
    ns.wait_for_list(EVENT, "", |all| all.len() >= 3).await;
    ns.wait_for(SANDBOX, member.name(), |it| it.number("/status/observedGeneration") == 2).await;
    full(&ns, "pool").await;
    let all = eventually("two seconds without a write", async || {
        let before = writes().len();
        tokio::time::sleep(Duration::from_secs(2)).await;
        Some(writes()).filter(|after| after.len() == before).ok_or_else(|| format!("{:#?}", writes()))
    })
    .await;

    let count = |verb: &str, resource: &str, of_claimed: bool| {
        let is_claims = |it: &Write| it.name == member.name() || it.name.starts_with("job");
        all.iter().filter(|it| (&*it.verb, &*it.resource, is_claims(it)) == (verb, resource, of_claimed)).count()
    };
    let mut accounted = 0;
    for (verb, resource, of_claimed, expected) in [
        // All that the claim waits for.
        ("patch", "sandboxes", true, 1..=1),
        ("patch", "sandboxclaims/status", true, 1..=1),
        // Its owner label on the way to the Pod.
        ("patch", "pods", true, 1..=1),
        ("patch", "sandboxes/status", true, 1..=1),
        ("create", "events", true, 1..=1),
        // The refill. A state that has passed by the time of its write is not written.
        ("create", "sandboxes", false, 1..=1),
        ("create", "pods", false, 1..=1),
        ("patch", "sandboxes/status", false, 1..=2),
        ("patch", "sandboxsets/status", false, 0..=2),
        ("create", "events", false, 1..=1),
    ] {
        let made = count(verb, resource, of_claimed);
        assert!(expected.contains(&made), "{made} times {verb} {resource} in {all:#?}");
        accounted += made;
    }
    assert_eq!(accounted, all.len(), "{all:#?}");
}

#[tokio::test]
async fn claims_on_an_empty_pool_complete_oldest_first_as_stock_arrives() {
    let ns = shared().await;
    fill(&ns, set("pool", 0)).await;
    for name in ["z", "y", "x"] {
        ns.create(patient(name, 1)).await;
        assert_eq!(starved(&ns, name).await.text("/status/message"), "Claiming sandboxes: 0/1 claimed");
    }
    ns.wait_for_event("z", "NoAvailableSandboxes").await;
    let sandboxes = ns.record(SANDBOX).await;
    ns.patch(SET, "pool", json!({"spec": {"replicas": 1}})).await;
    assert!(!ns.wait_for_phase(CLAIM, "x", "Completed").await.is("Stalled"));

    let claimant = |sandbox: &Value| sandbox.label("agents.kruise.io/claim-name").map(str::to_owned);
    sandboxes.wait_for(claimed_by(&ns, "x").await[0].name(), |it| claimant(it).is_some()).await;
    let mut order: Vec<_> = sandboxes.all().iter().filter_map(|seen| claimant(&seen.object)).collect();
    let mut known = std::collections::HashSet::new();
    order.retain(|claim| known.insert(claim.clone()));
    assert_eq!(order, ["z", "y", "x"]);
}

#[tokio::test]
async fn a_claim_creates_what_the_pool_lacks_and_delivers_it_ready() {
    let ns = shared().await;
    fill(&ns, set("pool", 0)).await;
    let done = complete(&ns, patient("job", 7).with_spec(json!({"createOnNoStock": true}))).await;
    let (created, pool) = (claimed_by(&ns, "job").await, ns.get(SET, "pool").await);
    assert_eq!((done.number("/status/claimedReplicas"), created.len()), (7, 7));
    for sandbox in created {
        assert!(sandbox.is("Ready") && sandbox["metadata"]["ownerReferences"].is_null());
        assert_eq!(
            (sandbox.annotation(PREPARING), sandbox.label(TEMPLATE_HASH)),
            (None, pool["status"]["updateRevision"].as_str())
        );
    }
}

#[tokio::test]
async fn a_claim_that_times_out_keeps_what_it_has_and_expires_without_its_pool() {
    let ns = shared().await;
    fill(&ns, set("pool", 1)).await;
    ns.patch(SET, "pool", json!({"spec": {"scaleStrategy": {"maxUnavailable": 0}}})).await;
    full(&ns, "pool").await;
    let done = complete(&ns, patient("job", 2).with_spec(json!({"claimTimeout": "1s"}))).await;
    assert_eq!((done.reason("Completed"), done.reason("TimedOut")), ("TimeoutReached", "ClaimTimeoutReached"));
    assert!(done.text("/status/message").ends_with("claimed 1/2 sandboxes"));

    ns.delete(SET, "pool").await;
    let orphan = complete(&ns, patient("late", 1)).await;
    assert_eq!(orphan.message("Completed"), "SandboxSet pool not found");
    assert_eq!(ns.get(CLAIM, "job").await["status"], done["status"]);
    for name in ["job", "late"] {
        ns.patch(CLAIM, name, json!({"spec": {"ttlAfterCompleted": "1s"}})).await;
        ns.wait_gone(CLAIM, name).await;
    }
    assert_eq!(
        ns.wait_for_event("job", "SandboxClaimTTLDelete").await["message"],
        "Deleting SandboxClaim after TTL of 1s"
    );
    assert_eq!(claimed_by(&ns, "job").await.len(), 1);
}

#[tokio::test]
async fn a_lost_status_is_recounted_and_a_new_claim_of_the_same_name_starts_from_nothing() {
    let ns = shared().await;
    fill(&ns, set("pool", 3)).await;
    complete(&ns, patient("job", 2)).await;
    for (status, reason) in
        [(Value::Null, "ClaimCompleted"), (json!({"phase": "Claiming", "claimedReplicas": 1}), "SandboxClaimed")]
    {
        ns.patch(CLAIM, "job/status", json!({"status": status})).await;
        assert_eq!(ns.wait_for_phase(CLAIM, "job", "Completed").await.number("/status/claimedReplicas"), 2);
        ns.wait_for_event("job", reason).await;
    }
    assert_eq!(claimed_by(&ns, "job").await.len(), 2);

    ns.delete(CLAIM, "job").await;
    let again = complete(&ns, patient("job", 1)).await;
    let all = claimed_by(&ns, "job").await;
    assert_eq!((all.len(), all.iter().filter(|it| it.annotation(OWNER) == Some(again.uid())).count()), (3, 1));
}

#[tokio::test]
async fn a_shutdown_time_in_the_past_costs_the_pool_only_what_was_asked_for() {
    let ns = shared().await;
    fill(&ns, set("pool", 8)).await;
    let sandboxes = ns.record(SANDBOX).await;
    let done = complete(&ns, patient("job", 7).with_spec(json!({"shutdownTime": "2020-01-01T00:00:00Z"}))).await;
    ns.wait_for_list(SANDBOX, "", |all| all.len() == 8 && all.iter().all(|it| it.annotation(OWNER).is_none())).await;
    let gone = eventually("the watch to catch up", async || {
        let gone = sandboxes.all().iter().filter(|seen| seen.deleted).count();
        if gone >= 7 { Ok(gone) } else { Err(gone.to_string()) }
    });
    assert_eq!((done.number("/status/claimedReplicas"), gone.await), (7, 7));
}

#[tokio::test]
async fn a_pool_with_a_template_reference_serves_its_own_members_and_changes_their_pods() {
    let ns = shared().await;
    ns.create(base("app:1")).await;
    let members = fill(&ns, referring("pool", 2)).await;
    fill(&ns, set("base", 0)).await;
    ns.create(patient("namesake", 1).with_spec(json!({"templateName": "base"}))).await;
    starved(&ns, "namesake").await;

    let pods = ns.record(POD).await;
    complete(&ns, patient("plain", 1)).await;
    assert_eq!(claimed_by(&ns, "plain").await[0].text("/spec/templateRef/name"), "base");
    complete(&ns, patient("job", 1).with_spec(json!({"labels": {"user": "u1"}, "inplaceUpdate": {"image": "app:2"}})))
        .await;
    let pod = ns.get(POD, claimed_by(&ns, "job").await[0].name()).await;
    assert_eq!((pod.label("user"), pod.image(), pods.uids(pod.name()).len()), (Some("u1"), "app:2", 1));
    assert!(names(&members).contains(&claimed_by(&ns, "plain").await[0].name()));
}
