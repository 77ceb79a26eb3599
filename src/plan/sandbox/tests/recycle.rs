use super::*;
use crate::api::API_VERSION;

/// A member of pool `pool` that a claim has taken and changed.
fn claimed(policy: Option<&str>) -> Scene {
    let labels = json!({
        label::POOL: "pool", label::TEMPLATE_HASH: "r1", label::CLAIMED: "true", label::CLAIM_NAME: "job",
        "user": "ada", "kept": "yes",
    });
    let mut pod = template("app:own");
    pod["metadata"] = json!({"labels": {label::CLAIMED: "true"}});
    let mut scene = Scene::new(json!({"metadata": {"labels": labels}, "spec": {"template": pod}}));
    scene.change(token());
    scene.change(annotations(json!({
        annotation::CLEANUP_ENABLED: "true", annotation::CLAIM_TIMESTAMP: scene.now, annotation::OWNER: "ada",
        annotation::CLAIM_METADATA: r#"{"labels":["user"],"annotations":["note"]}"#, "note": "hers",
    })));
    scene.put(Kind::Set, "pool", annotations(json!({annotation::RECYCLE_POLICY: policy})));
    scene.put(Kind::Set, "pool", json!({"spec": {"template": template("app:1")}, "status": {"updateRevision": "r1"}}));
    scene.start();
    scene
}

fn request() -> Value {
    annotations(json!({annotation::CLEANUP: "true"}))
}

fn retained() -> Value {
    annotations(json!({annotation::CLEANUP_RETAIN_ON_FAILURE: "1h"}))
}

#[track_caller]
fn assert_back_in_the_pool(scene: &Scene) {
    let sandbox = scene.sandbox();
    scene.assert_says(Type::Recycling, Reason::RecyclingSucceeded, "");
    assert!(scene.phase() == "Running" && sandbox.is_ready() && sandbox.pool().is_some());
    assert_eq!((sandbox.status.recycled_count, sandbox.spec.shutdown_time), (1, None));
    let labels = json!({label::POOL: "pool", label::TEMPLATE_HASH: "r1", label::CLAIMED: "false", "kept": "yes"});
    assert_eq!(json!(sandbox.metadata.labels), labels);
    let annotations = Vec::from_iter(sandbox.metadata.annotations.keys());
    assert_eq!(annotations, [annotation::CLEANUP_ENABLED, annotation::IMMUTABLE_HASH]);
    assert_eq!(scene.pod().unwrap().metadata.labels.get(label::CLAIMED), Some("false"));
}

#[test]
fn by_default_the_claim_is_stripped_after_the_grace_period_and_the_pod_stays() {
    let mut scene = claimed(None);
    let pod = scene.pod().unwrap().metadata.uid;
    scene.change(spec(json!({"shutdownTime": scene.in_seconds(5)})));
    scene.edit(request());
    scene.wait(9);
    scene.assert_says(Type::Recycling, Reason::RecyclingCompleted, "");
    assert_eq!((scene.sandbox().pool(), scene.wake()), (None, Some(scene.in_seconds(1))));

    scene.wait(1);
    assert_back_in_the_pool(&scene);
    assert_eq!((scene.pod().unwrap().metadata.uid, scene.pod_image()), (pod, &json!("app:own")));
    assert!(scene.statuses.iter().all(|status| status.conditions.is_true(Type::Ready)));
}

#[test]
fn replace_pod_and_any_mistyped_policy_give_the_pools_own_spec_and_a_fresh_pod() {
    for policy in ["ReplacePod", "replacepod"] {
        let mut scene = claimed(Some(policy));
        // As after a restore from a backup: the status describes an earlier Pod.
        scene.change(json!({"status": {"podInfo": {"podUID": "earlier"}}}));
        scene.change(mounts());
        scene.edit(request());
        scene.restart_controller();
        scene.stop_pod();
        scene.restart_controller();
        scene.start_pod();
        assert!(scene.statuses[1..].iter().all(|status| status.conditions.is_false(Type::Ready)));
        scene.wait(10);
        assert_back_in_the_pool(&scene);
        assert_eq!((scene.pod_image(), scene.steps("delete the Pod").len()), (&json!("app:1"), 1));
        assert!(scene.tried.iter().all(|(step, _)| !step.action.is_call()), "the last user's token was replayed");
    }
}

#[test]
fn a_claim_that_lands_between_the_reset_and_its_status_is_not_stripped() {
    let mut scene = claimed(None);
    scene.edit(request());
    scene.pass(10);
    scene.advance();
    assert!(matches!(scene.steps("return the Sandbox")[0].action, Action::Edit { version: Some(_), .. }));
    let next = json!({annotation::OWNER: "bob", annotation::CLAIM_TIMESTAMP: scene.now});
    scene.change(json!({"metadata": {"ownerReferences": null, "annotations": next}}));
    scene.restart_controller();

    let sandbox = scene.sandbox();
    assert_eq!((scene.phase(), sandbox.status.recycled_count, sandbox.pool()), ("Running", 1, None));
    assert_eq!(sandbox.metadata.annotations.get(annotation::OWNER), Some("bob"));
}

#[test]
fn a_request_that_is_withdrawn_leaves_the_user_a_sandbox_that_has_their_token() {
    let withdrawal = annotations(json!({annotation::CLEANUP: null}));
    let (mut early, mut late) = (claimed(Some("ReplacePod")), claimed(Some("ReplacePod")));
    for (scene, before_the_new_pod) in [(&mut early, true), (&mut late, false)] {
        scene.edit(request());
        before_the_new_pod.then(|| scene.edit(withdrawal.clone()));
        scene.stop_pod();
        scene.start_pod();
        scene.edit(withdrawal.clone());
        assert_eq!((scene.sandbox().status.recycled_count, scene.condition(Type::Recycling)), (0, None));
        assert_eq!((scene.sandbox().is_ready(), scene.steps("initialise").len()), (true, 1));
    }
}

#[test]
fn a_sandbox_that_is_paused_or_has_a_volume_claim_is_refused_once() {
    let (mut paused, mut own, mut referring) = (claimed(None), claimed(None), claimed(None));
    paused.pause();
    own.change(volume_claim());
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    referring.put(Kind::Template, "base", spec(json!({"template": {"spec": {"volumes": volumes}}})));
    referring.change(spec(json!({"template": null, "templateRef": {"name": "base"}})));
    for (mut scene, phase, cause) in
        [(paused, "Paused", "Paused state"), (own, "Running", "volume claims"), (referring, "Running", "volume claims")]
    {
        scene.edit(request());
        scene.assert_at_rest();
        scene.assert_says(Type::Recycling, Reason::RecyclingRejected, cause);
        assert_eq!((scene.phase(), scene.count(EventReason::RecyclingRejected)), (phase, 1));
    }
}

#[test]
fn a_request_counts_only_where_recycling_is_enabled() {
    let mut scene = Scene::running(request());
    scene.assert_at_rest();
    assert_eq!((scene.phase(), scene.condition(Type::Recycling)), ("Running", None));
}

#[test]
fn each_failure_is_named_and_the_sandbox_is_deleted_at_once_or_at_a_deadline_that_is_set_once() {
    type Fault = fn(&mut Scene);
    let faults: [(Fault, &str); 8] = [
        (|it| it.change(json!({"metadata": {"labels": {label::POOL: null}}})), "box has no sandbox-pool label"),
        (|it| it.remove(Kind::Set, "pool"), "SandboxSet pool not found"),
        (|it| it.put(Kind::Set, "pool", json!({"status": {"updateRevision": "r2"}})), "is outdated"),
        (|it| it.remove(Kind::Pod, NAME), "pod not found during recycle"),
        (|it| it.put(Kind::Pod, NAME, json!({"status": {"phase": "Failed"}})), "terminal phase Failed"),
        (|it| it.change(annotations(json!({annotation::CLAIM_METADATA: "{"}))), "is malformed"),
        (|it| it.change(mounts()), "csi-reset-signal-dir is not configured"),
        (
            |it| {
                it.change(mounts());
                it.settings.csi_reset_file = Some("/signals/reset".into());
                it.replies.insert("write the reset file", Err("connection refused"));
            },
            "connection refused",
        ),
    ];
    for (fault, cause) in faults {
        let mut scene = claimed(None);
        fault(&mut scene);
        scene.edit(request());
        assert!(!scene.exists() && scene.events.last().unwrap().message.contains(cause), "{:#?}", scene.events);

        let mut scene = claimed(None);
        fault(&mut scene);
        scene.change(retained());
        scene.edit(request());
        scene.assert_says(Type::Recycling, Reason::RecyclingFailed, cause);
        scene.assert_at_rest();
        assert_eq!(scene.wake(), Some(scene.in_seconds(3599)));
        scene.wait(3599);
        assert!(!scene.exists());
    }
}

#[test]
fn a_pod_that_is_not_ready_in_time_fails_the_recycle() {
    for policy in [None, Some("ReplacePod")] {
        let mut scene = claimed(policy);
        scene.change(retained());
        scene.block_pod("Running", "CrashLoopBackOff");
        scene.edit(request());
        scene.wait(60);
        scene.assert_says(Type::Recycling, Reason::RecyclingStarted, "");
        scene.wait(1);
        scene.assert_says(Type::Recycling, Reason::RecyclingTimeout, "recycle timed out after 1m0s");
    }
}

#[test]
fn the_reset_file_is_written_before_the_grace_period_and_all_other_owners_go() {
    let mut scene = claimed(None);
    scene.settings.csi_reset_file = Some("/signals/reset".into());
    scene.change(json!({"metadata": {"ownerReferences": [{"apiVersion": API_VERSION, "kind": "Other", "uid": "o"}]}}));
    scene.change(mounts());
    scene.edit(request());
    scene.wait(10);
    let written: Vec<_> = scene.tried.iter().filter(|(step, _)| step.action.is_call()).collect();
    let [(step, stored)] = written[..] else { panic!("{written:#?}") };
    assert!(matches!(&step.action, Action::ResetFile { path, .. } if path == "/signals/reset"));
    assert_eq!(stored.conditions.reason(Type::Recycling), Some(&Reason::RecyclingStarted));
    assert_back_in_the_pool(&scene);
    assert_eq!(scene.sandbox().metadata.owner_references.len(), 1);
}

#[test]
fn a_sandbox_that_an_old_release_labelled_with_its_name_for_the_revision_can_return() {
    let mut scene = claimed(None);
    let set = &scene.fleet.sets.iter().next().unwrap().spec;
    let legacy = set.content(set.template.as_ref().unwrap()).legacy_revision();
    scene.change(json!({"metadata": {"labels": {label::TEMPLATE_HASH: legacy}}}));
    scene.edit(request());
    scene.wait(10);
    scene.assert_says(Type::Recycling, Reason::RecyclingSucceeded, "");
}
