//! Upgrades across `kill -9`.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::*;

#[tokio::test]
async fn kills_move_no_deadline_replace_no_pod_twice_and_exceed_no_budget() {
    let mut cluster = Cluster::builder().flag("--ops-recovery-window=6s").start().await;
    a_failure_that_lasts_is_counted_at_its_stored_deadline(&mut cluster).await;
    a_rollout_of_a_hundred_is_killed_at_random(&mut cluster).await;
}

async fn a_failure_that_lasts_is_counted_at_its_stored_deadline(cluster: &mut Cluster) {
    let ns = cluster.namespace().await;
    let sandboxes = ns.record(SANDBOX).await;
    tokio::join!(run_app(&ns, "web", 1), ns.images("app:2=fail"));
    ns.create(op("roll", "app=web", "app:2")).await;
    let first = sandboxes.wait_for("web-0", |it| it.is("UpgradeFailure")).await;
    cluster.service().restart().await;

    let failed = ns.wait_for_phase(OP, "roll", "Failed").await;
    assert_eq!((counts(&failed), failed.reason("Progressing")), ([1, 0, 0, 1], "SandboxesFailed"));
    let last = ns.get(SANDBOX, "web-0").await;
    assert_eq!((last.message("UpgradeFailure"), last.label(FAILED)), (first.message("UpgradeFailure"), Some("true")));
    let since: Timestamp = yaml(first.message("UpgradeFailure")).text("/since").parse().unwrap();
    let counted: Timestamp = failed.condition("SandboxesFailed").text("/lastTransitionTime").parse().unwrap();
    assert!(counted.as_second() >= since.as_second() + 6, "failing since {since}, and counted at {counted}");
}

async fn a_rollout_of_a_hundred_is_killed_at_random(cluster: &mut Cluster) {
    const SIZE: usize = 100;
    const BUDGET: usize = 10;
    let ns = cluster.namespace().await;
    run_app(&ns, "web", SIZE).await;
    let (pods, sandboxes) = (ns.record(POD).await, ns.record(SANDBOX).await);
    ns.create(op("roll", "app=web", "app:2").with_spec(json!({"updateStrategy": {"maxUnavailable": BUDGET}}))).await;

    // Each upgrade writes its Sandbox five times, so these fall all over the rollout and all over its steps.
    let mut moments: Vec<_> = (0..8).map(|_| SIZE + fastrand::usize(1..4 * SIZE)).collect();
    moments.sort_unstable();
    println!("killing after these versions: {moments:?}");
    for moment in moments {
        let began = Instant::now();
        while sandboxes.count(|_| true) < moment {
            assert!(began.elapsed() < PATIENCE, "the rollout stands still: {}", ns.get(OP, "roll").await);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        cluster.service().respawn();
    }

    assert_eq!(counts(&ns.wait_for_phase(OP, "roll", "Completed").await), [100, 100, 0, 0]);
    eventually("the watches to catch up", async || {
        let ready = pods.count(|pod| pod.image() == "app:2" && pod.is("Ready"));
        if ready >= SIZE { Ok(()) } else { Err(format!("{ready} new Pods")) }
    })
    .await;
    let made: HashSet<_> = pods.all().iter().map(|seen| seen.object.uid().to_owned()).collect();
    let now = ns.list(POD, "").await;
    assert!(now.len() == SIZE && now.iter().all(|pod| pod.image() == "app:2" && made.contains(pod.uid())));
    assert_eq!(made.len(), 2 * SIZE);
    let all = ns.list(SANDBOX, "").await;
    assert!(all.iter().all(|it| it.is("Ready") && has_no_marks(it)));
    sandboxes.wait_for("web-99", |it| it.is("Upgrading")).await;

    let is_down = |Seen { object, deleted }: &Seen| {
        *deleted || !object.is("Ready") || object["metadata"]["deletionTimestamp"].is_string()
    };
    let under_way = most_at_once(&sandboxes, |seen| seen.object.image() == "app:2" && !seen.object.is("Upgrading"));
    let down = most_at_once(&pods, is_down);
    assert!(under_way <= BUDGET && down <= BUDGET, "{under_way} under way and {down} Pods down");
}
