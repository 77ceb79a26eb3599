use super::*;

const RETENTION: &str = "agents.kruise.io/reserve-paused-sandbox-duration";

#[tokio::test]
async fn a_pause_and_a_resume_keep_the_volume_and_never_show_running_without_ready() {
    let ns = shared().await;
    let before = ns.run_sandboxes([with_volume(sandbox("a"))]).await.remove(0);
    let (volume, history) = (ns.get(PVC, "data-a").await, ns.record(SANDBOX).await);

    let paused = pause(&ns, "a").await;
    assert_eq!((ns.find(POD, "a").await, &paused["metadata"]["finalizers"]), (None, &json!([FINALIZER])));
    let after = resume(&ns, "a").await;
    assert_ne!(pod_uid(&after), pod_uid(&before));
    assert_eq!(ns.get(PVC, "data-a").await.uid(), volume.uid());

    history.wait_for("a", |it| it.is("SandboxResumed") && it["metadata"]["finalizers"].is_null()).await;
    let mut states: Vec<_> =
        history.versions("a").iter().map(|it| format!("{} {}", it.phase(), it.is("Ready"))).collect();
    states.dedup();
    assert_eq!(states, ["Running true", "Paused false", "Resuming false", "Running true"]);
}

#[tokio::test]
async fn a_namespace_goes_although_a_paused_sandbox_in_it_has_lost_its_volume() {
    let ns = shared().await;
    ns.run_sandboxes([with_volume(sandbox("a"))]).await;
    pause(&ns, "a").await;
    ns.delete(PVC, "data-a").await;
    ns.kubectl(&["delete", "namespace", &ns.name]).await.success();
    assert_eq!(ns.find(SANDBOX, "a").await, None);
}

#[tokio::test]
async fn a_pause_time_pauses_and_only_a_retention_that_can_be_read_moves_the_shutdown() {
    let ns = shared().await;
    let far = "2999-01-01T00:00:00Z";
    ns.run_sandboxes([sandbox("kept").annotated(RETENTION, "90m"), sandbox("mistyped").annotated(RETENTION, "7d")])
        .await;
    edit(&ns, "kept", json!({"pauseTime": LONG_AGO, "shutdownTime": LONG_AGO})).await;
    edit(&ns, "mistyped", json!({"pauseTime": LONG_AGO, "shutdownTime": far})).await;

    let kept = ns.wait_for(SANDBOX, "kept", |sandbox| sandbox.is("SandboxPaused")).await;
    let until: jiff::Timestamp = kept.text("/spec/shutdownTime").parse().unwrap();
    assert!((60..=90).contains(&until.duration_since(jiff::Timestamp::now()).as_mins()), "{until}");
    assert_eq!(kept["spec"]["pauseTime"], kept["spec"]["shutdownTime"]);

    let mistyped = ns.wait_for(SANDBOX, "mistyped", |sandbox| sandbox.is("SandboxPaused")).await;
    assert_eq!((mistyped.text("/spec/shutdownTime"), mistyped.reason("Stalled")), (far, "InvalidRetention"));
    ns.wait_for_event("mistyped", "InvalidRetention").await;
}

#[tokio::test]
async fn a_shutdown_time_fires_unprompted_on_a_pending_a_paused_and_a_failed_sandbox() {
    let ns = shared().await;
    ns.images("app:2=fail").await;
    ns.create(sandbox("pending").with_spec(json!({"template": pod_template("app:2")}))).await;
    ns.run_sandboxes([sandbox("paused"), sandbox("failed")]).await;
    ns.patch(POD, "failed/status", json!({"status": {"phase": "Failed"}})).await;
    ns.wait_for_phase(SANDBOX, "failed", "Failed").await;
    pause(&ns, "paused").await;
    assert_eq!(says(&ns, "pending", "Ready", "app:2").await.phase(), "Pending");

    let (names, time) = (["pending", "paused", "failed"], jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2));
    for name in names {
        edit(&ns, name, json!({"shutdownTime": time.to_string()})).await;
    }
    for name in names {
        ns.wait_gone(SANDBOX, name).await;
        assert!(jiff::Timestamp::now().as_second() >= time.as_second(), "{name} went early");
    }
}
