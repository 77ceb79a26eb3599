use super::*;

#[test]
fn a_pause_lowers_ready_with_the_phase_and_completes_when_the_pod_is_gone() {
    let mut scene = Scene::running(json!({}));
    let address = scene.sandbox().status.pod_info.clone();
    scene.edit(spec(json!({"paused": true})));
    let first = &scene.statuses[0];
    assert!(first.phase == Some(SandboxPhase::Paused) && first.conditions.is_false(Type::Ready));
    assert!(matches!(scene.steps("delete the Pod")[0].action, Action::Delete { grace_seconds: Some(5), .. }));
    assert!(scene.sandbox().metadata.has_finalizer(finalizer::SANDBOX));
    scene.assert_says(Type::SandboxPaused, Reason::Pending, "");

    scene.stop_pod();
    scene.assert_says(Type::SandboxPaused, Reason::StopPauseSucceed, "");
    assert_eq!(scene.sandbox().status.pod_info, address);
    scene.assert_at_rest();
}

#[test]
fn a_resume_stays_resuming_until_the_runtime_has_its_token_at_the_new_address() {
    let mut scene = Scene::paused(token());
    scene.resume();
    scene.block_pod("Running", "ContainerCreating");
    assert_eq!((scene.phase(), scene.steps("initialise").len()), ("Resuming", 0));

    scene.start_pod();
    let (pod, status) = (scene.pod().unwrap(), &scene.sandbox().status);
    assert!(
        matches!(&scene.steps("initialise")[0].action, Action::Init { target, .. } if *target.ip == *pod.status.pod_ip)
    );
    assert_eq!((scene.phase(), &status.pod_info.pod_ip), ("Running", &pod.status.pod_ip));
    assert!([Type::SandboxResumed, Type::RuntimeInitialized].into_iter().all(|it| status.conditions.is_true(it)));
    assert!(scene.condition(Type::SandboxPaused).is_none() && scene.sandbox().metadata.finalizers.is_empty());
    for status in &scene.statuses {
        assert_eq!(status.phase == Some(SandboxPhase::Running), status.conditions.is_true(Type::Ready), "{status:#?}");
    }
}

#[test]
fn a_resume_asked_for_midway_waits_for_the_pause_and_shows_it_complete() {
    let mut scene = Scene::running(json!({}));
    scene.edit(spec(json!({"paused": true})));
    scene.resume();
    assert_eq!(scene.phase(), "Paused");
    scene.stop_pod();
    assert!(
        scene
            .statuses
            .iter()
            .any(|it| it.phase == Some(SandboxPhase::Paused) && it.conditions.is_true(Type::SandboxPaused))
    );
    assert_eq!(scene.phase(), "Resuming");
}

#[test]
fn a_pause_asked_for_during_a_resume_takes_the_new_pod_away() {
    let mut scene = Scene::paused(json!({}));
    scene.resume();
    scene.pause();
    assert_eq!((scene.phase(), scene.condition(Type::SandboxResumed)), ("Paused", None));
    scene.assert_says(Type::SandboxPaused, Reason::StopPauseSucceed, "");
}

#[test]
fn an_edit_during_a_pause_applies_on_resume_without_hooks_and_later_edits_compare_with_it() {
    let with_variable = |image| {
        let main = json!({"name": "main", "image": image, "env": [{"name": "A"}]});
        spec(json!({"template": {"spec": {"containers": [main]}}}))
    };
    let mut scene = Scene::running(recreating());
    let revision = scene.sandbox().status.update_revision.clone();
    scene.edit(spec(json!({"paused": true, "lifecycle": {"postUpgrade": {"exec": {"command": ["restore"]}}}})));
    scene.edit(with_variable("app:2"));
    assert_eq!(scene.sandbox().status.update_revision, revision);
    scene.stop_pod();
    scene.resume();
    scene.start_pod();
    assert_eq!((scene.pod_image(), scene.phase(), scene.steps("reach").len()), (&json!("app:2"), "Running", 0));

    scene.change(spec(json!({"upgradePolicy": null})));
    scene.edit(with_variable("app:3"));
    assert_eq!((scene.pod_image(), scene.steps("create the Pod").len()), (&json!("app:3"), 1));
}

#[test]
fn a_resume_says_what_keeps_its_pod_from_starting_and_no_longer_than_that_lasts() {
    let mut scene = Scene::paused(json!({}));
    scene.replies.insert("create the Pod", Err("exceeded quota"));
    scene.resume();
    scene.assert_says(Type::Ready, Reason::PodCreateFailed, "exceeded quota");
    scene.replies.clear();
    scene.wait(1);
    scene.assert_says(Type::Ready, Reason::PodReady, "");
    scene.block_pod("Pending", "ErrImagePull");
    scene.assert_says(Type::Ready, Reason::StartContainerFailed, "ErrImagePull");

    scene.remove(Kind::Pod, NAME);
    scene.settle();
    scene.report(json!({"phase": "Failed"}));
    assert_eq!(scene.phase(), "Failed");
}

#[test]
fn an_edit_mends_a_resumed_pod_that_crashes_or_whose_runtime_refuses() {
    for (policy, crashes) in [(json!({}), true), (recreating(), true), (json!({}), false), (recreating(), false)] {
        let mut scene = Scene::paused(token());
        scene.change(policy);
        scene.replies.insert("initialise", Err("connection refused"));
        scene.resume();
        if crashes {
            scene.block_pod("Running", "CrashLoopBackOff")
        } else {
            scene.start_pod()
        }
        scene.edit(image("app:2"));
        if scene.sandbox().replacement().is_some() {
            scene.stop_pod();
        }
        assert_eq!(scene.pod_image(), "app:2");

        scene.replies.clear();
        scene.run_container(1);
        assert!(scene.sandbox().is_ready(), "{:#?}", scene.sandbox().status);
    }
}

#[test]
fn a_resume_reads_its_volume_claims_before_it_would_create_them() {
    let mut scene = Scene::paused(volume_claim());
    scene.replies.insert("create PersistentVolumeClaim", Err("exceeded quota"));
    scene.resume();
    assert!(scene.pod().is_some());
}
