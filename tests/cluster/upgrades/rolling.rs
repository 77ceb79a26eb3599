//! Ops side by side, in turn, paused and deleted.

use super::*;
use crate::support::runtime::Runtimes;

#[tokio::test]
async fn two_disjoint_ops_roll_at_once_each_within_its_own_budget() {
    let ns = shared().await;
    tokio::join!(run_app(&ns, "web", 3), run_app(&ns, "db", 2), ns.images("app:2=unready"));
    ns.create(op("web", "app=web", "app:2").with_spec(json!({"updateStrategy": {"maxUnavailable": "50%"}}))).await;
    ns.create(op("db", "app=db", "app:2")).await;
    ns.wait_for(OP, "web", |op| counts(op) == [3, 0, 2, 0]).await;
    ns.wait_for(OP, "db", |op| counts(op) == [2, 0, 1, 0]).await;
    let locked = ns.list(SANDBOX, LOCK).await;
    assert_eq!(locked.iter().map(Object::name).collect::<Vec<_>>(), ["db-0", "web-0", "web-1"]);

    ns.images("app:2=ok").await;
    assert_eq!(counts(&ns.wait_for_phase(OP, "web", "Completed").await), [3, 3, 0, 0]);
    assert_eq!(counts(&ns.wait_for_phase(OP, "db", "Completed").await), [2, 2, 0, 0]);
    assert!(ns.list(POD, "").await.iter().all(|pod| pod.image() == "app:2"));
    assert!(ns.list(SANDBOX, "").await.iter().all(has_no_marks));
}

#[tokio::test]
async fn a_sandbox_relabelled_into_a_second_op_is_upgraded_by_the_two_in_turn() {
    let ns = shared().await;
    let pods = ns.record(POD).await;
    tokio::join!(run_app(&ns, "web", 1), run_app(&ns, "db", 1), ns.images("app:2=unready,app:3=unready"));
    let first = ns.create(op("web", "app=web", "app:2")).await;
    ns.create(op("db", "app=db", "app:3")).await;
    tokio::join!(wait_for_image(&ns, "web-0", "app:2"), wait_for_image(&ns, "db-0", "app:3"));

    ns.patch(SANDBOX, "web-0", json!({}).labelled("app", "db")).await;
    ns.wait_for(OP, "db", |op| counts(op)[0] == 2).await;
    ns.images("app:2=unready,app:3=ok").await;
    let held = wait_for_reason(&ns, "db", "SandboxesHeld").await;
    assert!(held.message("Progressing").contains("web-0 is held by SandboxUpdateOps web"), "{held}");
    assert_eq!(ns.get(SANDBOX, "web-0").await.label(LOCK), Some(first.uid()));

    ns.images("app:2=ok,app:3=ok").await;
    assert_eq!(counts(&ns.wait_for_phase(OP, "web", "Completed").await), [1, 1, 0, 0]);
    assert_eq!(counts(&ns.wait_for_phase(OP, "db", "Completed").await), [2, 2, 0, 0]);
    assert_eq!(images(&pods, "web-0", "app:3").await, ["app:1", "app:2", "app:3"]);
}

#[tokio::test]
async fn a_paused_op_finishes_what_it_started_and_starts_the_rest_when_resumed() {
    let ns = shared().await;
    tokio::join!(run_app(&ns, "web", 2), ns.images("app:2=unready"));
    ns.create(op("roll", "app=web", "app:2")).await;
    wait_for_image(&ns, "web-0", "app:2").await;
    ns.patch(OP, "roll", json!({"spec": {"paused": true}})).await;
    wait_for_reason(&ns, "roll", "Paused").await;
    ns.images("app:2=ok").await;
    assert_eq!(counts(&ns.wait_for(OP, "roll", |op| counts(op)[1] == 1).await), [2, 1, 0, 0]);
    assert_eq!(ns.get(SANDBOX, "web-1").await.image(), "app:1");
    ns.patch(OP, "roll", json!({"spec": {"paused": false}})).await;
    assert_eq!(counts(&ns.wait_for_phase(OP, "roll", "Completed").await), [2, 2, 0, 0]);
}

#[tokio::test]
async fn deletion_waits_for_no_op_and_no_upgrade_and_lets_the_queue_move() {
    let ns = shared().await;
    tokio::join!(run_app(&ns, "web", 2), ns.images("app:2=unready"));
    ns.create(op("first", "app=web", "app:2")).await;
    wait_for_image(&ns, "web-0", "app:2").await;
    ns.patch(SANDBOX, "web-0", json!({}).labelled("app", "other")).await;
    for name in ["second", "third"] {
        ns.create(queued(op(name, "app=web", "app:3"))).await;
        let waiting = ns.wait_for_phase(OP, name, "Pending").await;
        assert!(waiting.message("Progressing").contains("waiting for SandboxUpdateOps first"), "{waiting}");
    }
    for name in ["second", "first"] {
        ns.delete(OP, name).await;
        ns.wait_gone(OP, name).await;
    }
    assert_eq!(counts(&ns.wait_for_phase(OP, "third", "Completed").await), [1, 1, 0, 0]);
    let orphan = ns.get(SANDBOX, "web-0").await;
    assert_eq!((orphan.phase(), &orphan["metadata"]["labels"]), ("Upgrading", &json!({"app": "other"})));

    ns.images("app:2=ok").await;
    ns.wait_for(SANDBOX, "web-0", |it| it.is("Ready") && it.image() == "app:2" && has_no_marks(it)).await;
}

#[tokio::test]
async fn a_lock_that_names_no_op_is_cleared_and_holds_nobody_up() {
    let ns = shared().await;
    run_app(&ns, "web", 1).await;
    ns.patch(SANDBOX, "web-0", json!({}).labelled(LOCK, "no-such-op")).await;
    ns.wait_for(SANDBOX, "web-0", has_no_marks).await;
    let empty = json!({"selector": {"matchExpressions": []}, "lifecycle": {}});
    ns.create(op("roll", "", "app:2").with_spec(empty)).await;
    assert_eq!(counts(&ns.wait_for_phase(OP, "roll", "Completed").await), [1, 1, 0, 0]);
}

#[tokio::test]
async fn a_paused_sandbox_is_woken_for_its_hooks_and_pauses_again() {
    let ns = shared().await;
    let (pods, runtimes) = (ns.record(POD).await, Runtimes::follow(&ns));
    ns.run_sandboxes([with_runtime("a")]).await;
    ns.patch(SANDBOX, "a", json!({"spec": {"paused": true}})).await;
    ns.wait_for(SANDBOX, "a", |it| it.is("SandboxPaused")).await;

    ns.create(op("running-only", "app=web", "app:2")).await;
    assert!(ns.wait_for_phase(OP, "running-only", "Completed").await.is("SandboxesSkipped"));
    let filter = json!({"stateFilter": {"states": ["Paused"]}});
    ns.create(op("roll", "app=web", "app:2").with_spec(filter).with_spec(upgrade_hooks("echo save", "echo load")))
        .await;
    assert_eq!(counts(&ns.wait_for_phase(OP, "roll", "Completed").await), [1, 1, 0, 0]);
    ns.wait_for(SANDBOX, "a", |it| it.is("SandboxPaused") && has_no_marks(it)).await;
    assert_eq!(images(&pods, "a", "app:2").await, ["app:1", "app:1", "app:2"]);
    assert_eq!(commands(&runtimes, "a"), ["", "sh -c echo save", "sh -c echo load"]);
}
