//! What an upgrade writes, and what the metrics count. Both are exact, so they need a cluster to themselves.

use std::collections::BTreeMap;
use std::time::Duration;

use super::*;

#[tokio::test]
async fn an_upgrade_makes_only_the_writes_that_it_needs_and_the_metrics_count_what_happened() {
    let cluster = Cluster::builder().audit().start().await;
    one_sandbox_costs_seven_writes_and_five_events_and_then_none(&cluster).await;
    windows_waits_and_phases_are_counted(&cluster).await;
}

async fn one_sandbox_costs_seven_writes_and_five_events_and_then_none(cluster: &Cluster) {
    let ns = cluster.namespace().await;
    run_app(&ns, "web", 1).await;
    ns.wait_for_event("web-0", "SandboxRunning").await;
    let began = jiff::Timestamp::now();
    ns.create(op("roll", "app=web", "app:2")).await;
    ns.wait_for_phase(OP, "roll", "Completed").await;

    let expected = BTreeMap::from([
        // The lock with the template, and its release.
        ("patch sandboxes", 2),
        // Upgrading, upgraded, and the generation of the release.
        ("patch sandboxes/status", 3),
        ("delete pods", 1),
        ("create pods", 1),
        // The op's start of the Sandbox, the Sandbox's two phases, its new Pod and its success; then the op's two phases.
        ("create events", 5 + 2),
        // Once for the op: the dry run and the finalizer.
        ("create podtemplates", 1),
        ("patch sandboxupdateops", 1),
    ]);
    let as_expected = async || {
        let mut made = BTreeMap::<_, usize>::new();
        for write in cluster.writes().iter().filter(|write| write.is_service_work() && write.received > began) {
            *made.entry(format!("{} {}", write.verb, write.resource)).or_default() += 1;
        }
        // Started and ended, and under way and done in between unless the next came first.
        let statuses = made.remove("patch sandboxupdateops/status").unwrap_or(0);
        let same = made.iter().map(|(what, count)| (&**what, *count)).eq(expected.clone());
        if same && (2..=4).contains(&statuses) {
            Ok(())
        } else {
            Err(format!("{made:#?} and {statuses} of the op's status"))
        }
    };
    eventually("the last write", as_expected).await;
    AuditTail::from_now(&cluster.plane.audit_log()).until_quiet(Duration::from_secs(2), PATIENCE).await;
    assert_eq!(as_expected().await, Ok(()));
}

async fn windows_waits_and_phases_are_counted(cluster: &Cluster) {
    let ns = cluster.namespace().await;
    tokio::join!(run_app(&ns, "web", 1), ns.images("app:2=fail,app:3=fail"));
    ns.create(op("expires", "app=web", "app:2")).await;
    ns.wait_for(OP, "expires", |op| op.is("Recovering")).await;
    ns.create(queued(op("recovers", "app=web", "app:3"))).await;
    ns.wait_for_phase(OP, "recovers", "Pending").await;
    ns.patch(OP, "expires", json!({}).annotated(WINDOW, "1s")).await;
    ns.wait_for(OP, "recovers", |op| op.is("Recovering")).await;
    ns.images("app:3=ok").await;
    ns.wait_for_phase(OP, "recovers", "Completed").await;

    eventually("the metrics", async || {
        let metrics = cluster.services[0].metrics().await;
        let windows = ["entered", "recovered", "expired"]
            .map(|event| metrics.sum("sandkeeper_recovery_windows_total", &[("event", event)]));
        let phases = ["Updating", "Completed", "Failed"].map(|it| metrics.sum("sandkeeper_ops", &[("phase", it)]));
        let counted = (windows, phases, metrics.sum("sandkeeper_op_queued_seconds_count", &[]));
        if counted == ([2.0, 1.0, 1.0], [0.0, 2.0, 1.0], 1.0) { Ok(()) } else { Err(format!("{counted:?}")) }
    })
    .await;
}
