//! Upgrades that go wrong, and their repair.

use super::*;
use crate::support::runtime::Runtimes;

#[tokio::test]
async fn a_failure_that_heals_inside_the_window_completes_and_never_shows_as_failed() {
    let ns = shared().await;
    let (ops, sandboxes) = (ns.record(OP).await, ns.record(SANDBOX).await);
    tokio::join!(run_app(&ns, "web", 2), ns.images("app:2=fail"));
    ns.create(op("roll", "app=web", "app:2")).await;
    let waiting = ns.wait_for(OP, "roll", |op| op.is("Recovering")).await;
    assert!(waiting.message("Recovering").starts_with("web-0 until 20"), "{waiting}");
    assert_eq!(ns.get(SANDBOX, "web-0").await.reason("Upgrading"), "UpgradePodFailed");
    ns.wait_for_event("roll", "RecoveryWindowEntered").await;

    ns.images("app:2=ok").await;
    assert_eq!(counts(&ops.wait_for("roll", |op| op.phase() == "Completed").await), [2, 2, 0, 0]);
    sandboxes.wait_for("web-1", |it| it.is("Upgrading") && has_no_marks(it)).await;
    assert_eq!((ops.count(|op| counts(op)[3] > 0), sandboxes.count(|it| it.label(FAILED).is_some())), (0, 0));
}

#[tokio::test]
async fn an_unschedulable_pod_fails_the_op_at_its_deadline_and_the_queued_op_then_repairs_it() {
    let ns = shared().await;
    run_app(&ns, "web", 2).await;
    let nowhere = json!({"paused": true, "patch": {"spec": {"nodeSelector": {"disk": "none"}}}});
    ns.create(op("stuck", "app=web", "app:2").with_spec(nowhere).annotated(DEADLINE, "1h")).await;
    ns.wait_for_phase(OP, "stuck", "Updating").await;
    let mut repair = queued(op("repair", "app=web", "app:3"));
    repair["spec"]["patch"]["spec"]["nodeSelector"] = Value::Null;
    ns.create(repair).await;
    ns.wait_for_phase(OP, "repair", "Pending").await;

    // The deadline is shortened only once the scheduler has spoken, so that a slow machine gives the same cause.
    ns.patch(OP, "stuck", json!({"spec": {"paused": false}})).await;
    ns.wait_for(SANDBOX, "web-0", |it| it.reason("Stalled") == "Unscheduled").await;
    ns.patch(OP, "stuck", json!({}).annotated(DEADLINE, "3s")).await;
    let failed = ns.wait_for_phase(OP, "stuck", "Failed").await;
    assert_eq!((counts(&failed), failed.reason("Progressing")), ([2, 0, 0, 1], "ProgressDeadlineExceeded"));
    assert!(failed.message("SandboxesFailed").contains("not scheduled: Unschedulable"), "{failed}");

    assert_eq!(counts(&ns.wait_for_phase(OP, "repair", "Completed").await), [2, 2, 0, 0]);
    assert!(ns.list(SANDBOX, "").await.iter().all(|it| it.is("Ready") && has_no_marks(it)));
}

#[tokio::test]
async fn failures_that_fill_the_budget_are_explained_and_a_larger_budget_moves_on() {
    let ns = shared().await;
    tokio::join!(run_app(&ns, "web", 2), ns.images("app:2=crash"));
    ns.create(op("roll", "app=web", "app:2").annotated(WINDOW, "0")).await;
    let stuck = wait_for_reason(&ns, "roll", "BudgetExhausted").await;
    assert_eq!((stuck.phase(), counts(&stuck)), ("Updating", [2, 0, 0, 1]));
    assert_eq!(ns.wait_for_event("roll", "BudgetExhausted").await["type"], "Warning");
    ns.patch(OP, "roll", json!({"spec": {"updateStrategy": {"maxUnavailable": 2}}})).await;
    assert_eq!(counts(&ns.wait_for_phase(OP, "roll", "Failed").await), [2, 0, 0, 2]);

    ns.images("app:2=ok").await;
    ns.wait_for_list(SANDBOX, "", |all| all.iter().all(|it| it.is("Ready") && has_no_marks(it))).await;
    assert_eq!(counts(&ns.get(OP, "roll").await), [2, 0, 0, 2]);
}

#[tokio::test]
async fn a_failed_hook_leaves_the_pod_and_a_repair_never_repeats_a_backup_that_was_made() {
    let ns = shared().await;
    let runtimes = Runtimes::follow(&ns);
    ns.run_sandboxes([with_runtime("a")]).await;
    let pod = ns.get(POD, "a").await;
    ns.create(op("first", "app=web", "app:2").with_spec(upgrade_hooks("echo full >&2; exit 7", "true"))).await;
    assert!(ns.wait_for_phase(OP, "first", "Failed").await.message("SandboxesFailed").contains("stderr: full"));
    let failed = ns.get(SANDBOX, "a").await;
    assert_eq!([failed.reason("Ready"), failed.reason("Upgrading")], ["Upgrading", "PreUpgradeFailed"]);
    assert_eq!(ns.get(POD, "a").await["metadata"], pod["metadata"]);

    ns.create(op("second", "app=web", "app:2").with_spec(upgrade_hooks("echo save", "false"))).await;
    ns.wait_for_phase(OP, "second", "Failed").await;
    ns.create(op("third", "app=web", "app:3").with_spec(upgrade_hooks("echo save", "echo load"))).await;
    assert_eq!(counts(&ns.wait_for_phase(OP, "third", "Completed").await), [1, 1, 0, 0]);
    let ran = ["sh -c echo full >&2; exit 7; sh -c echo save", "sh -c false", "sh -c echo load"];
    assert_eq!(commands(&runtimes, "a"), ran);
}

#[tokio::test]
async fn a_merged_template_that_is_invalid_fails_the_sandbox_and_its_pod_keeps_running() {
    let ns = shared().await;
    run_app(&ns, "web", 1).await;
    let (before, pod) = (ns.get(SANDBOX, "web-0").await, ns.get(POD, "web-0").await);
    // Our own rules find the first, and only the API server the second.
    for (name, spec, field) in [
        ("mistyped", json!({"containers": [{"name": "mian", "tty": true}]}), "containers[0].image"),
        ("incomplete", json!({"securityContext": {"seccompProfile": {"type": "Localhost"}}}), "localhostProfile"),
    ] {
        let mut op = op(name, "app=web", "");
        op["spec"]["patch"]["spec"] = spec;
        ns.create(op).await;
        let failed = ns.wait_for_phase(OP, name, "Failed").await;
        assert!(failed.message("SandboxesFailed").contains(field), "{failed}");
        let after = ns.get(SANDBOX, "web-0").await;
        assert_eq!((&after["spec"], after.is("Ready"), after.label(FAILED)), (&before["spec"], true, Some("true")));
        assert_eq!(ns.get(POD, "web-0").await["metadata"], pod["metadata"]);
    }
}

#[tokio::test]
async fn a_pod_that_drops_out_of_the_watch_is_found_by_a_live_read_and_upgraded_as_any_other() {
    const WATCHED: &str = "agents.kruise.io/created-by";
    let ns = shared().await;
    let pods = ns.record(POD).await;
    run_app(&ns, "web", 1).await;
    ns.patch(POD, "web-0", json!({"metadata": {"labels": {WATCHED: null}}})).await;
    ns.wait_for(POD, "web-0", |pod| pod.label(WATCHED).is_some()).await;
    ns.create(op("roll", "app=web", "app:2")).await;
    assert_eq!(counts(&ns.wait_for_phase(OP, "roll", "Completed").await), [1, 1, 0, 0]);
    assert_eq!(images(&pods, "web-0", "app:2").await, ["app:1", "app:2"]);
}
