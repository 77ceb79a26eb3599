//! The service against an API server that restarts, refuses, loses replies and stops talking.

use crate::support::*;

const CLAIMED: &str = "agents.kruise.io/sandbox-claimed=true";
const UNCLAIMED: &str = "agents.kruise.io/sandbox-claimed=false";

async fn run_fleet(ns: &Namespace, size: usize) -> Recorder {
    let pods = ns.record(POD).await;
    ns.run_sandboxes((0..size).map(|n| sandbox(&format!("web-{n}")).labelled("app", "web"))).await;
    pods
}

async fn assert_each_got_one_new_pod(ns: &Namespace, pods: &Recorder, size: usize) {
    let done = ns.wait_for_phase(OP, "roll", "Completed").await;
    assert_eq!((done.number("/status/updatedReplicas"), done.number("/status/failedReplicas")), (size as i64, 0));
    for name in (0..size).map(|n| format!("web-{n}")) {
        let now = ns.get(POD, &name).await;
        pods.wait_for(&name, |pod| pod.uid() == now.uid()).await;
        assert_eq!((now.image(), pods.uids(&name).len()), ("app:2", 2), "{name}");
    }
}

async fn wait_for_probe(service: &Service, path: &str, healthy: bool) -> String {
    eventually(&format!("{path} to change"), async || match http_get(service.probe_port, path).await.unwrap() {
        (code, body) if (code == 200) == healthy => Ok(body),
        (code, body) => Err(format!("{code} {body}")),
    })
    .await
}

#[tokio::test]
async fn a_rollout_outlives_a_restart_of_the_api_server() {
    let mut cluster = Cluster::builder().start().await;
    let ns = cluster.namespace().await;
    let pods = run_fleet(&ns, 3).await;
    ns.images("app:2=unready").await;
    ns.create(op("roll", "app=web", "app:2")).await;
    ns.wait_for_list(POD, "", |all| all.iter().any(|pod| pod.image() == "app:2")).await;

    cluster.plane.restart_api_server().await.unwrap();
    ns.images("app:2=ok").await;

    assert_each_got_one_new_pod(&ns, &pods, 3).await;
    assert!(
        ns.refusal(op("bad", "app=web", "app:3").with_spec(json!({"patch": {"containers": []}})))
            .await
            .contains("denied")
    );
    assert!(cluster.service().metrics().await.sum("sandkeeper_watch_restarts_total", &[]) > 0.0);
    wait_for_probe(cluster.service(), "/readyz", true).await;
}

#[tokio::test]
async fn a_rollout_outlives_refusals_and_lost_replies_which_are_counted() {
    let mut cluster = Cluster::builder().proxy().start().await;
    let ns = cluster.namespace().await;
    let mut rules = Vec::new();
    let mut break_once_each_way = |method, uri| {
        for fault in [Fault::Status(429), Fault::Status(500), Fault::Status(503), Fault::LoseReply] {
            rules.push(cluster.proxy().add(Rule::new(method, uri, fault).times(1)));
        }
    };
    break_once_each_way("POST", "/pods");
    let pods = run_fleet(&ns, 4).await;
    break_once_each_way("DELETE", "/pods/");
    break_once_each_way("", "/status");
    break_once_each_way("PATCH", "/sandboxes/");
    ns.create(op("roll", "app=web", "app:2").with_spec(json!({"updateStrategy": {"maxUnavailable": 2}}))).await;

    assert_each_got_one_new_pod(&ns, &pods, 4).await;
    assert!(rules.iter().all(|rule| rule.hits() == 1), "{rules:#?}");
    let metrics = cluster.service().metrics().await;
    for code in ["429", "500", "503", "<error>"] {
        assert!(metrics.sum("rest_client_requests_total", &[("code", code)]) >= 4.0, "{code} in\n{}", metrics.0);
    }
}

#[tokio::test]
async fn lost_replies_neither_overfill_a_pool_nor_a_claim() {
    let cluster = Cluster::builder().proxy().start().await;
    let (ns, proxy) = (cluster.namespace().await, cluster.proxy());
    let sandboxes = ns.record(SANDBOX).await;
    let creates = proxy.add(Rule::new("POST", "/sandboxes", Fault::LoseReply).times(3));
    ns.create(set("pool", 4)).await;
    ns.wait_for(SET, "pool", |set| set["status"]["availableReplicas"] == 4).await;

    let takes = proxy.add(Rule::new("", "/sandboxes/", Fault::LoseReply).body_has("claim-timestamp").times(2));
    proxy.add(Rule::new("", "/sandboxclaims/job/status", Fault::LoseReply).times(1));
    ns.create(claim("job", "pool", 3)).await;
    assert_eq!(ns.wait_for_phase(CLAIM, "job", "Completed").await["status"]["claimedReplicas"], 3);
    let stock =
        ns.wait_for_list(SANDBOX, UNCLAIMED, |all| all.len() >= 4 && all.iter().all(|one| one.is("Ready"))).await;

    assert_eq!((creates.hits(), takes.hits()), (3, 2));
    assert_eq!((ns.list(SANDBOX, CLAIMED).await.len(), stock.len()), (3, 4));
    assert!(sandboxes.all().iter().all(|seen| !seen.deleted), "the pool made too many and removed some");
}

#[tokio::test]
async fn watches_that_expire_or_stall_are_replaced_and_what_they_missed_is_made_up() {
    let cluster = Cluster::builder().proxy().start().await;
    let (ns, proxy, service) = (cluster.namespace().await, cluster.proxy(), &cluster.services[0]);
    let restarts = async |cause| service.metrics().await.sum("sandkeeper_watch_restarts_total", &[("cause", cause)]);
    ns.run_sandboxes([sandbox("a")]).await;

    // The Pod's end and deletion fall in the gap, so only a fresh list can show that it is gone.
    proxy.hold_watches("/pods");
    let as_service = cluster.plane.api(User::Service).await.unwrap();
    as_service.delete(&ns.path(POD, "a"), &json!({"gracePeriodSeconds": 0})).await.unwrap();
    eventually("a watch to expire", async || (proxy.expire_watches("/pods") > 0).then_some(()).ok_or_else(String::new))
        .await;
    ns.wait_for_phase(SANDBOX, "a", "Failed").await;
    assert!(restarts("expired").await >= 1.0);
    proxy.heal();

    eventually("a watch to stall", async || {
        (proxy.stall_watches("/sandboxes?") > 0).then_some(()).ok_or_else(String::new)
    })
    .await;
    ns.run_sandboxes([sandbox("b")]).await;
    assert!(restarts("stalled").await >= 1.0);
}

#[tokio::test]
async fn a_watch_that_cannot_be_reopened_shows_in_the_probes_until_it_can() {
    let cluster = Cluster::builder().proxy().no_node().start().await;
    let (proxy, service) = (cluster.proxy(), &cluster.services[0]);
    proxy.add(Rule::new("GET", "/sandboxclaims?", Fault::Status(500)));
    proxy.expire_watches("/sandboxclaims?");
    assert!(wait_for_probe(service, "/healthz", false).await.contains("sandboxclaims"));
    proxy.heal();
    wait_for_probe(service, "/healthz", true).await;
}
